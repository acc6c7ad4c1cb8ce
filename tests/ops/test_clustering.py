import numpy as np
import pytest

from gpuseg.backend.cuda import operations
from gpuseg.backend.numpy import distinct_colors
from support.images import make_natural_image, make_noise_image


def make_integer_centers(batch, count):
    """Integer centers make every distance exact, so that ties have one correct result."""
    return make_noise_image(batch, count, seed=1).astype(np.float32)


def compute_expected_clusters(image, centers):
    labels = np.square(image[..., None, :] - centers[:, None, None]).sum(axis=-1).argmin(axis=-1)
    sums = np.zeros((*centers.shape[:2], 4), np.int64)
    for slot in range(len(image)):
        np.add.at(sums[slot], labels[slot], np.insert(image[slot], 3, 1, axis=-1))
    return labels, sums


def compute_means(sums, centers):
    return np.float32(np.where(sums[..., 3:], sums[..., :3] / sums[..., 3:].clip(1), centers))


def run_iteration(backend, pixels, centers, moving=1):
    to_device, to_host = backend.device.adopt, backend.device.to_host
    sums = to_device(np.zeros((*centers.shape[:2], 4), np.int64))
    updated = to_device(centers.copy())
    pixels.iterate(updated, sums, to_device(np.int32([moving])), 0.0)
    assert not to_host(sums).any()
    return to_host(updated)


def assign_clusters(backend, image, centers, active=None):
    """Return labels (initialized to 255) and the increments to sums (initialized to 7)."""
    to_device, to_host = backend.device.adopt, backend.device.to_host
    labels = to_device(np.full(image.shape[:3], 255, np.uint8))
    sums = to_device(np.full((*centers.shape[:2], 4), 7, np.int64))
    active = None if active is None else to_device(np.int32(active))
    backend.clustering.assign_clusters(
        image=to_device(image), centers=to_device(centers), labels=labels, sums=sums, active=active
    )
    return to_host(labels), to_host(sums) - 7


@pytest.mark.parametrize(
    ("shape", "count"),
    [((1, 1, 1), 1), ((3, 7, 5), 3), ((2, 37, 61), 33), ((1, 23, 50), 256), ((2, 128, 128), 16)],
)
def test_assign_clusters_matches_the_definition(backend, shape, count):
    image, centers = make_noise_image(*shape), make_integer_centers(shape[0], count)
    labels, sums = assign_clusters(backend, image, centers)
    expected_labels, expected_sums = compute_expected_clusters(image, centers)
    np.testing.assert_array_equal(labels, expected_labels)
    np.testing.assert_array_equal(sums, expected_sums)


def test_assign_clusters_strides_over_an_image_larger_than_the_grid(backend, monkeypatch):
    monkeypatch.setattr(operations, "_RESIDENT_BLOCKS", 2)
    image, centers = make_noise_image(1, 199, 171), make_integer_centers(1, 5)
    np.testing.assert_array_equal(
        assign_clusters(backend, image, centers)[1], compute_expected_clusters(image, centers)[1]
    )


def test_assign_clusters_breaks_ties_by_index_and_ignores_a_distant_center(backend):
    image = np.uint8([[[[5, 0, 0], [10, 0, 0], [255, 255, 255]]]])
    centers = np.float32([[[1e4] * 3, [0, 0, 0], [10, 0, 0], [10, 0, 0]]])
    assert assign_clusters(backend, image, centers)[0].tolist() == [[[1, 2, 2]]]


def test_assign_clusters_skips_inactive_slots(backend):
    image, centers = make_noise_image(2, 9, 9), make_integer_centers(2, 4)
    labels, sums = assign_clusters(backend, image, centers, active=[0, 1])
    assert (labels[0] == 255).all() and not sums[0].any()
    np.testing.assert_array_equal(sums[1], compute_expected_clusters(image, centers)[1][1])


@pytest.mark.parametrize("count", [2, 100, 256])
def test_update_centers_computes_means_and_flags_movement_above_tolerance(backend, count):
    to_device, to_host = backend.device.adopt, backend.device.to_host
    sums = np.zeros((3, count, 4), np.int64)
    sums[0, -1] = (30, 27, 27, 3)  # moves by 1
    sums[1, -1] = np.array([12, 13, 9, 1]) * 10**9  # moves by 5
    sums, centers = to_device(sums), to_device(np.full((3, count, 3), 9, np.float32))
    moved = to_device(np.int32([1, 0, 1]))
    backend.clustering.update_centers(sums=sums, centers=centers, moved=moved, tolerance=4.9)
    expected = np.full((3, count, 3), 9)
    expected[:2, -1] = (10, 9, 9), (12, 13, 9)
    np.testing.assert_array_equal(to_host(centers), expected)
    assert to_host(moved).tolist() == [0, 1, 0]
    assert not to_host(sums).any()


