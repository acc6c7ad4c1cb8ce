import numpy as np
import pytest
from scipy import stats
from sklearn.mixture import GaussianMixture

from gpuseg.algorithms.mixtures import fit_mixtures

LEVELS = np.arange(256)
# Weights, means and deviations.
KNOWN = [
    ([1], [90], [12]),
    ([0.3, 0.7], [60, 170], [8, 15]),
    ([0.5, 0.5], [110, 145], [10, 10]),
    ([0.9, 0.1], [70, 220], [20, 3]),
    ([0.2, 0.5, 0.3], [30, 120, 210], [5, 14, 9]),
    ([0.25] * 4, [30, 90, 150, 220], [6] * 4),
]


def draw_samples(weights, means, deviations, count=3000):
    rng = np.random.default_rng(0)
    components = rng.choice(len(weights), count, p=weights)
    values = rng.normal(np.take(means, components), np.take(deviations, components))
    return np.rint(values).clip(0, 255).astype(int)


def make_histogram(values):
    return np.bincount(values, minlength=256).astype(float)


def get_components(mixtures, row=0):
    """Weights, means and deviations of a row's components, from left to right."""
    order = [k for k in np.argsort(mixtures.means[row]) if mixtures.weights[row, k]]
    fields = mixtures.weights, mixtures.means, np.sqrt(mixtures.variances)
    return [field[row, order] for field in fields]


def test_known_mixtures_and_their_orders_are_recovered_in_one_batch():
    mixtures = fit_mixtures(np.array([make_histogram(draw_samples(*known)) for known in KNOWN]))
    for row, known in enumerate(KNOWN):
        for actual, expected, tolerance in zip(
            get_components(mixtures, row), known, (0.04, 1.5, 1), strict=True
        ):
            assert actual.tolist() == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize("known", KNOWN)
def test_likelihood_matches_scikit_learn_given_the_order(known):
    values = draw_samples(*known)
    column = np.float64(values[:, None])  # scikit-learn scores integers wrongly.
    peer = GaussianMixture(len(known[0]), random_state=0).fit(column)
    density = fit_mixtures(make_histogram(values)[None]).compute_density(256)[0]
    assert np.log(density[values]).mean() == pytest.approx(peer.score(column), abs=0.005)


def test_more_samples_select_more_components_up_to_the_limit():
    probabilities = stats.norm.pdf(LEVELS, [[110], [140]], 10).mean(axis=0)
    histograms = np.outer([20, 5000], probabilities)
    assert np.count_nonzero(fit_mixtures(histograms).weights, axis=1).tolist() == [1, 2]
    single = get_components(fit_mixtures(histograms, max_components=1), 1)
    np.testing.assert_allclose(np.ravel(single), [1, 125, np.hypot(10, 15)])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("level", [0, 100, 255])
@pytest.mark.parametrize("count", [1 / 16, 1, 3, 1e8])
def test_one_bin_gets_one_component_as_wide_as_the_bin(level, count):
    actual = get_components(fit_mixtures(count * make_histogram([level])[None]))
    np.testing.assert_allclose(np.ravel(actual), [1, level, 12**-0.5], atol=0.02)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("counts", "mean", "deviation"),
    [(np.zeros(256), 127.5, 73.9), (make_histogram([40, 200]) / 16, 120, 80)],
    ids=["empty", "less than a sample"],
)
def test_almost_no_data_gets_one_broad_component(counts, mean, deviation):
    actual = get_components(fit_mixtures(counts[None]))
    np.testing.assert_allclose(np.ravel(actual), [1, mean, deviation], atol=0.1)
