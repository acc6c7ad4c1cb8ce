"""What each whole-frame stage may ask of a GPU at 1080p."""

import numpy as np

from bench.report import SPEED_PAGE
from bench.stage_budget import STEPS, count_stages, make_table
from bench.test_stages import HISTOGRAM, KMEANS, SALIENCY
from gpuseg import chan_vese

# Launches, fills, waits and bytes. The one wait is for the seeds to be uploaded.
LIMITS = {
    HISTOGRAM: (1, 1, 0, 7e6),
    SALIENCY: (14, 4, 0, 66e6),
    KMEANS: (21, 3, 1, 135e6),
    STEPS: (1, 0, 0, 25e6),
}


def test_the_stages_keep_to_their_budgets_and_the_docs_give_them(cuda, emulated_gpu):
    budgets = count_stages(cuda)
    for stage, limits in LIMITS.items():
        assert np.less_equal(budgets[stage], limits).all(), (stage, budgets[stage])
    assert make_table(budgets) in SPEED_PAGE.read_text(encoding="utf-8")


def test_a_contour_takes_many_steps_for_each_wait(cuda, cuda_counts):
    # Noise that never settles, so that every step is taken.
    image = np.random.default_rng(0).integers(0, 256, (24, 24), np.uint8)
    arrays = cuda.device.adopt(image), cuda.device.adopt(np.tri(24, dtype=bool))
    waits = []
    for steps in (16, 64):
        cuda_counts.reset()
        chan_vese(*arrays, max_iter=steps)
        waits.append(cuda_counts.synchronizations)
    assert 0 < waits[1] - waits[0] <= (64 - 16) / 8
