"""The exceptions that gpuseg raises. Each message is one line that names the cause."""


class GpusegError(Exception):
    """Base of every error that gpuseg raises deliberately."""


class InputError(GpusegError, ValueError):
    """A file, array or setting that cannot be used."""


class DamagedInputError(InputError):
    """A clip that could be read only in part. The frames before the damage are valid."""


class DeviceError(GpusegError, RuntimeError):
    """The device that was requested is missing or does not work."""


class OutputError(GpusegError, OSError):
    """The results cannot be written to the requested path."""


class CancelledError(GpusegError):
    """The caller cancelled a job."""
