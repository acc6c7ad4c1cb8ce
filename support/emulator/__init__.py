"""Runs CUDA kernels on the host, so that they are tested on machines without a GPU."""


class EmulatorError(AssertionError):
    """A kernel or its caller performed an operation that is invalid or undefined on a GPU."""
