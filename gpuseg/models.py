"""The public interface to learned categories: training, inference, saving and loading."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import zip_longest
from typing import Any, get_args

import numpy as np

from gpuseg.algorithms.mixtures import Floats, Mixtures
from gpuseg.backend import Array
from gpuseg.backend.protocol.features import FEATURE_LEVELS
from gpuseg.checks import check_choice
from gpuseg.errors import InputError
from gpuseg.io.files import PathLike, as_path
from gpuseg.io.model_file import create_damage_error, read_model, write_model
from gpuseg.prompts import prefix_errors
from gpuseg.stills.category import CUE_NAMES, Category
from gpuseg.stills.inference import Detection, find_object
from gpuseg.stills.learning import Learner
from gpuseg.stills.shapes import ShapeBank
from gpuseg.stills.weighting import Weighting

Planes = Mapping[str, Any]

_MISSING = object()


class Model:
    """A category of objects, from `learn` or `load_model`. It works on either backend."""

    def __init__(self, category: Category) -> None:
        self._category = category

    @property
    def relevance(self) -> dict[str, float]:
        """How well each feature alone separates the classes, by name. The values sum to 1."""
        category = self._category
        return dict(zip(category.feature_names, category.relevance.tolist(), strict=True))

    @property
    def weights(self) -> dict[str, float]:
        """The weight of each feature's log ratio, and then of each cue, by name."""
        names = self._category.feature_names + CUE_NAMES
        return dict(zip(names, self._category.weights[:-1].tolist(), strict=True))

    @property
    def planes(self) -> tuple[str, ...]:
        """The names of the custom planes that `segment` needs."""
        return self._category.plane_names

    def densities(self, feature: str) -> tuple[Floats, Floats, Floats]:
        """Return 256 values of the named `feature`, and their probabilities in both classes."""
        category = self._category
        if feature not in category.feature_names:
            raise InputError(f"the model has no feature {feature!r}: expected a key of relevance")
        index = category.feature_names.index(feature)
        mixtures = Mixtures(*category.mixtures[index].astype(np.float64).swapaxes(0, 1))
        foreground, background = mixtures.compute_density(FEATURE_LEVELS)
        low, high = category.ranges[index].tolist()
        values = np.linspace(low, high, FEATURE_LEVELS)
        return values, foreground / foreground.sum(), background / background.sum()

    def segment(self, image: Any, planes: Planes | None = None) -> Array:
        """Return the (H, W) bool mask of the object, on the image's device. It may be empty.

        `image` is (H, W, 3) uint8 RGB or a `Frame`. `planes` has the names that `learn` was given.
        """
        return self.find(image, planes).mask

    def find(self, image: Any, planes: Planes | None = None) -> Detection:
        """As `segment`, but the result has a `confidence` as well as the `mask`."""
        return find_object(self._category, self._shapes, image, planes)

    def save(self, path: PathLike) -> None:
        """Write the model to `path` atomically, for `load_model`."""
        write_model(as_path(path), *self._category.serialize())

    @cached_property
    def _shapes(self) -> ShapeBank:
        return ShapeBank(self._category.shapes)


def learn(
    images: Iterable[Any],
    masks: Iterable[Any],
    planes: Iterable[Planes] | None = None,
    *,
    ica: bool = False,
    weighting: Weighting = "regression",
    context: bool = True,
) -> Model:
    """Learn a category from masked images.

    images, masks: (H, W, 3) uint8 RGB or `Frame`s, and (H, W) bool or integer, non-zero on objects.
    planes: for each image, custom features by name, as real (h, w) or (h, w, channels) arrays that
        are resized to it.
    ica: model the independent components of the built-in features instead of the features.
    weighting: `regression`, the paper's `relevance`, or its baselines `equal` and `variance-ratio`.
    context: False uses only the features and the level set, as in the paper.

    >>> image = np.zeros((60, 80, 3), np.uint8)
    >>> image[20:40, 30:50] = (200, 60, 40)
    >>> model = learn([image], [image[..., 0] > 0])
    >>> bool(model.segment(np.roll(image, 20, axis=1))[30, 60])
    True
    """
    check_choice(weighting, "weighting", get_args(Weighting.__value__))
    arguments = {"images": images, "masks": masks} | ({} if planes is None else {"planes": planes})
    for name, items in arguments.items():
        if not isinstance(items, Iterable) or isinstance(items, str | Mapping):
            raise InputError(f"{name} must be a sequence, not a {type(items).__name__}")
    learner = Learner()
    for index, example in enumerate(zip_longest(*arguments.values(), fillvalue=_MISSING)):
        for name, item in zip(arguments, example, strict=True):
            if item is _MISSING:
                raise InputError(f"{name} has length {index}, expected an item for each example")
        with prefix_errors(f"example {index}"):
            learner.add(*example)
    return Model(learner.finish(ica, weighting, bool(context)))


def load_model(path: PathLike) -> Model:
    """Read the file `path` that `Model.save` wrote in any release, or raise InputError."""
    path = as_path(path)
    header, arrays = read_model(path)
    try:
        return Model(Category.deserialize(header, arrays))
    except InputError as error:
        raise create_damage_error(path, error) from error
