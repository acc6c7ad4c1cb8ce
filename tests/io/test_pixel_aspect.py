from fractions import Fraction

import numpy as np
import pytest

from gpuseg.checks import check_mask
from gpuseg.errors import InputError
from gpuseg.io import open_clip
from gpuseg.io.video.pixel_aspect import read_pixel_aspect
from tests.io.videos import create_numbered_frames, make_video


@pytest.mark.parametrize(("degrees", "expected"), [(0, Fraction(4, 3)), (90, Fraction(3, 4))])
def test_pixel_aspect_follows_the_display_rotation(tmp_path, degrees, expected):
    def prepare(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(4, 3)
        stream.set_display_rotation(degrees)

    path = make_video(tmp_path / "clip.mp4", create_numbered_frames(3), prepare=prepare)
    assert read_pixel_aspect(path) == expected


def test_error_for_a_mask_of_the_display_size_names_the_pixel_aspect(tmp_path):
    def widen_pixels(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(3, 2)

    path = make_video(tmp_path / "clip.mp4", create_numbered_frames(3), prepare=widen_pixels)
    with (
        open_clip(path) as clip,
        pytest.raises(InputError, match=r"aspect ratio of 3:2.*96x48.*stored size 64x48"),
        clip.explain_pixel_aspect((48, 64)),
    ):
        check_mask(np.ones((48, 96), bool), (48, 64), "the mask")


def test_pixel_aspect_defaults_to_1(tmp_path):
    assert read_pixel_aspect(make_video(tmp_path / "clip.mp4", create_numbered_frames(3))) == 1
    assert read_pixel_aspect(tmp_path) == 1
