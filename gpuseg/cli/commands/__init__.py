"""One module per command. Each imports NumPy and the pipeline only when run, for a fast --help."""

from importlib import import_module

from gpuseg.cli.commands.app import app

__all__ = ["app"]

# Importing a module registers its command, and --help lists them in this order.
_COMMANDS = "demo track export annotate batch regions saliency learn segment evaluate doctor"
for _name in _COMMANDS.split():
    import_module(f"{__name__}.{_name}")
