import itertools

import numpy as np
import pytest

import gpuseg
from gpuseg import Frame, InputError, RegionSegmenter, RegionSettings, segment_regions
from gpuseg.metrics import obc
from gpuseg.regions.distance import compute_outline_metric
from gpuseg.regions.explanation import explain_prompt
from support.images import make_natural_image, make_noise_image

BACKGROUND, BODY, SPOT = (60, 60, 60), (100, 80, 60), (20, 20, 120)


def make_scene(body=BODY):
    """Return an object in its background's octant, with a spot too small to be dominant."""
    image = np.full((72, 96, 3), BACKGROUND, np.uint8)
    mask = np.hypot(*np.ogrid[-36:36, -48:48]) < 26
    image[mask], image[30:35, 50:55] = body, SPOT
    return image, mask


def segment_frame(image, mask, method="sokm", device="cpu", **settings):
    return next(segment_regions([image], mask, method, device=device, **settings))


def test_object_seeds_separate_the_object_and_salient_seeds_its_spot():
    image, mask = make_scene()
    km, ookm, sokm = (segment_frame(image, mask, method) for method in ("km", "ookm", "sokm"))
    assert [obc(result.labels, mask) > 0.9 for result in (km, ookm, sokm)] == [True, False, False]
    assert ookm.object_colors.tolist() == [list(BODY)]
    np.testing.assert_array_equal(sokm.centers[sokm.labels], image)


@pytest.mark.parametrize("method", ["km", "ookm", "sokm"])
def test_step_equals_kmeans_from_object_colors_and_image_seeds(device, method):
    (prompt, mask), frame = make_scene(), make_natural_image(72, 96)
    find_colors = {"ookm": gpuseg.dominant_colors, "sokm": gpuseg.salient_colors}.get(method)
    seeds = [*(find_colors(prompt, mask) if find_colors else []), *gpuseg.image_seeds(frame)]
    expected = gpuseg.kmeans(frame, seeds)
    result, _ = segment_regions([frame, prompt], mask, method, frame=1, device=device)
    assert (result.labels == expected.labels).mean() > 0.995
    np.testing.assert_allclose(result.centers, expected.centers, atol=0.5)


@pytest.mark.parametrize("method", ["km", "meanshift"])
@pytest.mark.parametrize("count", [1, 5, 50])
def test_seeds_is_the_number_of_clusters(method, count):
    result = segment_frame(make_noise_image(40, 50), None, method, seeds=count)
    assert len(result.centers) == len(np.unique(result.labels)) == count


def test_counted_seeds_are_the_largest_cells_limited_by_the_color_count():
    image = np.repeat(np.uint8([[(0, 0, 0), (0, 0, 100), (250, 0, 0)]]), [5, 3, 2], axis=1)
    assert segment_frame(image, None, "km", seeds=2).centers.tolist() == [[0, 0, 37.5], [250, 0, 0]]
    assert segment_frame(image, None, "km", seeds=9).labels.tolist() == [
        [0] * 5 + [1] * 3 + [2] * 2
    ]


