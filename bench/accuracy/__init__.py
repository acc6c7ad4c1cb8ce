"""How well the tracker follows real objects: `python -m bench.accuracy --help`."""
