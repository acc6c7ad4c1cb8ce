"""Describing the selected device."""


def describe_device(name: str) -> str:
    """Describe the device that `name` selects and, if `auto` rejected the GPU, the reason."""
    from gpuseg.backend import get_cuda_error, select_backend

    description = select_backend(name).device.description
    cuda_error = get_cuda_error() if name == "auto" else None
    return f"{description} ({cuda_error})" if cuda_error else description
