import numpy as np
import pytest

from gpuseg.algorithms.clustering import kmeans
from gpuseg.errors import InputError
from support.images import make_natural_image, make_noise_image

# From these seeds the centers go to 0 and 460 / 3, and then to 5 and 225.
REDS = np.uint8([[[0, 0, 0], [10, 0, 0], [200, 0, 0], [250, 0, 0]]])
SEEDS = [[0, 0, 0], [10, 0, 0], [0, 255, 255]]


@pytest.mark.parametrize(
    ("settings", "reds"),
    [
        ({"max_iter": 0}, [0, 10]),
        ({"max_iter": 1}, [0, 460 / 3]),
        ({"tol": 144}, [0, 460 / 3]),
        ({"tol": 143}, [5, 225]),
        ({"max_iter": 10**9}, [5, 225]),
    ],
)
def test_kmeans_matches_a_four_point_worked_example(backend, settings, reds):
    clusters = kmeans(backend.device.adopt(REDS), SEEDS, **settings)
    labels, centers = map(backend.device.to_host, (clusters.labels, clusters.centers))
    np.testing.assert_allclose(centers[:2, 0], reds, rtol=1e-6)
    assert centers[2].tolist() == SEEDS[2]
    assert labels.tolist() == [[0, int(reds[1] == 10), 1, 1]]
    assert (labels.dtype, centers.dtype) == (np.uint8, np.float32)


@pytest.mark.parametrize("make_image", [make_natural_image, make_noise_image])
def test_strided_images_cluster_as_in_scikit_learn(backend, make_image):
    cluster = pytest.importorskip("sklearn.cluster")
    image, view = make_image(61, 150), np.s_[::-1, ::2]
    pixels = image[view].reshape(-1, 3).astype(float)
    seeds = pixels[::600] + np.random.default_rng(0).random((8, 3))
    oracle = cluster.KMeans(8, init=seeds, n_init=1, max_iter=20, tol=0).fit(pixels)
    clusters = kmeans(backend.device.adopt(image)[view], backend.device.adopt(seeds))
    assert (backend.device.to_host(clusters.labels).ravel() == oracle.labels_).mean() > 0.999
    centers = backend.device.to_host(clusters.centers)
    np.testing.assert_allclose(centers, oracle.cluster_centers_, atol=0.05)


def test_inputs_are_not_modified():
    image, seeds = make_noise_image(9, 9), np.float32(SEEDS)
    image.flags.writeable = seeds.flags.writeable = False
    kmeans(image, seeds)


def test_a_dlpack_tensor_is_read():
    class Tensor:
        __dlpack__, __dlpack_device__ = REDS.__dlpack__, REDS.__dlpack_device__

    assert kmeans(Tensor(), SEEDS).labels.tolist() == [[0, 0, 1, 1]]


def test_kmeans_does_not_synchronize_at_each_iteration(cuda, cuda_counts):
    image = cuda.device.adopt(make_noise_image(20, 20))
    cuda_counts.reset()
    kmeans(image, SEEDS, max_iter=20)
    assert cuda_counts.downloads == 0 and cuda_counts.launches <= 21


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"image": REDS / 255}, "must be uint8"),
        ({"seeds": [1, 2, 3]}, r"shape \(count, 3\)"),
        ({"seeds": [[1, 2, 3], [4]]}, "array of numbers"),
        ({"seeds": np.zeros((0, 3))}, "from 1 to 256 seeds"),
        ({"seeds": np.zeros((257, 3))}, "from 1 to 256 seeds"),
        ({"seeds": [[0, np.nan, 0]]}, "finite"),
        ({"max_iter": -1}, "max_iter"),
        ({"tol": np.nan}, "tol"),
    ],
)
def test_invalid_arguments_are_rejected(arguments, message):
    with pytest.raises(InputError, match=message):
        kmeans(**{"image": REDS, "seeds": SEEDS, **arguments})
