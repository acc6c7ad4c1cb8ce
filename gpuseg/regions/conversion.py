"""Conversion of a whole frame to RGB."""

from gpuseg.backend import Array, Backend
from gpuseg.frame import Frame


def to_rgb(backend: Backend, frame: Frame) -> Array:
    """Return `frame` as contiguous (H, W, 3) uint8 on the active device, copied only if needed."""
    planes = [backend.device.adopt(plane) for plane in frame.planes]
    if not frame.is_yuv:
        return planes[0]
    luma, u, v = (plane[None] for plane in planes)
    rgb = backend.xp.empty((1, *frame.shape, 3), dtype=backend.xp.uint8)
    backend.regions.convert_yuv(
        luma=luma,
        u=u,
        v=v,
        conversion=backend.device.adopt(frame.get_conversion_matrix()[None]),
        rgb=rgb,
    )
    return rgb[0]
