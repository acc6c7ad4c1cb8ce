"""For any size, mask and strides, the result is valid or an InputError, and the backends agree."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpuseg
from gpuseg import InputError, RegionSegmenter, RegionSettings, metrics
from support.strategies import images_with_masks, strided

pytestmark = pytest.mark.filterwarnings("error")

small_examples = images_with_masks(20)


@pytest.fixture
def run_on_both(cuda):
    """Return a function's results for arrays on the CPU, and for strided views on the GPU."""

    def to_reversed_view(array):
        return cuda.device.adopt(array[::-1])[::-1]

    def call(function, *arrays):
        before = [array.copy() for array in arrays]
        try:
            result = function(*arrays)
        except InputError:
            # Only for a mask that is empty.
            assert arrays[-1].dtype == bool and not arrays[-1].any()
            with pytest.raises(InputError):
                function(*map(to_reversed_view, arrays))
            return []
        assert all(map(np.array_equal, arrays, before))
        other = function(*map(to_reversed_view, arrays))
        if isinstance(result, tuple):
            return [result, tuple(map(cuda.device.to_host, other))]
        return [result, cuda.device.to_host(other)]

    return call


def assert_colors_of(colors, pixels):
    assert colors.dtype == np.float32 and colors.shape[1] == 3 and len(colors)
    assert (pixels.min(axis=0) <= colors).all() and (colors <= pixels.max(axis=0)).all()


def assert_nearest(image, labels, centers):
    distances = np.square(image[:, :, None] - centers.astype(float)).sum(axis=-1)
    assigned = np.take_along_axis(distances, labels[..., None].astype(int), axis=-1)[..., 0]
    assert labels.dtype == np.uint8 and (assigned <= distances.min(axis=-1) + 0.1).all()


