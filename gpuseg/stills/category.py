"""The learned parameters of a category, their stored form, and their evidence on an image.

Stored parameters are valid only while `features.py` and the cues below compute the same values. A
change to either needs a new version of the model file.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuseg.backend import Array, Backend
from gpuseg.backend.protocol.evidence import AS_FRACTION
from gpuseg.backend.protocol.features import COLOR_BINS, FEATURE_LEVELS
from gpuseg.errors import InputError
from gpuseg.stills.canvas import Canvas
from gpuseg.stills.features import BUILT_IN_NAMES
from gpuseg.stills.shapes import THUMBNAIL_SIDE, to_log_odds

type Floats = NDArray[np.float32]

CUE_NAMES = ("position", "joint colour", "colour against the rim", "edges to the rim")
# About a twentieth of the side: mostly background, even if the object fills the image.
_BORDER_WIDTH = 6
# The offset flattens the cue at small distances. The cue is 0 where distance + offset = scale.
_DISTANCE_OFFSET = 10
_DISTANCE_SCALE = 20


# The key of each array in a model file, and its field. The keys are part of the file format.
_FIELD_BY_KEY = {
    "unmixing": "unmixing",
    "ranges": "ranges",
    "mixtures": "mixtures",
    "log_ratios": "log_ratios",
    "relevance": "relevance",
    "weights": "weights",
    "colors": "color_ratios",
    "position": "position",
    "shapes": "shapes",
}


@dataclass(frozen=True, eq=False)
class Category:
    """For D features: the built-in ones or their independent components, then custom planes."""

    plane_names: tuple[str, ...]
    # Whether the cues and the image's own colors are used, or the features alone.
    uses_context: bool
    # (components, built-in features): the ICA matrix. Without ICA it has no rows.
    unmixing: Floats
    # (D, 2): each feature's values at the first and the last level.
    ranges: Floats
    # (D, 2, 3, components): each class's weights, means and variances, in levels.
    mixtures: Floats
    # (D, levels), and (D,) that sum to 1.
    log_ratios: Floats
    relevance: Floats
    # (D + cues + 1,): the weight of each feature's log ratio and of each cue, and the bias.
    weights: Floats
    # COLOR_BINS log ratios.
    color_ratios: Floats
    # Thumbnails: the foreground probability, and N training masks from 0 to 255.
    position: Floats
    shapes: NDArray[np.uint8]

    @property
    def feature_names(self) -> tuple[str, ...]:
        return get_feature_names(len(self.unmixing), self.plane_names)

    def serialize(self) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
        """Return the header entries and the arrays of a model file."""
        header = {"planes": self.plane_names, "context": self.uses_context}
        return header, {key: getattr(self, field) for key, field in _FIELD_BY_KEY.items()}

    @classmethod
    def deserialize(cls, header: dict[str, Any], arrays: dict[str, NDArray[Any]]) -> "Category":
        """Invert `serialize`. Raise InputError if an entry is missing or invalid."""
        names, uses_context = header.get("planes"), header.get("context")
        if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
            raise InputError(f"'planes' is {names!r:.40}, expected a list of strings")
        if not isinstance(uses_context, bool):
            raise InputError(f"'context' is {uses_context!r:.40}, expected true or false")
        if missing := _FIELD_BY_KEY.keys() - arrays.keys():
            raise InputError(f"its array '{min(missing)}' is missing")
        fields = {field: arrays[key] for key, field in _FIELD_BY_KEY.items()}
        category = cls(tuple(names), uses_context, **fields)
        category._check_arrays()
        return category

    def _check_arrays(self) -> None:
        components = self.unmixing.size // len(BUILT_IN_NAMES)
        count = len(get_feature_names(components, self.plane_names))
        shapes = {
            "unmixing": (components, len(BUILT_IN_NAMES)),
            "ranges": (count, 2),
            "mixtures": (count, 2, 3, *self.mixtures.shape[-1:]),
            "log_ratios": (count, FEATURE_LEVELS),
            "relevance": (count,),
            "weights": (count + len(CUE_NAMES) + 1,),
            "colors": COLOR_BINS,
            "position": (THUMBNAIL_SIDE, THUMBNAIL_SIDE),
            "shapes": (*self.shapes.shape[:1], THUMBNAIL_SIDE, THUMBNAIL_SIDE),
        }
        for key, shape in shapes.items():
            array = getattr(self, _FIELD_BY_KEY[key])
            dtype = np.uint8 if key == "shapes" else np.float32
            if array.shape != shape or array.dtype != dtype or not np.isfinite(array).all():
                raise InputError(f"its array '{key}' is not {shape} finite {dtype.__name__}")
        if not (
            len(self.shapes)
            and (self.ranges[:, 0] < self.ranges[:, 1]).all()
            and (self.mixtures[:, :, 2] > 0).all()
            and 0 <= self.position.min() <= self.position.max() <= 1
        ):
            raise InputError("'shapes', 'ranges', 'mixtures' or 'position' has impossible values")


def get_feature_names(components: int, planes: tuple[str, ...]) -> tuple[str, ...]:
    return (tuple(f"component {k + 1}" for k in range(components)) or BUILT_IN_NAMES) + planes


def unmix_features(backend: Backend, stack: Array, unmixing: Floats) -> Array:
    """Apply `unmixing` to the built-in features that start `stack`, and return (D, H, W)."""
    if not len(unmixing):
        return stack
    mixed = backend.xp.empty((len(unmixing), *stack.shape[1:]), dtype=np.float32)
    backend.stills.mix_planes(
        planes=stack[: len(BUILT_IN_NAMES)], matrix=backend.device.adopt(unmixing), mixed=mixed
    )
    return backend.xp.concat([mixed, stack[len(BUILT_IN_NAMES) :]])


def quantize_features(backend: Backend, values: Array, ranges: Floats) -> Array:
    levels = backend.xp.empty(values.shape, dtype=np.uint8)
    backend.stills.quantize_planes(
        planes=values, ranges=backend.device.adopt(ranges), levels=levels
    )
    return levels


def compute_category_cues(
    canvas: Canvas, position: NDArray[Any], colors: NDArray[Any]
) -> list[Array]:
    """Return the first two cues, which are learned from the training images."""
    return [
        canvas.resample(canvas.upload([to_log_odds(position)])),
        canvas.compute_color_evidence(canvas.upload([colors]), 0, 1),
    ]


def compute_image_cues(canvas: Canvas) -> list[Array]:
    """Return the last two cues: color contrast with the border, and geodesic distance from it."""
    ratios = canvas.learn_color_ratios(
        canvas.to_float32(~canvas.create_border_mask(_BORDER_WIDTH)), AS_FRACTION
    )
    distance = canvas.compute_distance(canvas.create_border_mask(1))
    distance_cue = ((distance + _DISTANCE_OFFSET) / _DISTANCE_SCALE) ** 0.25 * 4 - 4
    return [canvas.compute_color_evidence(ratios, 0, 1), distance_cue]


def compute_category_evidence(canvas: Canvas, category: Category, stack: Array) -> Array:
    """Return the foreground log odds of each pixel, before adaptation to the image."""
    backend, count = canvas.backend, len(category.ranges)
    values = unmix_features(backend, stack, category.unmixing)
    levels = quantize_features(backend, values, category.ranges)
    tables = canvas.upload([category.weights[:count, None] * category.log_ratios])
    *cue_weights, bias = category.weights[count:].tolist()
    evidence = canvas.allocate_plane() + bias
    backend.features.add_feature_evidence(features=levels[None], tables=tables, evidence=evidence)
    if category.uses_context:
        cues = compute_category_cues(
            canvas, category.position, category.color_ratios
        ) + compute_image_cues(canvas)
        for weight, cue in zip(cue_weights, cues, strict=True):
            evidence += weight * cue
    return evidence
