"""Feature screening, feature weights, and the choice of scaling."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import capture_training_data, make_fast_classifier, make_fast_regressor
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn import linear_model
from sklearn.metrics import r2_score

from skgwo import GWORBFClassifier, GWORBFRegressor
from skgwo._features._points import Points
from skgwo._training._dataset import EncodedDataset
from skgwo._training._deduplication import deduplicate_samples
from skgwo._training._feature_selection._feature_weights import KernelRidgeSensitivity
from skgwo._training._feature_selection._score_tests import _compute_p_values, screen_features
from skgwo._training._ridge import RIDGES, RidgeGCV


@pytest.fixture(params=[0, 1, 2])
def rng(request):
    return np.random.default_rng(request.param)


def make_dataset(X, y, groups=None):
    n = len(y)
    groups = np.arange(n) if groups is None else groups
    return EncodedDataset(
        Points(X, np.zeros(X.shape[1])),
        y[None],
        np.ones(n),
        np.zeros(n, int),
        groups,
        np.ones(n, int),
    )


def test_noise_columns_are_inactive():
    inactive_counts = []
    size_ratios = []
    for seed in range(7):
        rng = np.random.default_rng(seed)
        X = pd.DataFrame(rng.normal(size=(1500, 23))).add_prefix("x")
        y = np.sin(2 * X["x0"]) + X["x1"] * X["x2"] + rng.normal(0, 0.3, 1500)
        X["x3"] = X["x3"].mask(rng.random(1500) < 0.1)
        X["kind"] = rng.choice(list("abc"), 1500)
        model = GWORBFRegressor(random_state=0).fit(X, y)
        clean = GWORBFRegressor(random_state=0).fit(X.iloc[:, :3], y)
        is_inactive = model.feature_importances_ == 0
        assert not is_inactive[:3].any()
        erased = X.assign(**dict.fromkeys(X.columns[is_inactive]))
        assert_array_equal(model.predict(erased), model.predict(X))
        inactive_counts.append(is_inactive.sum())
        size_ratios.append(model.network_.n_parameters / clean.network_.n_parameters)
    # Screening allows 5% of false discoveries, so a single data set may keep a few columns.
    assert np.mean(inactive_counts) >= 0.9 * 21 and np.median(size_ratios) < 1.3


def test_many_weak_columns_stay_active(rng):
    X = rng.normal(size=(300, 40))
    model = make_fast_classifier().fit(X, X.sum(axis=1) + rng.normal(0, 3, 300) > 0)
    assert np.count_nonzero(model.feature_importances_) >= 36


def test_a_weak_column_beside_a_strong_one_stays_active(rng):
    X = rng.normal(size=(5000, 6))
    model = make_fast_regressor().fit(X, 10 * X[:, 0] + 0.15 * X[:, 1] + rng.normal(size=5000))
    assert model.predict([[0, 1, 0, 0, 0, 0]]) - model.predict(np.zeros((1, 6))) == pytest.approx(
        0.15, abs=0.07
    )


def test_a_rule_among_many_noise_columns(rng):
    X = rng.normal(size=(4000, 60))
    rule = (X[:, :3] > [0, -0.3, 0.2]).all(axis=1)
    model = GWORBFClassifier(random_state=0).fit(
        X[:1500], rng.random(1500) < 0.1 + 0.8 * rule[:1500]
    )
    assert model.score(X[1500:], rule[1500:]) > 0.96


@pytest.mark.parametrize("draw", ["normal", "lognormal"])
def test_a_small_difference_of_large_columns(draw, rng):
    large = getattr(rng, draw)(size=1500)
    gap = rng.normal(size=1500)
    X = np.c_[large, large + gap / 100, rng.normal(size=(1500, 3))]
    model = GWORBFRegressor(random_state=0).fit(X[:700], gap[:700] + rng.normal(0, 0.1, 700))
    within = (X[700:, 0] > large[:700].min()) & (X[700:, 0] < large[:700].max())
    assert r2_score(gap[700:][within], model.predict(X[700:][within])) > 0.97


def test_heavy_tails_stay_compressed(rng):
    X = rng.lognormal(0, 1.5, (500, 3))
    data = capture_training_data(make_fast_regressor(), X, np.log1p(X).sum(axis=1), rng)
    assert_array_equal(data.features.scaling.width, data.statistics.features.scaling.width)


@pytest.mark.parametrize(
    "signal",
    [lambda a, b: a + b, lambda a, b: a**2 - b**2, lambda a, b: a * b],
    ids=["sum", "squares", "product"],
)
def test_screening_detects_each_kind_of_effect(signal, rng):
    X = rng.normal(size=(800, 12))
    signs = screen_features(make_dataset(X, signal(*X[:, :2].T) + rng.normal(0, 2, 800)))
    assert signs[:2].all() and signs[2:].sum() <= 2


def test_a_column_that_matters_only_beside_another_passes_screening(rng):
    a, gap, noise = rng.normal(size=(3, 500))
    assert screen_features(make_dataset(np.c_[a, a + gap / 50, noise], gap + rng.normal(size=500)))[
        :2
    ].all()


def test_the_score_test_is_that_of_a_correlation(rng):
    x, y = stats.zscore(rng.normal(size=(2, 400)), axis=1)
    expected = stats.chi2.sf(400 * np.corrcoef(x, y)[0, 1] ** 2, 1)
    assert _compute_p_values(
        x[None], 3 * y[None], 3 * y[None], make_dataset(x[:, None], y)
    ) == pytest.approx(expected)


def test_copies_within_a_group_count_no_more_than_one_row(rng):
    x, y = stats.zscore(rng.normal(size=(2, 50)), axis=1)
    once, copied = (
        _compute_p_values(
            a[None], b[None], b[None], make_dataset(a[:, None], b, np.arange(50).repeat(n))
        )
        for n in (1, 9)
        for a, b in [(x.repeat(n), y.repeat(n))]
    )
    assert copied == pytest.approx(once)


def test_ridge_gcv_against_scikit_learn(rng):
    X = rng.normal(size=(60, 8))
    weights = rng.uniform(0.5, 2, 60)
    y = X[:, 0] + rng.normal(size=60)
    ridge = RidgeGCV(X.T * np.logspace(-3, 3, 8)[:, None] + 5, weights, np.ones(60))
    Z = ridge.inputs.T
    shares = weights / weights.sum()
    assert_allclose(shares @ Z**2, 1)

    def score(alpha):
        fitted = linear_model.Ridge(alpha).fit(Z, y, shares).predict(Z)
        gram = (Z.T * shares) @ Z
        freedom = np.trace(np.linalg.solve(gram + alpha * np.eye(8), gram))
        return shares @ (y - fitted) ** 2 / (1 - 1.4 * freedom * (shares @ shares)) ** 2

    oracle = linear_model.Ridge(min(RIDGES, key=score))
    assert_allclose(ridge.fit(y[None])[0][0], y - oracle.fit(Z, y, shares).predict(Z))
    assert ridge.compute_loo_residuals(y[None])[0, 0] == pytest.approx(
        y[0] - oracle.fit(Z[1:], y[1:], shares[1:]).predict(Z[:1])[0]
    )


def test_weights_count_in_the_score_test_by_their_ratios(rng):
    x, y = rng.normal(size=(2, 200))
    weights = rng.lognormal(size=200)
    variance = np.average(y**2, weights=weights) * np.square(weights * x).sum()
    rows = replace(make_dataset(x[:, None], y), weights=7 * weights)
    expected = stats.chi2.sf((weights @ (x * y)) ** 2 / variance, 1)
    assert _compute_p_values(x[None], y[None], y[None], rows) == pytest.approx(expected)


def test_slopes_that_noise_would_give_do_not_count(rng):
    X = rng.normal(size=(300, 4))
    rows = make_dataset(X, X[:, 0] + rng.normal(0, 2, 300))
    trial = KernelRidgeSensitivity(rows, rows.assign_folds(3, rng), rng).run_trial(np.ones((3, 4)))
    suggested = trial.next_squares.mean(axis=0)
    assert suggested[1:].mean() < 0.4 * suggested[0]


def test_uneven_weights_sum_to_their_effective_sample_size(rng):
    X = np.c_[0:100.0]
    weights = np.sort(rng.lognormal(5, 1, 100))
    rows = deduplicate_samples(X, X, weights, None)
    capped = weights.clip(max=weights[-10])
    assert_allclose(rows.weights, weights[rows.index] * capped.sum() / (capped @ capped))
