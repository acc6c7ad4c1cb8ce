"""Scaling samples of more than 8 bits to 8 bits, by one linear map for a whole clip."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

# Data that spans less of its nominal range is stretched. This includes all 14-bit data in 16 bits.
_MIN_SPAN_FRACTION = 1 / 4


class SampleRange(NamedTuple):
    """The sample values that map to 0 and to 255."""

    low: float
    high: float

    def scale_to_uint8(self, samples: NDArray[Any]) -> NDArray[np.uint8]:
        scaled = (_convert_to_float(samples) - self.low) * (255 / (self.high - self.low))
        return np.rint(scaled).clip(0, 255).astype(np.uint8)


def measure_sample_range(
    images: Iterable[NDArray[Any]], white_level: int = 65535
) -> SampleRange | None:
    """Return the range for all (H, W) or (H, W, 3) `images`, or None if the nominal range fits.

    The nominal range is 0 to `white_level` for integers, and 0 to 1 for floats. It is widened to
    include every sample, or replaced by the range of the data if that is much narrower.
    """
    low, high, filtered_low, filtered_high = np.inf, -np.inf, np.inf, -np.inf
    is_bounded = True
    for samples in images:
        is_bounded &= samples.dtype == np.uint16
        white_level = 1 if samples.dtype.kind == "f" else white_level
        values = samples if samples.dtype == np.uint16 else _convert_to_float(samples)
        filtered = cv2.medianBlur(values, 3)  # Removes a sensor's dead and hot pixels.
        low, high = min(low, float(values.min())), max(high, float(values.max()))
        filtered_low = min(filtered_low, float(filtered.min()))
        filtered_high = max(filtered_high, float(filtered.max()))
        if is_bounded and filtered_high - filtered_low >= _MIN_SPAN_FRACTION * white_level:
            return None
    nominal = SampleRange(min(low, 0), max(high, white_level))
    span = filtered_high - filtered_low
    if span > 0:
        low, high = max(low, filtered_low - span / 2), min(high, filtered_high + span / 2)
    else:
        span = high - low
    if 0 < span < _MIN_SPAN_FRACTION * (nominal.high - nominal.low):
        return SampleRange(low, high)
    return None if is_bounded else nominal


def _convert_to_float(samples: NDArray[Any]) -> NDArray[np.float32]:
    values = samples.astype(np.float32)
    return np.nan_to_num(values, posinf=0, neginf=0) if samples.dtype.kind == "f" else values
