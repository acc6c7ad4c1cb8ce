import json
from threading import Event

import numpy as np
import pytest
from PIL import Image

from gpuseg import CancelledError, InputError, Prompt, TrackerConfig, track, track_to_folder
from gpuseg.demo.scene import render_clip
from gpuseg.io import read_mask


@pytest.fixture
def masks(tmp_path):
    """The true masks of four frames that are written to frames/."""
    (tmp_path / "frames").mkdir()
    clip = list(render_clip((90, 160), length=4))
    for index, (rgb, _) in enumerate(clip):
        Image.fromarray(rgb).save(tmp_path / f"frames/{index}.png")
    return [mask for _, mask in clip]


def read_manifest(directory):
    return json.loads((directory / "run.json").read_text())


def test_track_to_folder_matches_track_and_reports_every_pass(tmp_path, masks):
    calls, frames, output = [], tmp_path / "frames", tmp_path / "out"
    report = track_to_folder(
        frames, masks[1], output, "cpu", frame=1, progress=lambda *call: calls.append(call)
    )
    for result in track(frames, masks[1], "cpu", frame=1):
        assert np.array_equal(read_mask(output / f"masks/{result.index}.png"), result.labels)
    assert (report.frame_count, report.shape, report.ids) == (4, (90, 160), (1,))
    assert [call[1:] for call in calls] == [(1, 2), (2, 2)] * 2 + [(n, 4) for n in (1, 2, 3, 4)]
    assert read_manifest(output)["prompts"] == [{"frame": 1, "mask": True}]


def test_run_records_object_names_and_links(tmp_path, masks):
    objects = [{"id": 1, "name": "fish", "link": "https://example.org/"}, {"id": 2, "name": "x"}]
    prompts = [{"frame": 0, "box": [40, 30, 40, 30]}]
    file = tmp_path / "prompts.json"
    file.write_text(json.dumps({"format_version": 1, "prompts": prompts, "objects": objects}))
    track_to_folder(tmp_path / "frames", file, tmp_path / "out", "cpu")
    assert read_manifest(tmp_path / "out")["objects"] == objects
    assert read_manifest(tmp_path / "out")["decoder"]


@pytest.mark.parametrize("frame", [0, 3])
def test_cancel_keeps_only_finished_frames(tmp_path, masks, frame):
    cancel, output = Event(), tmp_path / "out"

    def progress(name, done, expected):
        if done == 2:
            cancel.set()

    prompt = Prompt(frame=frame, mask=masks[frame])
    with pytest.raises(CancelledError):
        track_to_folder(
            tmp_path / "frames", prompt, output, "cpu", progress=progress, cancel=cancel
        )
    if frame:
        assert not output.exists()
    else:
        assert (read_manifest(output)["status"], read_manifest(output)["frame_count"]) == (
            "partial",
            2,
        )


def test_unknown_decoder_is_refused(tmp_path, masks):
    with pytest.raises(InputError, match="unknown decoder 'nvdec'"):
        track_to_folder(tmp_path / "frames", masks[0], tmp_path / "out", decoder="nvdec")


def test_config_reaches_both_passes_of_track_and_track_to_folder(tmp_path, masks):
    frames, config = tmp_path / "frames", TrackerConfig(bias=-100, reject_weak_masks=False)
    track_to_folder(frames, masks[1], tmp_path / "out", "cpu", frame=1, config=config)
    results = list(track(frames, masks[1], "cpu", frame=1, config=config))
    assert [result.labels.any() for result in results] == [False, True, False, False]
    assert not read_mask(tmp_path / "out/masks/0.png").any()
    with pytest.raises(InputError, match="conflicts with config"):
        track(frames, masks[0], "cpu", "high", config=config)
