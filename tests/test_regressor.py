import numpy as np
import pandas as pd
import pytest
from helpers import capture_training_data, make_fast_regressor
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.metrics import r2_score

from skgwo import GWORBFRegressor
from skgwo.strategies import Joint

X = np.random.default_rng(0).uniform(-2, 2, (400, 2))
WAVE = np.sin(2 * X[:, 0]) + X[:, 1]


def test_defaults_fit_a_smooth_function():
    model = GWORBFRegressor(random_state=0).fit(X[:200], WAVE[:200])
    assert model.score(X[200:], WAVE[200:]) > 0.98


def test_each_target_may_have_its_own_scale():
    scale = np.array([1e-200, 1e200, 1])
    shift = np.array([0, 0, 1e9])
    Y = np.column_stack((WAVE, X[:, 0] * X[:, 1], -WAVE))
    model = make_fast_regressor(max_iter=50).fit(X[:200], Y[:200] * scale + shift)
    predicted = (model.predict(X[200:]) - shift) / scale
    assert r2_score(Y[200:], predicted, multioutput="raw_values").min() > 0.9


@pytest.mark.parametrize("shape", [(400,), (400, 1)])
def test_constant_targets_come_back_in_their_shape(shape):
    y = np.full(shape, 0.1)
    assert_allclose(make_fast_regressor(alpha="auto").fit(X, y).predict(X), y, strict=True)


def test_labels_are_rejected():
    with pytest.raises(ValueError, match="GWORBFClassifier"):
        make_fast_regressor().fit(X[:2], ["a", "b"])


@pytest.mark.parametrize("n_rows", [50, 200])
@pytest.mark.parametrize("outlier", [[100], [-1e4], [1e12, -1e12]])
def test_a_mistyped_target_does_not_move_the_model(outlier, n_rows):
    y = np.append(outlier, WAVE[len(outlier) : n_rows])
    clean, mistyped = (
        GWORBFRegressor(random_state=0).fit(X[:n_rows], t) for t in (WAVE[:n_rows], y)
    )
    allowed = 0.03 if n_rows > 100 else 0.35
    assert mistyped.score(X[200:], WAVE[200:]) > clean.score(X[200:], WAVE[200:]) - allowed


def test_several_target_outliers_do_not_mask_each_other():
    X = np.random.default_rng(0).normal(size=(2000, 4))
    y = np.where(np.arange(2000) < 8, 99_999, X[:, 0])
    rows = capture_training_data(
        make_fast_regressor(), X, y, np.random.default_rng(0)
    ).unique_samples
    assert rows.y.max() < 3 * X[:, 0].max()


def test_large_targets_that_a_column_explains_are_kept():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.lognormal(size=1500), "plan": rng.choice(list("abcdef"), 1500)})
    X.loc[:5, "plan"] = "gold"
    y = 2 * X["x"] + 300 * (X["plan"] == "gold")
    predicted = GWORBFRegressor(random_state=0).fit(X, y).predict(X)
    assert predicted[:6].mean() > 250 and predicted[X["x"].argmax()] > 1.7 * X["x"].max()


def test_large_targets_that_a_sparse_column_explains_are_kept():
    X = sparse.random_array((1000, 200), density=0.02, rng=0, format="lil")
    X[:, 0] = np.c_[np.arange(1000) < 6]
    y = 100 * X.toarray()[:, 0] + np.random.default_rng(0).normal(size=1000)
    y[6] = 1e4
    rows = capture_training_data(
        make_fast_regressor(), X.tocsr(), y, np.random.default_rng(0)
    ).unique_samples
    winsorized = rows.y[rows.index.argsort(), 0]
    assert winsorized[:6].min() > 90 and winsorized[6] < 20


def test_totals_of_skewed_amounts_are_unbiased():
    ratios = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(1000, 2))
        y = rng.lognormal(0.3 * X[:, 0], 1.7) * (rng.random(1000) < 0.6)
        ratios.append(make_fast_regressor(alpha=0.3).fit(X, y).predict(X).sum() / y.sum())
    assert np.median(ratios) == pytest.approx(1, abs=0.02)


def test_a_few_ones_among_zeros_are_not_outliers():
    y = 1.0 * (np.arange(400) < 3)
    assert (
        capture_training_data(
            make_fast_regressor(), X, y, np.random.default_rng(0)
        ).unique_samples.y.sum()
        == 3
    )


@given(seed=st.integers(0, 999), strategy=st.sampled_from(["neuronwise", "joint"]))
def test_predictions_stay_within_the_training_targets(seed, strategy):
    rng = np.random.default_rng(seed)
    Y = rng.poisson(np.exp(2 * X[:60])) * [1, -1]
    model = make_fast_regressor(strategy=strategy, alpha=1e-4, max_iter=3).fit(X[:60], Y)
    predicted = model.predict(rng.normal(0, 3, (200, 2)))
    assert (Y.min(axis=0) <= predicted).all() and (predicted <= Y.max(axis=0)).all()


def test_a_custom_loss_sees_target_outliers_as_they_are():
    y = np.append(1e6, WAVE[1:])
    seen = []
    strategy = Joint(loss=lambda y, outputs, weights: seen.append(y.max()) or 0.0)
    make_fast_regressor(strategy=strategy, max_iter=1).fit(X, y)
    assert seen[0] == pytest.approx(1e6)
