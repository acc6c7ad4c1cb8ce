"""Validation of input frames, and selection of their backend. Masks are in `mask_levels`."""

from dataclasses import replace
from typing import Any, get_args

import numpy as np

from gpuseg.backend import Backend, get_array_backend, select_backend
from gpuseg.checks import check_choice, check_image, check_size
from gpuseg.errors import InputError
from gpuseg.frame import Frame, Matrix


def get_frame_backend(frame: Any) -> Backend:
    """Return the backend of the device that holds an array or a `Frame`."""
    has_planes = isinstance(frame, Frame) and frame.planes
    return get_array_backend(frame.planes[0] if has_planes else frame)


def choose_backend(device: str, frame: Any) -> Backend:
    """As `select_backend`, but `auto` stays on the GPU that already holds the frame."""
    frame_backend = get_frame_backend(frame)
    return (
        frame_backend
        if device == "auto" and frame_backend.device.name != "cpu"
        else select_backend(device)
    )


def read_frame(backend: Backend, frame: Any, name: str = "frame") -> Frame:
    """Return a validated frame whose planes are all on the host or all on the backend's device."""
    if not isinstance(frame, Frame):
        frame = Frame((frame,))
    is_on_host = all(get_array_backend(plane).device.name == "cpu" for plane in frame.planes)
    device = select_backend("cpu").device if is_on_host else backend.device
    frame = replace(frame, planes=tuple(device.view(plane) for plane in frame.planes))
    if len(frame.planes) == 1:
        check_image(frame.planes[0], name)
    else:
        _check_yuv(frame, name)
    return frame


def _check_yuv(frame: Frame, name: str) -> None:
    planes = frame.planes
    if len(planes) != 3 or any(p.ndim != 2 or p.dtype != np.uint8 or not p.size for p in planes):
        actual = ", ".join(f"{tuple(plane.shape)} {plane.dtype}" for plane in planes)
        raise InputError(f"planes must be one RGB array or three 2-D uint8 planes, not [{actual}]")
    luma, u, v = (tuple(plane.shape) for plane in planes)
    if u != v or any(c not in (y, -(-y // 2)) for c, y in zip(u, luma, strict=True)):
        raise InputError(f"U and V must have Y's shape {luma} or half of it, not {u} and {v}")
    check_size(luma[0], luma[1], name)
    check_choice(frame.matrix, "matrix", get_args(Matrix.__value__))
