"""The frame type: RGB pixels, or YUV planes in the decoder's layout."""

from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

type Matrix = Literal["bt601", "bt709", "bt2020"]

# Fractional bits of the integer YUV-to-RGB conversion. With 12, every sum is exact in float32 too.
CONVERSION_BITS = 12

_LUMA_COEFFICIENTS: dict[Matrix, tuple[float, float]] = {
    "bt601": (0.299, 0.114),
    "bt709": (0.2126, 0.0722),
    "bt2020": (0.2627, 0.0593),
}
_IDENTITY = np.eye(3, 4, dtype=np.int32) << CONVERSION_BITS


@dataclass(frozen=True, eq=False)
class Frame:
    """An image in display orientation, on the host or on a GPU.

    planes: one (H, W, 3) uint8 RGB array, or 2-D uint8 arrays Y, U and V. U and V have Y's size or
        half of it, rounded up, per axis. Strides are free, so views describe a rotation or NV12.
    matrix: the standard of the YUV-to-RGB conversion.
    full_range: whether Y spans 0 to 255 instead of 16 to 235.
    """

    planes: tuple[Any, ...]
    matrix: Matrix = "bt709"
    full_range: bool = False

    @property
    def is_yuv(self) -> bool:
        return len(self.planes) == 3

    @property
    def is_on_host(self) -> bool:
        return isinstance(self.planes[0], np.ndarray)

    @property
    def shape(self) -> tuple[int, int]:
        """Height and width."""
        height, width = self.planes[0].shape[:2]
        return height, width

    @property
    def chroma_shift(self) -> tuple[int, int]:
        """The right shifts that turn a row and a column index of Y into indices of U and V."""
        height, width = self.planes[-1].shape[:2]
        return int(height < self.shape[0]), int(width < self.shape[1])

    def get_conversion_matrix(self) -> NDArray[np.int32]:
        """The (3, 4) matrix C with RGB = clip((C @ [Y, U, V, 1]) >> CONVERSION_BITS, 0, 255)."""
        return _compute_conversion(self.matrix, self.full_range) if self.is_yuv else _IDENTITY


@cache
def _compute_conversion(matrix: Matrix, full_range: bool) -> NDArray[np.int32]:
    scale = 1 << CONVERSION_BITS
    red, blue = _LUMA_COEFFICIENTS[matrix]
    green = 1 - red - blue
    black, luma_gain, chroma_gain = (0, 1, 1) if full_range else (16, 255 / 219, 255 / 224)
    v_gain, u_gain = 2 * (1 - red) * chroma_gain, 2 * (1 - blue) * chroma_gain
    exact = [
        [luma_gain, 0, v_gain],
        [luma_gain, -u_gain * blue / green, -v_gain * red / green],
        [luma_gain, u_gain, 0],
    ]
    gains = np.rint(np.array(exact) * scale)
    offsets = scale // 2 - gains @ [black, 128, 128]
    return np.column_stack([gains, offsets]).astype(np.int32)
