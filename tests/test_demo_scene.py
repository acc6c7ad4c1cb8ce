import numpy as np
import pytest

from gpuseg.demo.scene import render_clip
from gpuseg.metrics import jaccard


@pytest.mark.parametrize("size", [(1, 1), (33, 47), (120, 40)])
def test_render_clip_accepts_any_size(size):
    clip = list(render_clip(size, length=2))
    assert [(rgb.shape, mask.shape) for rgb, mask in clip] == 2 * [((*size, 3), size)]
    assert (clip[0][0].dtype, clip[0][1].dtype) == (np.uint8, bool)


def test_first_frame_depends_only_on_seed():
    def render_first_frame(length, seed):
        return next(render_clip((45, 80), length, seed))[0]

    assert np.array_equal(render_first_frame(1, seed=3), render_first_frame(9, seed=3))
    assert not np.array_equal(render_first_frame(1, seed=3), render_first_frame(1, seed=4))


def test_mask_covers_moving_orange_fish_that_stays_in_view():
    clip = list(render_clip((90, 160), length=300))
    masks = [mask for _, mask in clip]
    for rgb, mask in clip:
        red, _, blue = rgb[mask].mean(axis=0)
        assert red > blue + 60
        assert mask[1:-1, 1:-1].sum() == mask.sum()
    assert min(map(jaccard, masks, masks[1:])) > 0.7
    assert jaccard(masks[0], masks[100]) == 0
