"""Ordinary data on which a model could be silently wrong, at the default settings."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import capture_training_data, make_fast_classifier, make_fast_regressor
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import logit
from sklearn.datasets import make_classification

from skgwo import GWORBFClassifier, GWORBFRegressor
from skgwo.strategies._neuronwise import _selection


@pytest.fixture(params=[0, 1])
def rng(request):
    return np.random.default_rng(request.param)


def fit_classifier(rng, *data, **settings):
    return GWORBFClassifier(**{"random_state": rng} | settings).fit(*data)


def fit_regressor(rng, *data, **settings):
    return GWORBFRegressor(**{"random_state": rng} | settings).fit(*data)


def test_a_rare_class_far_out_is_found(rng):
    y = np.r_[np.arange(3000) % 150 == 0, np.ones(300, bool)]
    X = rng.normal(size=(3300, 4)) * np.where(y, 8, 1)[:, None]
    assert fit_classifier(rng, X[:3000], y[:3000]).predict(X[3000:]).mean() > 0.85


def test_the_largest_amounts_are_surely_large(rng):
    X = np.c_[rng.pareto(2, 4000), rng.normal(size=(4000, 2))]
    model = fit_classifier(rng, X, X[:, 0] > 8)
    assert model.network_.features.high[0] < np.sort(X[:, 0])[-9]
    assert model.predict_proba(np.c_[[30, 100, 1e9], np.zeros((3, 2))])[:, 1].min() > 0.95


def test_a_small_distant_cluster_keeps_its_target(rng):
    X = rng.normal(size=(1100, 3))
    X[992:, 0] += 50
    y = X[:, 1] + 10 * (X[:, 0] > 25)
    assert abs(fit_regressor(rng, X[:1000], y[:1000]).predict(X[1000:]) - y[1000:]).mean() < 1


def test_far_from_all_neurons_the_outputs_shrink_to_the_prior(iris):
    network = make_fast_classifier(linear_term=True).fit(*iris).network_
    nearest = network.hidden(iris[0]).max(axis=1, keepdims=True)
    shrunk = replace(network, reach=np.median(nearest)).outputs(iris[0])
    trust = np.minimum(nearest / np.median(nearest), 1)
    assert_allclose(shrunk, trust * network.outputs(iris[0]) + (1 - trust) * np.log(1 / 3))


@pytest.mark.parametrize("settings", [{}, {"strategy": "joint"}, {"scale": False}])
def test_values_beyond_the_range_act_like_its_edge(settings, iris):
    X, y = iris
    model = make_fast_classifier(**settings).fit(X, y)
    is_high = np.random.default_rng(0).random((50, 4)) < 0.5
    edges = np.where(is_high, X.max(axis=0), X.min(axis=0))
    for beyond in (0.1, 1e4, 1e300):
        far = edges + np.where(is_high, beyond, -beyond)
        assert_array_equal(model.predict_proba(far), model.predict_proba(edges))


@pytest.mark.parametrize("n_in_training", [0, 3])
def test_sentinels_in_columns_that_do_not_matter(n_in_training, rng):
    X = rng.normal(size=(1500, 5))
    y = X[:, 0] ** 2 + X[:, 1] > 1
    X[:n_in_training, 3:] = X[800:, 3:] = [-9999, 99999]
    assert fit_classifier(rng, X[:800], y[:800]).score(X[800:], y[800:]) > 0.93


def test_future_timestamps_do_not_degrade_score(rng):
    X = np.c_[rng.normal(size=(900, 2)), 1.7e9 + 60 * np.arange(900)]
    y = np.sin(X[:, 0]) + X[:, 1]
    X[400:, 2] += 1e8
    assert fit_regressor(rng, X[:400], y[:400]).score(X[400:], y[400:]) > 0.98


def test_repeated_rows_count_as_observations(rng):
    hour = np.arange(2400)[:, None] % 24
    y = np.isin(hour[:, 0], [3, 9, 10, 15, 21])
    assert fit_classifier(rng, hour, y).score(hour, y) == 1


def test_rates_of_repeated_values(rng):
    month = rng.integers(8, size=(30_000, 1))
    rates = rng.uniform(0.05, 0.95, 8)
    model = fit_classifier(rng, month, rng.random(30_000) < rates[month[:, 0]])
    assert_allclose(model.predict_proba(np.c_[0:8])[:, 1], rates, atol=0.04)


def test_more_repeats_give_more_confidence():
    def log_odds(n_repeats, weight=None):
        X = np.tile([[0], [1]], (n_repeats, 1))
        return logit(make_fast_classifier().fit(X, X[:, 0], weight).predict_proba([[1]])[0, 1])

    assert log_odds(1) == pytest.approx(log_odds(1, [1000, 1000]))
    assert log_odds(1000) > log_odds(1) + 4


@pytest.fixture
def noisy():
    return make_classification(200, 8, n_informative=4, flip_y=0.3, random_state=0)


@pytest.mark.parametrize("factor", [2.0**-40, 2.0**40])
def test_the_unit_of_weights_does_not_matter(factor, noisy):
    weights = np.random.default_rng(0).uniform(1, 3, 200)
    plain, scaled = (make_fast_classifier().fit(*noisy, w) for w in (weights, factor * weights))
    assert plain.loss_curve_ == scaled.loss_curve_


@pytest.mark.parametrize("n_copies", [3, 40])
def test_duplicates_from_a_join_add_no_confidence(n_copies, noisy):
    once = make_fast_classifier(alpha="auto").fit(*noisy)
    joined = make_fast_classifier(alpha="auto").fit(*(a.repeat(n_copies, axis=0) for a in noisy))
    assert joined.loss_curve_ == once.loss_curve_


@pytest.mark.parametrize(
    "weights",
    [np.where(np.arange(200) % 3, 1e-6, 1), 0.9 ** np.arange(200), np.geomspace(1, 1e12, 200)],
)
def test_uneven_weights_leave_the_penalty_on(weights, noisy):
    even, uneven = (make_fast_classifier(alpha=0.3).fit(*noisy, w) for w in (None, weights))
    assert abs(uneven.output_weights_).max() < 2 * abs(even.output_weights_).max()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_rare_flag_survives_sampling(form, rng):
    X = np.c_[rng.normal(size=(60_000, 2)), np.arange(60_000) < 5]
    y = X[:, 0] + 80 * X[:, 2]
    model = fit_regressor(rng, form(X), y, max_iter=25, alpha=0.003)
    assert model.predict(X[:5]).mean() == pytest.approx(80, rel=0.15)


def test_the_sample_keeps_rare_codes_missing_values_and_targets(rng):
    X = np.c_[rng.normal(size=(80_000, 2)), rng.choice([0, 1, 3, 4], 80_000)]
    y = rng.normal(size=80_000)
    X[:6, 2] = 2
    X[6:12, 0] = np.nan
    y[12:18] = 500
    data = capture_training_data(make_fast_regressor(scale=False), X, y, rng)
    points = data.rows.points.toarray()
    counts = (
        (points[:, 2] == 2).sum(),
        (points[:, 3] > 0).sum(),
        np.isin(data.unique_samples.index[data.subsample_indices], range(12, 18)).sum(),
    )
    assert len(points) == 10_000 and counts == (6, 6, 6)


def test_only_values_that_will_recur_are_on_both_sides_of_a_fold(rng):
    for X, n_shared in ((np.c_[0:24], 24), (rng.normal(size=(300, 4)), 0)):
        data = capture_training_data(
            make_fast_classifier(), X.repeat(60, 0), np.arange(len(X)).repeat(60) % 2, rng
        )
        for train, validation in data.rows.iter_splits(3, rng):
            assert (
                len(np.intersect1d(*(rows.points.values[:, 0] for rows in (train, validation))))
                == n_shared
            )
            assert train.weights.sum() + validation.weights.sum() == pytest.approx(
                data.rows.weights.sum()
            )


def test_ranges_and_scales_come_from_all_rows():
    X = np.random.default_rng(0).normal(size=(30_001, 2))
    network = make_fast_regressor(max_iter=1).fit(X, X.sum(axis=1)).network_
    assert_array_equal(network.features.scaling.median, np.median(X, axis=0))
    assert_array_equal([network.features.low, network.features.high], [X.min(0), X.max(0)])


def test_growth_reconsiders_the_penalty(rng, monkeypatch):
    # As when nine neurons have learned nothing, and the strongest penalty looked best.
    monkeypatch.setattr(
        _selection, "_choose_alpha", lambda stage: stage.run_training_sweep(alpha=0.3)
    )
    X = rng.random((1500, 2))
    y = (5 * X).astype(int).sum(axis=1) % 2
    grown = fit_classifier(rng, X[:900], y[:900], n_centers="auto")
    assert grown.alpha_ < 0.3 and grown.score(X[900:], y[900:]) > 0.9


def test_xor_with_two_neurons(rng):
    X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    y = [0, 1, 1, 0]
    assert GWORBFClassifier(2, random_state=rng).fit(X, y).score(X, y) == 1
