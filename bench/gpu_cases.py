"""Each peer of gpu_peers.py as a call on an image, with a check against gpuseg on the CPU."""

from functools import partial

import numpy as np

import gpuseg
from bench import gpu_peers
from bench.test_stages import (
    HISTOGRAM,
    ITERATIONS,
    KMEANS,
    SALIENCY,
    matches_gpuseg_labels,
    sample_seeds,
)
from gpuseg.backend import select_backend
from gpuseg.backend.protocol.levelset import MAX_STEPS, EvolutionRule

STEP = "a whole-frame level-set step"
RULE = EvolutionRule(
    steps=MAX_STEPS, mu=0.5, time_step=2.0, delta_width=2.0, flatness=0.5, limit=1.0
)


def level_set_problem(sample):
    """phi, a force, and a check of what RULE makes of them."""
    phi, force = sample.mask * np.float32(2) - 1, sample.image[..., 0] / np.float32(128) - 1
    expected = np.empty_like(phi)
    select_backend("cpu").levelset.evolve_level_set(
        phi=phi[None], force=force[None], edges=None, rule=RULE, evolved=expected[None]
    )
    return phi, force, partial(np.allclose, expected, atol=1e-3)


def _histogram(library, sample):
    call = partial(gpu_peers.compute_color_histogram, library, library.to_device(sample.image))
    return call, partial(np.array_equal, gpuseg.color_histogram(sample.image))


def _saliency(library, sample):
    arrays = library.to_device(sample.image), gpu_peers.make_saliency_taps(library)
    ours = gpuseg.saliency_map(sample.image).ravel()

    def check(theirs):
        return np.corrcoef(ours, theirs.ravel())[0, 1] > 0.7

    return partial(gpu_peers.compute_saliency_map, library, *arrays), check


def _kmeans(library, sample):
    arrays = library.to_device(sample.image), library.to_device(sample_seeds(sample.image))
    call = partial(gpu_peers.run_kmeans, library, *arrays, ITERATIONS)
    return call, partial(matches_gpuseg_labels, sample.image)


def _steps(library, sample):
    *arrays, check = level_set_problem(sample)
    return partial(
        gpu_peers.run_level_set_steps, library, *map(library.to_device, arrays), RULE
    ), check


CASES = {HISTOGRAM: _histogram, SALIENCY: _saliency, KMEANS: _kmeans, STEP: _steps}