def test_mean_shift_removes_noise_and_keeps_the_edge():
    mask = np.tile(np.arange(64) < 24, (48, 1))
    image = (np.where(mask, 60, 160)[..., None] + make_noise_image(48, 64) // 16).astype(np.uint8)
    labels = segment_frame(image, None, "meanshift").labels
    # OpenCV's pyramid blends the colors within a few pixels of the edge.
    assert {*labels[:, :20].flat} == {0} and {*labels[:, 28:].flat} == {1}


def test_outline_metric_weights_the_color_change_across_the_outline(backend):
    image, mask = make_scene()
    to_device = backend.device.adopt
    metric = compute_outline_metric(backend, to_device(image), to_device(mask))
    direction = np.subtract(BODY, BACKGROUND) / np.linalg.norm(np.subtract(BODY, BACKGROUND))
    np.testing.assert_allclose(
        metric, (15 * np.outer(direction, direction) + np.eye(3)) / 16, atol=1e-6
    )
    np.testing.assert_array_equal(
        compute_outline_metric(backend, to_device(image), to_device(mask | True)), np.eye(3)
    )


def test_outline_distance_changes_the_cluster_of_an_intermediate_color(device):
    image = np.repeat(np.uint8([[(100, 0, 0), (160, 0, 0)]]), 40, axis=1)
    frame = np.repeat(np.uint8([[(100, 0, 0), (160, 60, 0), (145, 0, 0)]]), [40, 39, 1], axis=1)
    last_labels = []
    for distance in ("rgb", "outline"):
        settings = RegionSettings("km", distance=distance)
        result = RegionSegmenter(image, image[..., 0] > 128, settings, device).step(frame)
        last_labels.append(result.labels[0, -1] == result.labels[0, 0])
    assert last_labels == [True, False]


def test_update_follows_the_object_colors_from_the_prompt_frame():
    bodies = [(160 + 3 * n, 80, 60) for n in range(14)]
    frames, mask = [make_scene(body)[0] for body in bodies], make_scene()[1]
    fixed, updated = (
        [r.object_colors for r in segment_regions(frames, mask, frame=3, device="cpu", update=u)]
        for u in (False, True)
    )
    assert {colors[0, 0] for colors in fixed} == {169}
    assert [colors[0, 0] for colors in updated] == [169] * 8 + [184] * 5 + [199]
    assert {len(colors) for colors in updated} == {len(fixed[0])}


def test_results_of_yuv_views_are_on_the_frames_device(backend):
    planes = (
        make_natural_image(48, 36)[..., 0].T,
        *np.moveaxis(make_natural_image(18, 24, seed=1), -1, 0)[:2],
    )
    mask, name = np.tri(36, 48, dtype=bool), backend.device.name
    on_host = segment_frame(Frame(planes, "bt601"), mask, device=name, connected=True)
    device_frame = Frame(
        tuple(backend.device.adopt(plane[::-1])[::-1] for plane in planes), "bt601"
    )
    on_device = segment_frame(device_frame, backend.device.adopt(mask), device=name, connected=True)
    assert type(on_device.labels) is type(on_device.centers) is type(device_frame.planes[0])
    np.testing.assert_array_equal(backend.device.to_host(on_device.regions), on_host.regions)
    np.testing.assert_array_equal(on_host.regions, gpuseg.connected_regions(on_host.labels))
    assert on_host.regions.max() > on_host.labels.max()


def test_mean_shift_accepts_gpu_frames(cuda):
    image = make_natural_image(24, 32)
    result = segment_frame(cuda.device.adopt(image), None, "meanshift", device="auto")
    expected = segment_frame(image, None, "meanshift").labels
    np.testing.assert_array_equal(cuda.device.to_host(result.labels), expected)


def test_an_infinite_stream_is_read_lazily():
    image, mask = make_scene()
    results = segment_regions(itertools.repeat(image), mask, device="cpu")
    assert [result.index for result in itertools.islice(results, 3)] == [0, 1, 2]


def test_explain_prompt_shows_the_colors_and_hides_the_background(device):
    image, mask = make_scene()
    image[~mask] = (1, 255, 1)
    explanation = explain_prompt(image, mask, device)
    swatches = {*map(tuple, explanation[-150:, :100].reshape(-1, 3).tolist())}
    assert {BODY, SPOT} <= swatches
    assert not (explanation == (1, 255, 1)).all(axis=-1).any()


@pytest.mark.parametrize("shape", [(1, 1), (1, 700), (700, 2)])
@pytest.mark.parametrize("method", ["sokm", "meanshift"])
def test_tiny_and_thin_frames_work(shape, method):
    image, mask = make_noise_image(*shape), np.ones(shape, bool)
    assert segment_frame(image, mask, method, connected=True).regions.shape == shape
    assert explain_prompt(image, mask).ndim == 3


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"method": "slic"}, "unknown method 'slic'"),
        ({"distance": "lab"}, "unknown distance 'lab'"),
        ({"seeds": 0}, "seeds must be an integer from 1 to 192"),
        ({"method": "km", "update": True}, "no object colors"),
        ({"method": "meanshift", "distance": "outline"}, "not for meanshift"),
        ({"mask": None}, "sokm needs a mask"),
        ({"mask": None, "method": "km", "distance": "outline"}, "distance needs a mask"),
        ({"mask": np.zeros((72, 96), bool)}, "mask is empty"),
        ({"mask": np.ones((96, 72), bool), "method": "km"}, "swapped"),
        ({"frame": 2}, "frame 2 is past the end of the clip, whose last is 1"),
        ({"frame": -1}, "frame must be"),
        ({"frame": 1, "frames": iter([])}, "two passes"),
        ({"frames": []}, "no frames"),
        ({"frames": [np.zeros((72, 96), np.uint8)]}, "must have shape"),
    ],
)
def test_invalid_arguments_are_rejected_eagerly(changes, message):
    image, mask = make_scene()
    with pytest.raises(InputError, match=message):
        segment_regions(**{"frames": [image] * 2, "mask": mask, "device": "cpu", **changes})


def test_a_size_change_is_rejected_at_its_frame():
    image, mask = make_scene()
    results = segment_regions([image, image[1:]], mask, device="cpu")
    next(results)
    with pytest.raises(InputError, match="frame 1 has size 96x71"):
        next(results)