@given(images_with_masks(), st.sampled_from([1, 3, 8, 32, 37]))
def test_color_histogram(run_on_both, example, bins):
    image, mask = example
    expected = np.zeros((bins,) * 3, np.int64)
    np.add.at(expected, tuple(image[mask].T.astype(int) * bins // 256), 1)
    on_cpu, on_gpu = run_on_both(lambda i, m: gpuseg.color_histogram(i, bins, m), image, mask)
    assert np.array_equal(on_cpu, expected) and np.array_equal(on_gpu, expected)


@given(images_with_masks())
def test_saliency_map(example):
    saliency = gpuseg.saliency_map(example[0])
    assert saliency.shape == example[1].shape and saliency.dtype == np.float32
    assert saliency.min() >= 0 and saliency.max() in (0, 1)


@given(images_with_masks())
def test_salient_colors(example):
    image, mask = example
    if mask.any():
        assert_colors_of(gpuseg.salient_colors(image, mask), image[mask])
    else:
        with pytest.raises(InputError, match="empty"):
            gpuseg.salient_colors(image, mask)


@pytest.mark.slow
@given(images_with_masks())
def test_the_backends_agree_on_saliency(run_on_both, example):
    image, mask = example
    np.testing.assert_allclose(*run_on_both(gpuseg.saliency_map, image), atol=0.01)
    for colors in run_on_both(gpuseg.salient_colors, image, mask):
        assert_colors_of(colors, image[mask])


@given(images_with_masks(), st.integers(1, 6))
def test_dominant_colors_and_image_seeds(run_on_both, example, division):
    image, mask = example
    for pixels, results in (
        (image[mask], run_on_both(gpuseg.dominant_colors, image, mask)),
        (image.reshape(-1, 3), run_on_both(lambda i: gpuseg.image_seeds(i, division), image)),
    ):
        for colors in results:
            assert_colors_of(colors, pixels)
            np.testing.assert_array_equal(colors, results[0])


@given(
    small_examples, st.lists(st.tuples(*[st.integers(-50, 300)] * 3), min_size=1), st.integers(0, 1)
)
def test_kmeans(run_on_both, example, seeds, iterations):
    # With integer seeds the first distances are exact, so both backends break ties equally.
    def cluster(image):
        clusters = gpuseg.kmeans(image, seeds, iterations)
        return clusters.labels, clusters.centers

    on_cpu, on_gpu = run_on_both(cluster, example[0])
    np.testing.assert_array_equal(on_cpu[1], on_gpu[1])
    for labels, centers in (on_cpu, on_gpu):
        assert_nearest(example[0], labels, centers)


@given(small_examples)
def test_connected_regions(run_on_both, example):
    labels = example[0][..., 0] // 100
    on_cpu, on_gpu = run_on_both(gpuseg.connected_regions, labels)
    np.testing.assert_array_equal(on_cpu, on_gpu)


@given(small_examples)
def test_connected_regions_agrees_with_scikit_image(example):
    measure = pytest.importorskip("skimage.measure")
    labels = example[0][..., 0] // 100
    expected = measure.label(labels, background=-1)
    np.testing.assert_array_equal(gpuseg.connected_regions(labels) + 1, expected)


@given(small_examples, st.sampled_from([0, 0.3, 1, 1e4]), st.sampled_from([0, 5, 24]))
def test_level_sets(run_on_both, example, smoothness, steps):
    image, mask = example
    force = image[..., 0] / 64 - 1.7
    for function, array in ((gpuseg.evolve_contour, force), (gpuseg.chan_vese, image)):
        results = run_on_both(lambda a, m, f=function: f(a, m, smoothness, steps), array, mask)
        for result in results:
            assert result.dtype == bool and result.shape == mask.shape
            assert np.count_nonzero(result != results[0]) <= 0.02 * mask.size
            assert steps or np.array_equal(result, mask)


@given(images_with_masks(8), st.sampled_from([(1, 3000), (3000, 1), (37, 41)]), st.data())
def test_level_sets_on_large_images_of_any_proportions(example, scale, data):
    image, mask = (data.draw(strided(a.repeat(scale[0], 0).repeat(scale[1], 1))) for a in example)
    if mask.any():
        force = image[..., 0] / 64 - 1.7
        np.testing.assert_array_equal(gpuseg.evolve_contour(force, mask, 0), force > 0)
        assert gpuseg.chan_vese(image, mask, max_iter=16).shape == mask.shape


@given(
    images_with_masks(),
    st.sampled_from(["km", "ookm", "sokm", "meanshift"]),
    st.sampled_from([None, 1, 9, 192]),
    st.booleans(),
)
def test_regions(example, method, seeds, uses_outline):
    image, mask = example
    distance = "outline" if uses_outline and method != "meanshift" else "rgb"
    settings = RegionSettings(method, seeds, distance, connected=True)
    if not mask.any():
        with pytest.raises(InputError, match="empty"):
            RegionSegmenter(image, mask, settings, "cpu")
        return
    result = RegionSegmenter(image, mask, settings, "cpu").step(image)
    assert result.labels.shape == result.regions.shape == mask.shape
    assert result.labels.max() < len(result.centers)
    assert_colors_of(result.centers, image.reshape(-1, 3))
    if method != "meanshift" and distance == "rgb":
        assert_nearest(image, result.labels, result.centers)


@given(images_with_masks(), st.sampled_from([np.uint8, np.int8, np.uint64, np.bool_]))
def test_metrics(cuda, example, dtype):
    image, mask = example
    labels, other = (image[..., 0] // 64 * 64).astype(dtype), image[..., 1] > 127
    for score in (metrics.jaccard, metrics.boundary_f):
        assert 0 <= score(mask, other) == pytest.approx(score(other, mask))
        assert score(mask, other) <= score(mask, mask) == 1
    if not mask.any():
        with pytest.raises(InputError, match="empty"):
            metrics.region_scores(image, labels, mask)
        return
    scores = metrics.region_scores(image, labels, mask)
    assert all(0 <= score < math.inf for score in scores) and scores.obc <= 1
    assert scores.clusters == len(np.unique(labels[mask])) <= scores.connected_regions
    assert 0 <= metrics.borsotti(image, labels, mask, literal=True) < math.inf
    assert scores == metrics.region_scores(*map(cuda.device.adopt, (image, labels, mask)))
