"""Cut a chosen object out of video with no neural network, on CUDA or the CPU."""

import lazy_loader

__version__ = "0.1.0"
# The names in __init__.pyi load on first use, so that `gpuseg --help` does not import NumPy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
