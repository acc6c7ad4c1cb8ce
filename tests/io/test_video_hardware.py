"""Hardware decoding: the real fallback, the GPU path with a mock, and with --gpu a real GPU."""

from contextlib import closing
from dataclasses import replace
from importlib import import_module
from itertools import islice

import numpy as np
import pytest
from PIL import Image

from gpuseg import Prompt, TrackerConfig
from gpuseg.errors import DeviceError
from gpuseg.io import open_clip
from gpuseg.pipeline.passes import Passes
from gpuseg.pipeline.schedule import Schedule
from support.images import make_natural_image
from tests.io.videos import av, convert_to_rgb, create_numbered_frames, get_frame_number, make_video


def make_panning_video(path, count=6, size=(48, 64), degrees=90):
    def set_tags(stream):
        stream.set_display_rotation(degrees)
        stream.codec_context.colorspace, stream.codec_context.color_range = 1, 2

    frames = [np.roll(make_natural_image(*size), index, axis=1) for index in range(count)]
    return make_video(path, frames, prepare=set_tags)


def download_rgb(frame):
    return convert_to_rgb(replace(frame, planes=tuple(plane.get() for plane in frame.planes)))


def decode_in_software(path):
    with open_clip(path) as clip:
        return [convert_to_rgb(item.frame) for item in clip]


@pytest.mark.parametrize(
    ("settings", "size", "cause"),
    [
        ({"codec": "mpeg4"}, (48, 64), "mpeg4 is not one of"),
        ({"pix_fmt": "yuv420p10le"}, (48, 64), "yuv420p10le is not 8-bit 4:2:0"),
        ({"codec": "libvpx-vp9"}, (47, 64), "the size 64x47 is odd"),
        # Not mocked: PyAV tries to load the driver.
        ({}, (48, 64), "cuda:0 cannot start its decoder ("),
    ],
)
def test_software_fallback_reports_the_reason(tmp_path, emulated_gpu, settings, size, cause):
    path = make_video(tmp_path / "a.mp4", create_numbered_frames(3, size), **settings)
    with open_clip(path, gpu=0) as clip:
        assert clip.decoder.startswith(f"software: {cause}")
        assert [get_frame_number(item.frame) for item in clip] == [0, 1, 2]


def test_missing_gpu_falls_back_to_software(tmp_path):
    with open_clip(make_video(tmp_path / "a.mp4", create_numbered_frames(3)), gpu=99) as clip:
        assert clip.decoder.startswith("software: ")
        assert len(list(clip)) == 3


def test_images_are_decoded_in_software(tmp_path):
    Image.new("RGB", (4, 3)).save(tmp_path / "0.png")
    with open_clip(tmp_path, gpu=0) as gpu_clip, open_clip(tmp_path) as cpu_clip:
        assert (gpu_clip.decoder, cpu_clip.decoder) == (
            "software: the frames are image files",
            "software",
        )


def test_rejected_stream_falls_back_without_losing_frames(tmp_path, mock_decoder):
    mock_decoder.failure = av.error.InvalidDataError(1, "no such profile")
    with open_clip(make_video(tmp_path / "a.mp4", create_numbered_frames(3)), gpu=0) as clip:
        assert clip.decoder == "software: cuda:0 cannot decode this h264 (no such profile)"
        assert [get_frame_number(item.frame) for item in clip] == [0, 1, 2]


@pytest.mark.parametrize("degrees", [0, 90, 180])
def test_retained_frames_match_software_and_stay_on_the_gpu(
    tmp_path, mock_decoder, cuda_counts, degrees
):
    path = make_panning_video(tmp_path / "a.mp4", degrees=degrees)
    with open_clip(path, gpu=0) as clip:
        assert clip.decoder == "NVDEC on cuda:0"
        cuda_counts.reset()
        frames = [item.frame for item in clip]
    assert cuda_counts.downloads == 0
    assert mock_decoder.hwaccel.is_hw_owned and mock_decoder.hwaccel.options["primary_ctx"] == "0"
    assert np.array_equal([*map(download_rgb, frames)], decode_in_software(path))


def make_cropped_video(path):
    """320x240 as coded, and 310x228 after cropping 6, 10, 4 and 2 from left, top, right, bottom."""
    options = {"x264-params": "crop-rect=6,10,4,2", "qp": "5"}
    return make_video(path, [make_natural_image(240, 320)] * 2, options=options)


