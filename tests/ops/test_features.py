from fractions import Fraction
from math import floor

import numpy as np
import pytest
from scipy import ndimage

from support.images import make_noise_image
from support.operations import (
    SHAPES,
    Updated,
    assert_close,
    compute_color_distance,
    compute_window_mean,
    draw_integers,
    draw_uniform,
    make_grid,
    make_output,
    run_operation,
)


def convert_to_opponent(image):
    r, g, b = np.moveaxis(np.float32(image), -1, 0)
    return np.stack([(r + 2 * g + b) / 4, r - b, g - (r + b) / 2, 0 * r], axis=-1)


def convert_colors(backend, image):
    shape = image.shape[:3]
    return run_operation(
        backend,
        "features.convert_colors",
        image=image,
        color=make_output(*shape, 4),
        bins=make_output(*shape, dtype=np.uint16),
        edges=make_output(*shape),
        atol=1e-6,
    )


def extract_features(backend, color):
    features = make_output(len(color), 6, *color.shape[1:3], dtype=np.uint8)
    return run_operation(
        backend, "features.extract_features", color=color, features=features, atol=1
    )


@pytest.mark.parametrize("shape", SHAPES)
def test_convert_colors_matches_the_color_and_edge_formulas(backend, shape):
    image = make_noise_image(*shape) // 8 + 100
    color, _, edges = convert_colors(backend, image)
    np.testing.assert_array_equal(color, convert_to_opponent(image))
    padded = np.pad(color, [(0, 0), (0, 1), (0, 1), (0, 0)], "edge")
    right, below = (
        compute_color_distance(color, neighbor)
        for neighbor in (padded[:, :-1, 1:], padded[:, 1:, :-1])
    )
    assert_close(edges, 1 / (1 + (right**2 + below**2) / 400), 1e-6)


def test_convert_colors_bins_every_brightness_and_chroma_exactly(backend):
    def compute_chroma_bin(chroma):
        return 8 + floor(9 * Fraction(chroma) / (abs(Fraction(chroma)) + 32))

    ramps = [[1, 1, 1], [1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 0, 1], [1, 1, 0], [0, 1, 1]]
    image = np.uint8(np.array(ramps)[:, None] * np.arange(256)[:, None])[None]
    bins = np.unravel_index(convert_colors(backend, image)[1].ravel(), (16, 16, 16))
    colors = convert_to_opponent(image).reshape(-1, 4).tolist()
    expected = [
        [y // 16, compute_chroma_bin(co), compute_chroma_bin(cg)] for y, co, cg, _ in colors
    ]
    assert np.transpose(bins).tolist() == expected


def stretch_colors(backend, image):
    stretched = make_output(*image.shape, dtype=np.uint8)
    return run_operation(
        backend, "features.stretch_colors", color=convert_to_opponent(image), stretched=stretched
    )


@pytest.mark.parametrize("shape", SHAPES)
def test_stretch_colors_matches_integer_arithmetic(backend, shape):
    image = make_noise_image(*shape)
    eighths = image @ np.array([[2, 4, 2], [10, 0, -10], [-7, 14, -7]]).T
    assert_close(stretch_colors(backend, image), np.clip(eighths // 8 + (0, 128, 128), 0, 255))


def test_stretch_colors_maps_white_red_green_and_near_gray(backend):
    image = np.uint8([[[[255, 255, 255], [255, 0, 0], [0, 255, 0], [100, 100, 101]]]])
    expected = [[255, 128, 128], [63, 255, 0], [127, 128, 255], [100, 126, 127]]
    assert stretch_colors(backend, image)[0, 0].tolist() == expected


@pytest.mark.parametrize("shape", SHAPES)
def test_extract_features_matches_scipy_rounded_and_clipped(backend, shape):
    image = make_noise_image(*shape)
    image[:, 2:9, 3:9], image[:, 2:9, 9:15] = (255, 0, 0), (0, 0, 255)  # chroma exceeds uint8
    color = convert_to_opponent(image)
    for image, features in zip(color, extract_features(backend, color), strict=True):
        x, y = (ndimage.correlate1d(image[..., 0], [-1, 0, 1], a, mode="nearest") for a in (1, 0))
        planes = *np.moveaxis(image, 2, 0)[:3], x * x + y * y, x * x - y * y, 2 * x * y
        brightness, co, cg, energy, *edges = (compute_window_mean(plane, 5) for plane in planes)
        edges = [128 + 127 * edge / (energy + 16) for edge in edges]
        expected = [brightness, 128 + co, 128 + cg, 24 * energy**0.25, *edges]
        assert_close(features, np.clip(expected, 0, 255), 0.501)


def test_extract_features_gives_known_values_on_ramps(backend):
    color = np.zeros((4, 9, 9, 4), np.float32)
    color[..., 0] = [
        100 + (make_grid(9, 9) - 4) @ slope for slope in [(0, 0), (8, 0), (0, 8), (8, -8)]
    ]
    # A slope of 8 has the energy 256, and 127 * 256 / 272 is 119.5.
    assert extract_features(backend, color)[:, :, 4, 4].tolist() == [
        [100, 128, 128, 0, 128, 128],
        [100, 128, 128, 96, 248, 128],
        [100, 128, 128, 96, 8, 128],
        [100, 128, 128, 114, 128, 5],
    ]


@pytest.mark.parametrize("shape", [*SHAPES, (2, 67, 71)])
def test_count_features_accumulates_histograms(backend, shape):
    features = draw_integers(256, shape[0], 3, *shape[1:])
    foreground = draw_integers(3, *shape, dtype=np.float32) / 2
    initial = Updated(np.full((shape[0], 3, 2, 256), 7, np.int32))
    counts = run_operation(
        backend, "features.count_features", features=features, foreground=foreground, counts=initial
    )
    for slot, feature, is_background in np.ndindex(counts.shape[:3]):
        levels = features[slot, feature][(foreground[slot] < 1) == is_background]
        assert_close(
            counts[slot, feature, is_background], 7 + np.histogram(levels, np.arange(257))[0]
        )


@pytest.mark.parametrize("shape", SHAPES)
def test_add_feature_evidence_sums_one_table_entry_per_feature(backend, shape):
    features = draw_integers(256, shape[0], 5, *shape[1:])
    tables = draw_uniform(-4, 4, shape[0], 5, 256)
    initial = draw_uniform(-1, 1, *shape)
    total = run_operation(
        backend,
        "features.add_feature_evidence",
        features=features,
        tables=tables,
        evidence=Updated(initial),
    )
    entries = np.take_along_axis(tables[:, :, None], features, axis=3)
    assert_close(total, initial + entries.sum(axis=1), 1e-5)
