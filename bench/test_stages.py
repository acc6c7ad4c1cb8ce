"""The whole-frame stages against their CPU peers. The GPU peers are in test_gpu_peers.py."""

from functools import partial

import cv2
import numpy as np
import pytest
from PIL import Image

import gpuseg
from bench.timing import Target, select_1080p_target

HISTOGRAM, SALIENCY = "`color_histogram`", "`saliency_map`"
KMEANS = "`kmeans`, 16 seeds, 20 iterations"
SEED_COUNT, ITERATIONS = 16, 20
# Speed-ups on the CPU, and seconds on a GPU.
TARGETS = {HISTOGRAM: (1.5, 15e-6), SALIENCY: (1 / 4, 150e-6), KMEANS: (20, 400e-6)}
GPU_SPEEDUP = 2


def get_target(work, case, backend):
    speedup, seconds = TARGETS[work]
    if backend.device.name != "cpu":
        return select_1080p_target(case, Target(GPU_SPEEDUP, seconds))
    if work == KMEANS and case.endswith("noise"):
        return Target(1)
    return select_1080p_target(case, Target(speedup))


def compute_opencv_histogram(image):
    return cv2.calcHist([image], [0, 1, 2], None, [32] * 3, [0, 256] * 3)


def sample_seeds(image):
    """Return jittered pixel colors, since libraries differ on ties and on empty clusters."""
    rng = np.random.default_rng(0)
    colors = np.unique(rng.choice(image.reshape(-1, 3), 4 * SEED_COUNT), axis=0)
    seeds = np.resize(rng.permutation(colors), (SEED_COUNT, 3))
    return (seeds + rng.uniform(-0.2, 0.2, seeds.shape)).astype(np.float32)


def matches_gpuseg_labels(image, labels):
    """The peers' float32 sums change up to 2% of the labels at 4K. A flat image is ambiguous."""
    expected = gpuseg.kmeans(image, sample_seeds(image), ITERATIONS).labels.ravel()
    return np.mean(labels.ravel() == expected) > 0.95 or not np.ptp(expected)


def are_near_pixels(colors, pixels):
    """Each color is the mean of a bin 8 levels wide, so some pixel is within 8 levels of it."""
    return len(colors) and all(np.abs(pixels - color).max(axis=1).min() < 8 for color in colors)


def test_color_histogram(time_on_backend, backend, sample):
    case, image, _ = sample
    check = partial(np.array_equal, compute_opencv_histogram(image))
    target = get_target(HISTOGRAM, case, backend)
    time_on_backend(HISTOGRAM, case, gpuseg.color_histogram, [image], check, target=target)


@pytest.mark.parametrize("work", [HISTOGRAM, SALIENCY], ids=["color_histogram", "saliency_map"])
def test_calc_hist(measure, sample, work):
    """No peer implements Itti's model, so saliency is compared with one pass over the pixels."""
    case, image, mask = sample
    call = partial(compute_opencv_histogram, image)
    measure(work, case, call, lambda counts: counts.sum() == mask.size, peer="`cv2.calcHist`")


def test_saliency_map(time_on_backend, backend, sample):
    case, image, mask = sample

    def check(saliency):
        expected_max = not case.endswith("flat")
        return (
            saliency.shape == mask.shape and saliency.min() >= 0 and saliency.max() == expected_max
        )

    target = get_target(SALIENCY, case, backend)
    time_on_backend(SALIENCY, case, gpuseg.saliency_map, [image], check, target=target)


def test_kmeans(time_on_backend, backend, sample):
    case, image, _ = sample

    def check(clusters):
        distances = np.square(image[::9, ::9, None] - clusters.centers).sum(axis=-1)
        is_nearest = clusters.labels[::9, ::9] == distances.argmin(axis=-1)
        return is_nearest.mean() > 0.999 and matches_gpuseg_labels(image, clusters.labels)

    cluster = partial(gpuseg.kmeans, seeds=sample_seeds(image), max_iter=ITERATIONS)
    time_on_backend(KMEANS, case, cluster, [image], check, target=get_target(KMEANS, case, backend))


def prepare_scikit_learn(image, pixels, seeds):
    cluster = pytest.importorskip("sklearn.cluster")
    peer = cluster.KMeans(SEED_COUNT, init=seeds, n_init=1, max_iter=ITERATIONS, tol=0)
    return lambda: peer.fit(pixels).labels_


def prepare_opencv(image, pixels, seeds):
    # OpenCV starts from labels, whose computation is not timed.
    labels = gpuseg.kmeans(image, seeds, max_iter=0).labels.reshape(-1, 1)
    # Its last iteration only updates the centers.
    options = (cv2.TERM_CRITERIA_MAX_ITER, ITERATIONS + 1, 0), 1, cv2.KMEANS_USE_INITIAL_LABELS
    return lambda: cv2.kmeans(pixels, SEED_COUNT, labels.astype(np.int32), *options)[1]


def prepare_faiss(image, pixels, seeds):
    faiss = pytest.importorskip("faiss")

    def cluster():
        peer = faiss.Kmeans(3, SEED_COUNT, niter=ITERATIONS, max_points_per_centroid=len(pixels))
        peer.train(pixels, init_centroids=seeds)
        return peer.assign(pixels)[1]

    return cluster


KMEANS_PEERS = {
    "scikit-learn": prepare_scikit_learn,
    "OpenCV": prepare_opencv,
    "faiss": prepare_faiss,
}


@pytest.mark.filterwarnings("ignore:Number of distinct clusters")
@pytest.mark.parametrize("peer", KMEANS_PEERS)
def test_kmeans_peer(measure, sample, peer):
    case, image, _ = sample
    call = KMEANS_PEERS[peer](image, image.reshape(-1, 3).astype(np.float32), sample_seeds(image))
    rounds = 1 if case.startswith("4K") or case.endswith("noise") else 2
    measure(KMEANS, case, call, partial(matches_gpuseg_labels, image), peer=peer, rounds=rounds)


@pytest.mark.parametrize("name", ["dominant_colors", "salient_colors"])
def test_object_colors(time_on_backend, sample, name):
    case, image, mask = sample
    check = partial(are_near_pixels, pixels=image[mask])
    time_on_backend(f"`{name}`", case, getattr(gpuseg, name), [image, mask], check)


@pytest.mark.parametrize("name", ["dominant_colors", "salient_colors"])
def test_object_colors_peer(measure, sample, name):
    """The closest common equivalent, which computes a palette without saliency."""
    case, image, mask = sample

    def quantize():
        return Image.fromarray(image[mask][None]).quantize(SEED_COUNT, Image.Quantize.FASTOCTREE)

    measure(f"`{name}`", case, quantize, Image.Image.getcolors, peer="Pillow's octree")


def test_image_seeds(time_on_backend, sample):
    case, image, _ = sample
    low, high = image.min(), image.max()

    def check(seeds):
        return 1 <= len(seeds) <= 8 and low <= seeds.min() and seeds.max() <= high

    time_on_backend("`image_seeds`", case, gpuseg.image_seeds, [image], check)


def test_image_seeds_peer(measure, sample):
    case, image, _ = sample
    select_seeds = pytest.importorskip("sklearn.cluster").kmeans_plusplus
    call = partial(select_seeds, image.reshape(-1, 3).astype(np.float32), 3, random_state=0)
    peer = "scikit-learn's k-means++"
    measure("`image_seeds`", case, call, lambda result: len(result[0]) == 3, peer=peer, rounds=1)
