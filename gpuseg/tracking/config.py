"""`TrackerConfig` and its presets."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

from gpuseg.backend.protocol.evidence import MAX_BINS
from gpuseg.checks import check_integer
from gpuseg.errors import InputError

# The flow pyramid and the grid of components both divide the canvas.
_CANVAS_MULTIPLE = 64
_SIZE_RANGES = {"canvas": (64, 1024), "clusters": (2, 256), "cells": (1, 32), "passes": (1, 8)}
# Evidence is a log ratio, so that any weight near this decides alone.
_MAX_WEIGHT = 100


@dataclass(frozen=True, kw_only=True)
class TrackerConfig:
    """The tracker's settings; docs/tracker.md describes each. The defaults are preset `standard`.

    A weight multiplies one term of the evidence, which is a sum of log ratios. Raising it makes the
    mask follow that term more, and 0 removes the term. A bad value raises InputError.

    >>> TrackerConfig.from_preset("high", color_weight=0.5).canvas
    192
    """

    canvas: int = 128
    clusters: int = 24
    cells: int = 8
    passes: int = 1
    smoothness: float = 0.6
    bias: float = -0.8
    warped_mask_weight: float = 1.2
    inside_weight: float = 0.3
    outside_weight: float = 0.44
    shape_weight: float = 0.6
    area_deficit_weight: float = 0.85
    motion_weight: float = 1.2
    lag_weight: float = 0.8
    feature_weight: float = 0.1
    color_weight: float = 0.32
    patch_color_weight: float = 0.36
    cluster_weight: float = 0.28
    pooling_weight: float = 0.35
    background_weight: float = 0.37
    fixed_background_weight: float = 0.4
    rigid_inside_weight: float = 1.4
    rigid_outside_weight: float = 2.0
    outlier_weight: float = 8.0
    other_object_weight: float = 4.0
    salient_seeds: bool = True
    feature_relevance: bool = True
    refine_edges: bool = True
    reject_weak_masks: bool = True

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            kind = _get_field_type(name)
            minimum = -_MAX_WEIGHT if name == "bias" else 0
            if kind is int:
                check_integer(value, name, *_SIZE_RANGES[name])
            if isinstance(value, bool) != (kind is bool):
                raise InputError(f"{name} is {value!r}, expected {_TYPE_NAMES[kind]}")
            if kind is float and not (
                isinstance(value, Real) and value <= _MAX_WEIGHT and not value < minimum
            ):
                expected = f"a number from {minimum} to {_MAX_WEIGHT}"
                raise InputError(f"{name} is {value!r}, expected {expected}")
            object.__setattr__(self, name, kind(value))  # NumPy's scalars are not JSON.
        if self.canvas % _CANVAS_MULTIPLE:
            raise InputError(f"canvas is {self.canvas}, expected a multiple of {_CANVAS_MULTIPLE}")
        if (bin_count := self.clusters * self.cells**2) > MAX_BINS:
            raise InputError(f"clusters * cells^2 is {bin_count}, expected at most {MAX_BINS}")

    @classmethod
    def from_preset(cls, quality: str, **changes: Any) -> "TrackerConfig":
        """The preset named `quality`, with the fields in `changes` replaced."""
        if not isinstance(quality, str) or quality not in PRESETS:
            raise InputError(f"unknown quality {quality!r}, expected one of {', '.join(PRESETS)}")
        for key in changes:
            _get_field_type(key)
        return replace(PRESETS[quality], **changes)

    @property
    def quality(self) -> str:
        """The name of the preset that it equals, or `custom`."""
        return next((name for name, preset in PRESETS.items() if preset == self), "custom")

    def apply_overrides(self, assignments: Iterable[str]) -> Self:
        """A copy with each `KEY=VALUE` of `assignments` applied."""
        changes = {}
        for assignment in assignments:
            key, _, text = (part.strip() for part in assignment.partition("="))
            kind = _get_field_type(key)
            try:
                changes[key] = _BOOLEANS[text.lower()] if kind is bool else kind(text)
            except (KeyError, ValueError):
                raise InputError(f"{key} is {text!r}, expected {_TYPE_NAMES[kind]}") from None
        return replace(self, **changes)

    def serialize_settings(self) -> dict[str, Any]:
        """The `settings` of run.json in format version 1, which batch checkpoints also hash."""
        return {"quality": self.quality} | {name: getattr(self, name) for name in _SIZE_RANGES}


def _get_field_type(key: str) -> type:
    if key not in (keys := TrackerConfig.__dataclass_fields__):
        raise InputError(f"unknown key {key!r}, expected one of {', '.join(keys)}")
    return type(keys[key].default)


_TYPE_NAMES: dict[type, str] = {bool: "true or false", int: "an integer", float: "a number"}
_BOOLEANS = {"true": True, "false": False, "1": True, "0": False}
_APPEARANCE_AND_MOTION_WEIGHTS = (
    *("motion", "lag", "color", "patch_color", "cluster", "pooling", "background"),
    *("fixed_background", "rigid_inside", "rigid_outside", "outlier", "other_object"),
)
PRESETS = {
    "standard": TrackerConfig(),
    "high": TrackerConfig(canvas=192, clusters=48, passes=2),
    # Allili and Ziou's video method: per-feature evidence near the warped mask, and no loss.
    "feature-relevance": TrackerConfig(feature_weight=2, reject_weak_masks=False).apply_overrides(
        f"{name}_weight=0" for name in _APPEARANCE_AND_MOTION_WEIGHTS
    ),
}


def resolve_config(quality: str, config: TrackerConfig | None) -> TrackerConfig:
    """The config that a public function's `quality` and `config` arguments select."""
    preset = TrackerConfig.from_preset(quality)
    if config is not None and not isinstance(config, TrackerConfig):
        raise InputError(f"config has type {type(config).__name__}, expected a TrackerConfig")
    if config is not None and quality != "standard":
        raise InputError(
            f"quality={quality!r} conflicts with config: use TrackerConfig.from_preset({quality!r})"
        )
    return config or preset
