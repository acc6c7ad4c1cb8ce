"""soKM, from Python and as a command, against OpenCV's mean-shift filter."""

from functools import partial

import cv2
import pytest

from bench.frame_source import SIZES
from bench.timing import Target, run_gpuseg, select_1080p_target
from gpuseg import segment_regions
from gpuseg.io import read_mask
from gpuseg.regions.meanshift import COLOR_RADIUS, SPATIAL_RADIUS

FUNCTION, COMMAND = "`segment_regions`, a frame", "`gpuseg regions --method sokm`, a frame"
COMMAND_SIZES = ["352x288", "480p", "1080p"]
# The command's time includes start-up, so it gets a clip of a few seconds.
FUNCTION_FRAMES, COMMAND_FRAMES = 10, 80


@pytest.mark.parametrize("size", SIZES)
def test_segment_regions(measure, frame_source, device, size):
    case, frames, mask = frame_source.get_clip(size, FUNCTION_FRAMES)

    def check(results):
        return len(results) == len(frames) and results[-1].labels.max() > 1

    def segment():
        return list(segment_regions(frames, mask, device=device))

    measure(FUNCTION, case, segment, check, items=len(frames), rounds=1 if size == "4K" else 2)


@pytest.mark.parametrize("size", COMMAND_SIZES)
def test_regions_command(measure, frame_source, tmp_path, size):
    case, path, mask = frame_source.get_video(size, COMMAND_FRAMES)
    options = "--mask", mask, "--device", "cpu", "-o", tmp_path / "out", "--overwrite"
    call, target = (
        partial(run_gpuseg, "regions", path, *options),
        select_1080p_target(case, Target(30)),
    )

    def check(_):
        written = sorted((tmp_path / "out" / "labels").iterdir())
        return len(written) == COMMAND_FRAMES and read_mask(written[-1]).max() > 1

    measure(COMMAND, case, call, check, target=target, items=COMMAND_FRAMES, rounds=2)


@pytest.mark.parametrize(
    ("work", "size"),
    [
        *(pytest.param(FUNCTION, size, id=f"function-{size}") for size in SIZES),
        *(pytest.param(COMMAND, size, id=f"command-{size}") for size in COMMAND_SIZES),
    ],
)
def test_regions_peer(measure, frame_source, work, size):
    """Only the filter on a frame in memory, without decoding, grouping or writing."""
    case, image, _ = frame_source.get_image(size)
    call = partial(cv2.pyrMeanShiftFiltering, image, SPATIAL_RADIUS, COLOR_RADIUS)
    peer, rounds = "OpenCV's mean-shift filter", 2 if work == COMMAND else 1
    measure(work, case, call, lambda modes: (modes != image).any(), peer=peer, rounds=rounds)
