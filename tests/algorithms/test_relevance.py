import numpy as np
import pytest
from scipy import stats

from gpuseg.algorithms.relevance import learn_features

pytestmark = pytest.mark.filterwarnings("error")

LEVELS = np.arange(256)


def make_gaussian_counts(*features):
    """Return exact counts of 2,000 samples, from each class's (mean, standard deviation)."""
    means, deviations = np.moveaxis(np.array(features, float), 2, 0)[..., None]
    return 2000 * stats.norm.pdf(LEVELS, means, deviations)


def compute_divergence(foreground, background):
    (a, s), (b, t) = foreground, background
    return (s**2 + (a - b) ** 2) / (2 * t**2) + (t**2 + (a - b) ** 2) / (2 * s**2) - 1


def test_relevance_is_proportional_to_the_symmetric_divergence():
    features = [[(120, 20), (120 + gap, 20)] for gap in (5, 10, 20)] + [[(128, 20), (128, 25)]]
    divergences = np.array([compute_divergence(*feature) for feature in features])
    relevance = learn_features(make_gaussian_counts(*features)).relevance
    # The uniform fraction of each class flattens the tails, where unequal deviations differ most.
    np.testing.assert_allclose(relevance[:3], divergences[:3] / divergences.sum(), rtol=0.05)
    assert relevance[3] == pytest.approx(divergences[3] / divergences.sum(), rel=0.15)


def test_log_ratios_match_the_gaussians_are_bounded_and_are_zero_on_unobserved_levels():
    model = learn_features(make_gaussian_counts([(110, 10), (100, 10)], [(60, 4), (180, 4)]))
    near, far = model.log_ratios
    np.testing.assert_allclose(near[95:116], (LEVELS[95:116] - 105) / 10, atol=0.01)
    np.testing.assert_allclose(far[[60, 120, 180, 255]], [4, 0, -4, 0], atol=1e-6)
    np.testing.assert_allclose(model.tables[1, 60], 4 * model.relevance[1])


def test_noise_is_irrelevant_and_a_feature_with_equal_means_is_relevant():
    rng = np.random.default_rng(0)
    bimodal = rng.normal(128, 8, 500) + rng.choice([-30, 30], 500)
    features = [
        (bimodal, rng.normal(128, 8, 4000)),
        (rng.normal(90, 25, 500), rng.normal(90, 25, 4000)),
        (rng.uniform(0, 256, 500), rng.uniform(0, 256, 4000)),
        (np.full(500, 7), np.full(4000, 7)),
    ]
    counts = [
        [np.histogram(samples, np.arange(257))[0] for samples in classes] for classes in features
    ]
    assert learn_features(np.array(counts, float)).relevance[0] > 0.98


@pytest.mark.parametrize("scale", [0, 1])
def test_uninformative_features_are_equally_relevant(scale):
    model = learn_features(scale * make_gaussian_counts([(90, 9), (90, 9)], [(30, 2), (30, 2)]))
    np.testing.assert_allclose(model.relevance, 0.5)
    np.testing.assert_allclose(model.tables, 0, atol=1e-9)


def test_without_background_samples_foreground_levels_are_positive():
    counts = make_gaussian_counts([(90, 9), (0, 1)]) * [[1], [0]]
    (table,) = learn_features(counts).tables
    assert table[90] > 1 and table[200] < -1
