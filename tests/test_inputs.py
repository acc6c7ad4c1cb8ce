import numpy as np
import pytest

from gpuseg import Frame, InputError
from gpuseg.backend import select_backend
from gpuseg.inputs import read_frame


@pytest.mark.parametrize("shape", [(2, 32_002), (12_000, 12_000)])
def test_yuv_frame_over_the_size_limit_is_rejected(shape):
    plane = np.broadcast_to(np.uint8(0), shape)
    with pytest.raises(InputError, match=f"frame, at {shape[1]}x{shape[0]}, is too large"):
        read_frame(select_backend("cpu"), Frame((plane, plane, plane)))
