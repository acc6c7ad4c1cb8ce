"""`TrackerConfig`: its validation, its presets, and the effect of each field."""

import json
from dataclasses import asdict, fields, replace
from functools import cache

import numpy as np
import pytest

from bench.accuracy.ablations import ABLATIONS
from gpuseg import InputError, Tracker, TrackerBatch, TrackerConfig
from gpuseg.demo.scene import render_clip
from gpuseg.tracking import cues
from gpuseg.tracking.cues.base import Cue


@cache
def render_scene():
    """Frames, and first labels in which the fish is two objects that touch."""
    frames, masks = zip(*render_clip((135, 240), 12), strict=True)
    is_right = np.arange(240) > np.nonzero(masks[0])[1].mean()
    return frames[::2], np.uint8(masks[0] * (1 + is_right))


def render_splitting_object():
    """A square from which a smaller one detaches and drifts away."""
    texture = np.random.default_rng(0).integers(150, 256, (50, 80, 3), np.uint8)
    frames = [np.full((120, 240, 3), 30, np.uint8) for _ in range(24)]
    for index, frame in enumerate(frames):
        frame[35:85, 60 - index : 110 - index] = texture[:, :50]
        frame[45:75, 110 + index : 140 + index] = texture[:30, 50:]
    return frames, frames[0][..., 0] > 100


def render_occluded_object():
    """The fish, whose left part a gray bar hides after the first frame."""
    frames, labels = render_scene()
    return [
        frames[0],
        *(np.where(labels[..., None] == 1, np.uint8(90), it) for it in frames),
    ], labels > 0


def render_vanishing_object():
    """The fish, and then the same scenery with another fish elsewhere."""
    frames, labels = render_scene()
    later = [frame for frame, _ in render_clip((135, 240), 60)][56:]
    return [*frames[:2], *later], labels > 0


@cache
def compute_results(config, render=render_scene):
    frames, labels = render()
    tracker = Tracker(frames[0], labels, "cpu", config=config)
    return [(it.labels.tobytes(), it.objects) for it in map(tracker.step, frames[1:])]


def assert_has_effect(changes):
    special = {
        "outlier_weight": render_splitting_object,
        "area_deficit_weight": render_occluded_object,
        "reject_weak_masks": render_vanishing_object,
    }
    render = special.get(next(iter(changes)), render_scene)
    default = compute_results(TrackerConfig(), render)
    assert compute_results(TrackerConfig(**changes), render) != default


@pytest.mark.parametrize("field", fields(TrackerConfig), ids=lambda field: field.name)
def test_each_field_changes_the_result(field):
    sizes = {"canvas": 64, "clusters": 8, "cells": 4, "passes": 2}
    assert_has_effect({field.name: sizes.get(field.name, type(field.default)(0))})


@pytest.mark.parametrize("name", [name for name, changes in ABLATIONS.items() if changes])
def test_each_ablation_changes_the_result(name):
    assert_has_effect(ABLATIONS[name])


@pytest.mark.parametrize("quality", ["standard", "high", "feature-relevance"])
def test_a_quality_is_its_preset(quality):
    (frames, labels), config = render_scene(), TrackerConfig.from_preset(quality)
    tracker = Tracker(frames[0], labels, "cpu", quality)
    assert (tracker.config, config.quality) == (config, quality)
    assert tracker.step(frames[1]).labels.tobytes() == compute_results(config)[0][0]


def test_a_custom_config_agrees_between_the_backends(cuda):
    frames, labels = render_scene()
    config = TrackerConfig(canvas=64, clusters=5, cells=3, refine_edges=False, salient_seeds=False)
    on_cpu, on_gpu = (
        Tracker(frames[0], labels, device, config=config).step(frames[1]).labels
        for device in ("cpu", "cuda")
    )
    assert np.count_nonzero(on_cpu != on_gpu) < 0.02 * np.count_nonzero(on_cpu)


def test_overrides_are_parsed_by_the_type_of_their_field():
    config = TrackerConfig().apply_overrides(["passes=3", " bias = -1e-1", "refine_edges=False"])
    assert config == TrackerConfig(passes=3, bias=-0.1, refine_edges=False)
    assert config.quality == "custom"


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("colour_weight=1", "unknown key 'colour_weight', expected one of canvas, "),
        ("passes", "passes is '', expected an integer"),
        ("passes=1.5", "passes is '1.5', expected an integer"),
        ("passes=0", "passes.*1 to 8"),
        ("canvas=100", "canvas is 100, expected a multiple of 64"),
        ("cells=16", r"clusters \* cells\^2 is 6144, expected at most 4096"),
        ("color_weight=nan", "color_weight is nan, expected a number from 0 to 100"),
        ("color_weight=-1", "color_weight is -1.0"),
        ("refine_edges=maybe", "refine_edges is 'maybe', expected true or false"),
    ],
)
def test_a_bad_override_is_refused(assignment, message):
    with pytest.raises(InputError, match=message):
        TrackerConfig().apply_overrides([assignment])


@pytest.mark.parametrize(
    "changes",
    [
        {"passes": True},
        {"bias": "1"},
        {"bias": True},
        {"bias": 10**400},
        {"colour": 1},
        {"refine_edges": 1},
    ],
)
def test_a_bad_keyword_argument_is_refused(changes):
    with pytest.raises(InputError, match=next(iter(changes))):
        TrackerConfig.from_preset("standard", **changes)


def test_numpy_scalars_become_json_values():
    config = TrackerConfig(passes=np.int64(2), bias=np.float32(-0.5))
    assert TrackerConfig(**json.loads(json.dumps(asdict(config)))) == config


def test_conflicting_arguments_are_refused():
    frames, labels = render_scene()
    with pytest.raises(InputError, match="quality='high' conflicts with config"):
        Tracker(frames[0], labels, "cpu", "high", config=TrackerConfig())
    with pytest.raises(InputError, match="config has type dict, expected a TrackerConfig"):
        Tracker(frames[0], labels, "cpu", config={"passes": 2})
    configs = (replace(TrackerConfig(), bias=bias) for bias in (0, 1))
    trackers = [Tracker(frames[0], labels, "cpu", config=config) for config in configs]
    with pytest.raises(InputError, match="expected one config"):
        TrackerBatch().step(dict.fromkeys(trackers, frames[1]))


class PromptShapeCue(Cue):
    """Adds a large weight for the prompt's mask, at its position on the canvas."""

    def allocate(self):
        side = self.config.canvas
        self._bins = self.buffers.allocate_state("prompt_bins", side, side, dtype=np.uint16)
        self._ratios = self.buffers.allocate(1, 1, 2)
        self.buffers.fill(self._ratios, [-1, 1])

    def reset(self, masks):
        self.buffers.fill(self._bins, masks > 0.5)

    def add_evidence(self, pass_index):
        self.backend.evidence.add_bin_evidence(
            bins=self._bins,
            ratios=self._ratios,
            weights=None,
            pixel_weight=100,
            patch_weight=0,
            evidence=self.buffers.evidence,
        )


def test_a_new_cue_needs_only_its_class_and_an_entry_in_the_list(device, monkeypatch):
    frames, labels = render_scene()
    mask = (labels > 0) & (np.arange(135) < np.nonzero(labels)[0].mean())[:, None]

    def count_changed_pixels():
        return np.count_nonzero(Tracker(frames[0], mask, device).step(frames[2]).labels != mask)

    without_cue = count_changed_pixels()
    monkeypatch.setattr(cues, "UNPOOLED_CUES", (*cues.UNPOOLED_CUES, PromptShapeCue))
    assert count_changed_pixels() < without_cue / 2
