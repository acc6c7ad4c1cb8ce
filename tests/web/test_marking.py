"""The displayed mask of a prompt equals the mask from tracking the saved prompts file."""

import io

import numpy as np
import pytest
from PIL import Image

import gpuseg
from gpuseg.metrics import jaccard
from gpuseg.web.encoding import encode_outlines


def assert_overlay_matches_tracking(tab):
    results = list(gpuseg.track(tab.session.clip.path, tab.session.store.path, "cpu"))
    assert tab.marks
    for frame, object_id, _ in tab.marks:
        np.testing.assert_equal(
            tab.render_labels(frame) == object_id, results[frame].labels == object_id
        )


def test_frame_is_served_at_full_size_or_downscaled(tab, clip):
    image = np.array(Image.open(io.BytesIO(tab.client.get("/api/frames/5").content)), int)
    assert np.argmin([np.abs(image - frame).mean() for frame in clip.frames]) == 5
    assert np.abs(image - clip.frames[5]).mean() < 8
    assert Image.open(io.BytesIO(tab.client.get("/api/frames/5?width=70").content)).size == (80, 45)


def test_clicks_refine_a_box_prompt(tab, clip):
    tab.apply_edit("box", frame=3, box=clip.get_box(3))
    assert jaccard(tab.render_labels(3), clip.masks[3]) > 0.6
    x, y = clip.get_center(3)
    for inside in (False, True):
        tab.apply_edit("click", frame=3, click=[x, y, inside])
        assert tab.render_labels(3)[y, x] == inside
    assert tab.marks == [(3, 1, "box")]
    assert_overlay_matches_tracking(tab)


def test_brush_and_eraser_edit_the_mask(tab):
    tab.apply_edit("brush", frame=2, points=[[-20, 40], [100, 40]], size=11)
    tab.apply_edit("eraser", frame=2, points=[[50, 40]], size=1)
    labels = tab.render_labels(2)
    assert np.flatnonzero(labels[40, :100] == 0).tolist() == [50]
    assert 11 <= labels[:, 20].sum() <= 13
    assert_overlay_matches_tracking(tab)
    tab.apply_edit("eraser", frame=2, points=[[50, 40]], size=300)
    assert tab.marks == [(2, 1, "absent")]


def test_overlapping_objects_match_tracking(tab, clip):
    x, y = clip.get_center(0)
    tab.apply_edit("brush", 2, frame=0, points=[[x, y]], size=9)
    tab.apply_edit("box", 1, frame=0, box=clip.get_box(0))
    tab.apply_edit("brush", 3, frame=0, points=[[x + 4, y]], size=3)
    assert set(np.unique(tab.render_labels(0))) == {0, 1, 2, 3}
    assert_overlay_matches_tracking(tab)


@pytest.mark.parametrize("frame", [1, 6], ids=["tracked backward", "tracked forward"])
def test_click_corrects_the_displayed_tracked_mask(tab, clip, frame):
    tab.apply_edit("box", frame=3, box=clip.get_box(3))
    tab.run_task("track")
    before, (x, y) = tab.render_labels(frame), clip.get_center(frame)
    tab.apply_edit("click", frame=frame, click=[x, y, False])
    after = tab.render_labels(frame)
    assert (before[y, x], after[y, x]) == (1, 0)
    assert 0.5 * before.sum() < after.sum() < before.sum()
    assert tab.state["isStale"]
    assert_overlay_matches_tracking(tab)


def test_clicks_keep_their_mask_when_an_earlier_frame_is_marked(tab, clip):
    tab.apply_edit("click", frame=5, click=[*clip.get_center(5), True])
    assert tab.marks == [(5, 1, "clicks")]
    assert_overlay_matches_tracking(tab)
    before = tab.render_labels(5)
    tab.apply_edit("box", frame=0, box=clip.get_box(0))
    tab.apply_edit("click", frame=7, click=[*clip.get_center(7), True])
    np.testing.assert_equal(tab.render_labels(5), before)
    assert_overlay_matches_tracking(tab)


def test_absent_clear_and_remove_update_the_overlay(tab, clip):
    tab.apply_edit("box", frame=0, box=clip.get_box(0))
    tab.run_task("track")
    tab.apply_edit("absent", frame=4)
    assert not tab.render_labels(4).any()
    tab.apply_edit("clear", frame=4)
    assert tab.render_labels(4).any()
    assert not tab.state["isStale"]
    tab.apply_edit("remove")
    assert (tab.state["objects"], tab.state["freeId"], tab.render_labels(4).any()) == ([], 2, False)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (dict(kind="box", frame=0, box=[150, 0, 20, 20]), "outside the image"),
        (dict(kind="box", frame=8, box=[0, 0, 20, 20]), "expected 0 to 7"),
        (dict(kind="absent", frame=8), "expected 0 to 7"),
        (dict(kind="click", frame=0, click=[5, 5, False]), "no mask to reduce"),
        (dict(kind="click", frame=0, click=[5, 90, True]), "outside the image"),
        (dict(kind="brush", frame=0, points=[], size=3), "points"),
        (dict(kind="absent", frame=0, object=256), "255"),
        (dict(kind="label", link="javascript:alert(1)"), "http://"),
        (dict(kind="label", link="https://"), "expected a URL"),
    ],
)
def test_rejected_edit_saves_nothing(tab, tmp_path, edit, message):
    response = tab.post_edit(**edit)
    assert response.status_code == 400
    assert message in response.json()["error"]
    assert [path.name for path in tmp_path.iterdir()] == ["clip.mp4"]


def test_outlines_follow_pixel_edges():
    labels = np.zeros((6, 6), np.uint8)
    labels[2, 3] = 9
    assert encode_outlines(labels) == {9: [[3, 2, 3, 3, 4, 3, 4, 2]]}
