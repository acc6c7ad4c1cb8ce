"""Hypothesis strategies for edge-case arrays and corrupted files. Importing this seeds Hypothesis.

Every run tries the same few examples. `HYPOTHESIS_PROFILE=thorough` tries many new ones.
"""

import json
import os

import numpy as np
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.internal.conjecture import providers

_COMMON = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", derandomize=True, max_examples=20, **_COMMON)
settings.register_profile("thorough", derandomize=False, max_examples=300, **_COMMON)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))

# Hypothesis also draws constants from all loaded modules, and has no setting for that. Examples
# would depend on earlier tests, and the search triggers CuPy's lazy imports under the stand-in.
providers._get_local_constants = lambda: providers._local_constants

_generators = st.integers(0, 2**16).map(np.random.default_rng)


def sizes(max_side=48):
    """(height, width), with single rows and columns well represented."""
    side = st.integers(1, 4) | st.integers(1, max_side)
    return st.tuples(side, side)


@st.composite
def strided(draw, array):
    """The same values, laid out in memory in any of the ways that views are."""
    layout = draw(st.sampled_from(["plain", "fortran", "reversed", "spaced", "read-only"]))
    if layout == "fortran":
        return np.asfortranarray(array)
    if layout == "reversed":
        return np.flip(np.flip(array).copy())
    if layout == "spaced":
        return array.repeat(2, axis=0).repeat(3, axis=1)[1::2, 1::3]
    array = array.copy()
    array.flags.writeable = layout == "plain"
    return array


@st.composite
def boxes(draw, size):
    """(x, y, width, height) within a image of this size."""
    height, width = size
    x, y = draw(st.integers(0, width - 1)), draw(st.integers(0, height - 1))
    return x, y, draw(st.integers(1, width - x)), draw(st.integers(1, height - y))


@st.composite
def masks(draw, size):
    """(H, W) bool: a box, its complement, noise, one pixel, full or empty."""
    x, y, width, height = draw(boxes(size))
    box, pixel = np.zeros((2, *size), bool)
    box[y : y + height, x : x + width] = pixel[y, x] = True
    noise = draw(_generators).random(size) < 0.4
    kinds = [box, ~box, noise, pixel, box | ~box, box & ~box]
    return draw(strided(kinds[draw(st.integers(0, len(kinds) - 1))]))


@st.composite
def images(draw, size):
    """(H, W, 3) uint8: one or two uniform colors, with noise of amplitude 0, 8 or 255."""
    level = st.sampled_from([0, 255]) | st.integers(0, 255)
    foreground, background = draw(st.tuples(*[st.tuples(level, level, level)] * 2))
    amplitude = draw(st.sampled_from([0, 8, 255]))
    noise = draw(_generators).integers(-amplitude, amplitude + 1, (*size, 3))
    pixels = np.where(draw(masks(size))[..., None], foreground, background) + noise
    return draw(strided(pixels.clip(0, 255).astype(np.uint8, order="C")))


def images_with_masks(max_side=48):
    return sizes(max_side).flatmap(lambda size: st.tuples(images(size), masks(size)))


@st.composite
def corrupted_bytes(draw, content):
    """The bytes with a few ranges replaced, deleted or repeated, or truncated."""
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(content)))
        stop = draw(st.integers(start, start + 8) | st.just(len(content)))
        patch = draw(st.binary(max_size=8) | st.just(2 * content[start:stop]))
        content = content[:start] + patch + content[stop:]
    return content


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=4), inner),
    max_leaves=5,
)


@st.composite
def modified_json(draw, document):
    """A copy of a JSON document with one value, at any depth, replaced or deleted."""
    root = [json.loads(json.dumps(document))]
    parent, key = draw(st.sampled_from(list(_iterate_entries(root))))
    if parent is not root and draw(st.booleans()):
        del parent[key]
    else:
        parent[key] = draw(json_values)
    return root[0]


def _iterate_entries(parent):
    for key in parent if isinstance(parent, dict) else range(len(parent)):
        yield parent, key
        if isinstance(parent[key], dict | list):
            yield from _iterate_entries(parent[key])
