"""The metrics, and the connected-component labeling that some of them use."""

from functools import partial

import numpy as np
import pytest

from bench.frame_source import SIZES
from bench.test_stages import sample_seeds
from gpuseg import connected_regions, kmeans, metrics

MASK_SCORES = "`metrics.jaccard` and `boundary_f`"
# The offset of the predicted mask from the ground truth, in pixels.
SHIFT = 5

parametrize_sizes = pytest.mark.parametrize("sample", SIZES, indirect=True)


def compute_cluster_labels(image):
    return kmeans(image, sample_seeds(image), max_iter=2).labels


def compute_mask_scores(predicted, truth):
    return metrics.jaccard(predicted, truth), metrics.boundary_f(predicted, truth)


@parametrize_sizes
def test_mask_scores(measure, sample):
    case, _, truth = sample
    shifted = np.roll(truth, SHIFT, axis=1)
    iou = (shifted & truth).sum() / (shifted | truth).sum()
    call = partial(compute_mask_scores, shifted, truth)
    measure(MASK_SCORES, case, call, lambda scores: scores[0] == iou and 0 < scores[1] <= 1)


@parametrize_sizes
def test_mask_scores_peer(measure, sample):
    evaluation = pytest.importorskip("vos_benchmark.evaluator")
    case, _, truth = sample
    masks = np.roll(truth, SHIFT, axis=1).view(np.uint8), truth.view(np.uint8)

    def evaluate():
        evaluator = evaluation.Evaluator()
        evaluator.feed_frame(*masks)
        return evaluator.object_iou[1][0], evaluator.boundary_f[1][0]

    measure(
        MASK_SCORES,
        case,
        evaluate,
        partial(np.allclose, compute_mask_scores(*masks)),
        peer="vos-benchmark",
    )


@parametrize_sizes
def test_region_scores(measure, sample):
    case, image, mask = sample
    labels = compute_cluster_labels(image)

    def check(scores):
        is_counted = scores.clusters == len(np.unique(labels[mask])) <= scores.connected_regions
        return is_counted and 0 <= scores.obc <= 1 and scores.borsotti > 0

    call = partial(metrics.region_scores, image, labels, mask)
    measure("`metrics.obc`, `borsotti` and `region_count`", case, call, check)


def test_connected_regions(time_on_backend, sample):
    labels = compute_cluster_labels(sample.image)

    def check(regions):
        is_edge = np.diff(labels.astype(int)) != 0
        return regions[0, 0] == 0 and np.array_equal(np.diff(regions) != 0, is_edge)

    time_on_backend("`connected_regions`", sample.case, connected_regions, [labels], check)


def test_connected_regions_peer(measure, sample):
    labels = compute_cluster_labels(sample.image)
    call = partial(pytest.importorskip("skimage.measure").label, labels, background=-1)
    check = partial(np.array_equal, connected_regions(labels) + 1)
    measure("`connected_regions`", sample.case, call, check, peer="scikit-image")
