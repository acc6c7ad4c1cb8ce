"""With --gpu: a level-set step, and the stages' peers among CuPy, PyTorch and cuCIM."""

from functools import partial

import numpy as np
import pytest

from bench import gpu_peers
from bench.frame_source import SIZES
from bench.gpu_cases import CASES, RULE, STEP, level_set_problem
from bench.scale import IS_REHEARSAL
from bench.test_levelset import CHAN_VESE, PEER_SIZES, make_noisy_disc
from bench.test_metrics import compute_cluster_labels
from bench.test_stages import GPU_SPEEDUP
from bench.timing import Target, select_1080p_target
from gpuseg import connected_regions
from gpuseg.metrics import jaccard

parametrize_sizes = pytest.mark.parametrize("sample", SIZES, indirect=True)


@pytest.fixture(params=["CuPy", "PyTorch"])
def library(request):
    if request.param == "PyTorch":
        if not pytest.importorskip("torch").cuda.is_available():
            pytest.skip("this PyTorch cannot use the GPU")
        return request.param, gpu_peers.Torch()
    # The stand-in for CuPy has too few functions for the peers.
    modules = ("numpy", "scipy.ndimage") if IS_REHEARSAL else ()
    return request.param, gpu_peers.Cupy(*modules)


@parametrize_sizes
def test_level_set_step(measure, cuda, sample):
    *arrays, check = level_set_problem(sample)
    phi, force = (cuda.device.adopt(array[None]) for array in arrays)
    evolved = cuda.xp.empty_like(phi)
    call = partial(
        cuda.levelset.evolve_level_set, phi=phi, force=force, edges=None, rule=RULE, evolved=evolved
    )
    target = select_1080p_target(sample.case, Target(GPU_SPEEDUP, 10e-6))
    options = {"target": target, "items": RULE.steps, "gpu": cuda.device}
    measure(STEP, sample.case, call, lambda _: check(cuda.device.to_host(evolved)[0]), **options)


@parametrize_sizes
@pytest.mark.parametrize("work", CASES, ids=["color_histogram", "saliency_map", "kmeans", "step"])
def test_built_ins(measure, cuda, sample, library, work):
    # Both libraries queue work on the default stream, where the events are recorded.
    name, library = library
    call, check = CASES[work](library, sample)
    try:
        call()
    except ImportError as error:
        pytest.skip(f"needs one of CUDA's own libraries: {error}")
    options = {"peer": name, "items": RULE.steps if work == STEP else 1, "gpu": cuda.device}
    measure(work, sample.case, call, lambda result: check(library.to_host(result)), **options)


@pytest.mark.parametrize("size", PEER_SIZES)
def test_cucim_chan_vese(measure, cuda, size):
    case, grey, _, truth = make_noisy_disc(size)
    peer = pytest.importorskip("cucim.skimage.segmentation").chan_vese

    def check(result):
        mask = cuda.device.to_host(result)
        return max(jaccard(mask, truth), jaccard(~mask, truth)) > 0.9

    call = partial(peer, cuda.device.adopt(grey))
    measure(CHAN_VESE, case, call, check, peer="cuCIM", gpu=cuda.device)


@parametrize_sizes
def test_cucim_connected_regions(measure, cuda, sample):
    labels = compute_cluster_labels(sample.image)
    peer = pytest.importorskip("cucim.skimage.measure").label

    def check(result):
        return len(np.unique(cuda.device.to_host(result))) == connected_regions(labels).max() + 1

    call = partial(peer, cuda.device.adopt(labels + 1))  # It takes 0 for the background.
    measure("`connected_regions`", sample.case, call, check, peer="cuCIM", gpu=cuda.device)
