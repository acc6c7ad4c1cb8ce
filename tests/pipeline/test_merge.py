"""Merging the two directions and selecting frames to review, on synthetic results."""

import numpy as np
import pytest

from gpuseg import FrameResult, Prompt
from gpuseg.pipeline.merge import merge_directions
from gpuseg.pipeline.packed_masks import pack_masks, unpack_masks
from gpuseg.pipeline.review import Review
from gpuseg.pipeline.schedule import Schedule
from gpuseg.tracking.results import describe_mask

LOST = None


def create_schedule(*frames_and_ids):
    prompts = [
        Prompt(frame=frame, id=id_, mask=np.ones((1, 4), bool)) for frame, id_ in frames_and_ids
    ]
    checked = Schedule(prompts)
    checked.check((1, 4))
    return checked


def create_result(row, *confidences, index=0):
    """Objects 1, 2, ... in a frame of one row."""
    labels = np.array([row], np.uint8)
    objects = [
        describe_mask(id_, (labels == id_) & (confidence is not LOST), confidence)
        for id_, confidence in enumerate(confidences, 1)
    ]
    return FrameResult(index, labels, tuple(objects))


def merge_results(index, forward, backward, prompts):
    return unpack_masks(
        merge_directions(index, pack_masks(forward), pack_masks(backward), prompts), (1, 4)
    )


@pytest.mark.parametrize(
    ("index", "forward", "backward", "winner"),
    [
        (40, 0.8, 0.8, "forward"),
        (60, 0.8, 0.8, "backward"),
        (20, 0.5, 0.9, "backward"),
        (80, 0.9, 0.5, "forward"),
        (11, LOST, 0.6, "backward"),
        (89, 0.6, LOST, "forward"),
        (11, LOST, 0.1, "neither"),
        (50, LOST, LOST, "neither"),
        (5, LOST, 0.1, "backward"),
        (95, 0.1, LOST, "forward"),
    ],
)
def test_more_confident_and_nearer_direction_wins(index, forward, backward, winner):
    rows = {"forward": [1, 0, 0, 0], "backward": [0, 0, 0, 1], "neither": [0, 0, 0, 0]}
    tracks = create_result(rows["forward"], forward), create_result(rows["backward"], backward)
    labels, _ = merge_results(index, *tracks, create_schedule((10, 1), (90, 1)))
    assert labels[0].tolist() == rows[winner]


@pytest.mark.parametrize(
    ("confidence", "row", "boxes"),
    [
        (0.5, [1, 1, 1, 2], [(0, 0, 3, 1), (3, 0, 1, 1)]),
        (0.9, [1, 2, 2, 2], [(0, 0, 1, 1), (1, 0, 3, 1)]),
    ],
)
def test_more_confident_object_keeps_overlapping_pixel(confidence, row, boxes):
    tracks = create_result([1, 1, 1, 0], 0.7, LOST), create_result([0, 2, 2, 2], LOST, confidence)
    labels, objects = merge_results(5, *tracks, create_schedule((0, 1), (9, 2)))
    assert (labels[0].tolist(), [tracked.box for tracked in objects]) == (row, boxes)


def test_prompt_keeps_its_pixels_and_covered_object_is_lost():
    tracks = create_result([0, 2, 2, 0], LOST, 1.0), create_result([0, 1, 0, 0], 1.0, LOST)
    labels, objects = merge_results(5, *tracks, create_schedule((9, 1), (5, 2)))
    assert (labels[0].tolist(), objects[0].state) == ([0, 2, 2, 0], "lost")


def run_review(confidences, prompts):
    review = Review(prompts, len(confidences))
    for index, confidence in enumerate(confidences):
        review.add(create_result([1, 0, 0, 0], confidence, index=index))
    return [(item.frame, item.reason) for item in review.list_items()], review.frames_lost


def test_review_selects_worst_frames_with_minimum_gap():
    confidences = [0.9] * 200
    confidences[20:25] = 0.3, 0.2, 0.1, 0.2, 0.3
    confidences[60:90] = [LOST] * 30
    confidences[120], confidences[150], confidences[180] = 0.5, 0.7, 0.6
    frames = [(22, "confidence"), (60, "lost"), (90, "found"), (120, "confidence")]
    assert run_review(confidences, create_schedule((0, 1))) == (
        [*frames, (180, "confidence")],
        {1: 30},
    )


def test_review_skips_prompted_frames():
    assert run_review([1.0, LOST, LOST, 1.0], create_schedule((0, 1), (1, 1), (3, 1)))[0] == []