def test_gather_pixels_matches_the_definition_as_centers_change(backend):
    to_device, to_host = backend.device.adopt, backend.device.to_host
    image = make_natural_image(45, 67)[None] // 8 * 8
    pixels = backend.clustering.gather_pixels(image=to_device(image))
    for shift, count in [(0, 6), (9, 6), (-30, 6), (0, 3)]:
        centers = make_integer_centers(1, count) // 2 + 64 + shift
        labels = to_device(np.zeros((1, 45, 67), np.uint8))
        pixels.label(to_device(centers), labels)
        expected_labels, expected_sums = compute_expected_clusters(image, centers)
        np.testing.assert_array_equal(
            run_iteration(backend, pixels, centers), compute_means(expected_sums, centers)
        )
        np.testing.assert_array_equal(run_iteration(backend, pixels, centers, moving=0), centers)
        np.testing.assert_array_equal(to_host(labels), expected_labels)


def test_assign_clusters_and_update_centers_run_in_a_captured_graph(backend):
    to_device, to_host, ops = backend.device.adopt, backend.device.to_host, backend.clustering
    image = to_device(np.uint8([[[[0] * 3, [10] * 3, [200] * 3, [250] * 3]]]))
    centers = to_device(np.float32([[[0] * 3, [10] * 3]]))
    labels = to_device(np.zeros((1, 1, 4), np.uint8))
    sums = to_device(np.zeros((1, 2, 4), np.int64))

    def run_step():
        ops.assign_clusters(image=image, centers=centers, labels=labels, sums=sums)
        ops.update_centers(sums=sums, centers=centers)

    launch_graph = backend.device.capture_graph(run_step)
    launch_graph()
    launch_graph()
    assert to_host(centers)[0, :, 0].tolist() == [5, 225]


def test_assign_clusters_and_gather_pixels_apply_the_metric(backend):
    to_device, to_host, ops = backend.device.adopt, backend.device.to_host, backend.clustering
    image, centers = make_noise_image(2, 9, 11) // 4, make_integer_centers(2, 5) // 4
    metric = np.float32([[[2, 1, 0], [1, 3, -1], [0, -1, 1]], np.diag([9, 1, 4])])
    differences = image[..., None, :] - centers[:, None, None]
    expected = np.einsum("byxki,bij,byxkj->byxk", differences, metric, differences).argmin(axis=-1)
    labels = to_device(np.zeros((2, 9, 11), np.uint8))
    sums = to_device(np.zeros((2, 5, 4), np.int64))
    ops.assign_clusters(
        image=to_device(image),
        centers=to_device(centers),
        labels=labels,
        sums=sums,
        active=None,
        metric=to_device(metric),
    )
    np.testing.assert_array_equal(to_host(labels), expected)

    pixels = ops.gather_pixels(image=to_device(image[1:]), metric=to_device(metric[1:]))
    slot_labels = to_device(np.zeros((1, 9, 11), np.uint8))
    pixels.label(to_device(centers[1:]), slot_labels)
    np.testing.assert_array_equal(to_host(slot_labels), expected[1:])
    updated = run_iteration(backend, pixels, centers[1:])
    np.testing.assert_array_equal(updated, compute_means(to_host(sums), centers)[1:])


@pytest.mark.parametrize("bins", [2, 32])
def test_gather_pixels_sums_colors_by_bin(backend, bins):
    image = make_noise_image(1, 20, 31) // 48 * 48
    sums = backend.device.adopt(np.zeros((1, bins, bins, bins, 4), np.int64))
    backend.clustering.gather_pixels(image=backend.device.adopt(image)).sum_colors(sums)
    expected, colors = np.zeros((bins, bins, bins, 4), np.int64), image.reshape(-1, 3).astype(int)
    np.add.at(expected, tuple(colors.T * bins // 256), np.insert(colors, 3, 1, axis=1))
    np.testing.assert_array_equal(backend.device.to_host(sums)[0], expected)


@pytest.mark.parametrize("make_image", [make_natural_image, make_noise_image])
def test_gather_pixels_gives_exact_results_when_pruning_centers(cpu, make_image, monkeypatch):
    monkeypatch.setattr(distinct_colors, "CHUNK", 50)
    image, labels = make_image(90, 110)[None], np.empty((1, 90, 110), np.uint8)
    pixels = cpu.clustering.gather_pixels(image=image)
    for shift in (0, 3, 40):
        # Duplicate centers tie at every pixel, and the last center is outside the RGB cube.
        centers = np.float32([[*image[0, ::9, 7], *image[0, :20:9, 7], (1e6, 0, 0)]]) + shift
        pixels.label(centers, labels)
        expected_labels, expected_sums = compute_expected_clusters(image, centers)
        np.testing.assert_array_equal(labels, expected_labels)
        np.testing.assert_array_equal(
            run_iteration(cpu, pixels, centers), compute_means(expected_sums, centers)
        )