def test_software_decoder_crops_all_four_sides(tmp_path):
    cropped = decode_in_software(make_cropped_video(tmp_path / "cropped.mp4"))[0]
    uncropped = decode_in_software(
        make_video(tmp_path / "a.mp4", [make_natural_image(240, 320)] * 2, options={"qp": "5"})
    )
    assert np.array_equal(cropped, uncropped[0][10:-2, 6:-4])


def test_hardware_cropping_matches_software(tmp_path, hardware_decoder):
    path = make_cropped_video(tmp_path / "a.mp4")
    with open_clip(path, gpu=0) as clip:
        assert clip.decoder == "NVDEC on cuda:0"
        assert np.array_equal([download_rgb(item.frame) for item in clip], decode_in_software(path))


def test_incorrect_first_frame_disables_the_codec_for_the_process(tmp_path, mock_decoder):
    h264 = make_video(tmp_path / "a.mp4", create_numbered_frames(3))
    vp9 = make_video(tmp_path / "a.webm", create_numbered_frames(3), codec="libvpx-vp9")
    cause = "decodes h264 incorrectly (1 samples of plane Y differ from the software decoder's)"
    for mock_decoder.flips_a_sample in (True, False):
        with open_clip(h264, gpu=0) as clip:
            assert clip.decoder == f"software: cuda:0 {cause}"
            assert [get_frame_number(item.frame) for item in clip] == [0, 1, 2]
    assert len(mock_decoder.containers) == 1
    with open_clip(vp9, gpu=0) as clip:
        assert clip.decoder == "NVDEC on cuda:0"


def test_first_frame_is_verified_once_per_codec(tmp_path, mock_decoder, cuda_counts):
    path = make_video(tmp_path / "a.mp4", create_numbered_frames(3))
    for expected_downloads in (3, 0):
        cuda_counts.reset()
        open_clip(path, gpu=0).close()
        assert cuda_counts.downloads == expected_downloads


def test_opening_a_video_keeps_the_callers_stream(tmp_path, hardware_decoder, side_stream):
    with open_clip(make_panning_video(tmp_path / "a.mp4", size=(240, 320)), gpu=0) as clip:
        assert clip.decoder == "NVDEC on cuda:0"
    assert import_module("cupy").cuda.get_current_stream() is side_stream


def test_decoding_on_the_second_gpu_creates_no_context_on_the_first(
    tmp_path, mock_decoder, emulated_gpu
):
    emulated_gpu.device_count = 2
    with open_clip(make_panning_video(tmp_path / "a.mp4"), gpu=1) as clip:
        assert len(list(clip)) == 6 and clip.decoder == "NVDEC on cuda:1"
    assert emulated_gpu.contexts == {1}


@pytest.mark.slow
def test_bidirectional_tracking_matches_software(tmp_path, mock_decoder):
    path = make_panning_video(tmp_path / "a.mp4", count=3)
    mask = np.zeros((64, 48), bool)
    mask[20:44, 12:36] = True

    def track_objects(gpu):
        with (
            open_clip(path, reversible=True, gpu=gpu) as clip,
            Passes(clip, Schedule(Prompt(frame=1, mask=mask)), "cuda", TrackerConfig()) as passes,
        ):
            return [result.objects for _, result in passes.run()]

    assert track_objects(0) == track_objects(None)


def test_gpu_out_of_memory_raises_device_error(tmp_path, mock_decoder, emulated_gpu):
    with open_clip(make_panning_video(tmp_path / "a.mp4", count=12), gpu=0) as clip:
        next(clip)
        emulated_gpu.memory_bytes = 0
        with pytest.raises(DeviceError, match=r"cuda:0 .*Out of memory"):
            list(clip)


def test_many_retained_frames_and_backward_pass_match_software(tmp_path, hardware_decoder):
    # More frames are retained than any decoder has surfaces.
    path = make_panning_video(tmp_path / "a.mp4", count=80, size=(240, 320))
    expected = decode_in_software(path)
    with open_clip(path, reversible=True, gpu=0) as clip:
        assert clip.decoder == "NVDEC on cuda:0"
        frames = [item.frame for item in islice(clip, 40)]
        with closing(clip.backward(40)) as backward:
            assert np.array_equal([*map(convert_to_rgb, backward)], expected[39::-1])
        frames += [item.frame for item in clip]
    assert np.array_equal([*map(download_rgb, frames)], expected)
