"""Poisson and quantile losses."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from helpers import make_fast_regressor
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import ndtri
from sklearn.base import clone
from sklearn.linear_model import PoissonRegressor, QuantileRegressor
from sklearn.metrics import mean_pinball_loss, mean_poisson_deviance
from sklearn.utils.estimator_checks import parametrize_with_checks

from skgwo import GWORBFRegressor
from skgwo._model._regression_losses import LOSSES
from skgwo.inspection import contributions
from skgwo.strategies import Joint

POISSON = {"loss": "poisson"}
UPPER = {"loss": "quantile", "quantile": 0.9}


def make_counts(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 3))
    rates = np.exp(np.sin(2 * X[:, 0]) + X[:, 1] / 2 - 1)
    return X, rng.poisson(rates), rates


def fit_loss(name, y):
    return (
        LOSSES[name]
        .from_params({"quantile": 0.9 if name == "quantile" else None})
        .fit_scaling(y, np.ones(len(y)), np.array([[0], [99]]))
    )


@parametrize_with_checks(
    [make_fast_regressor(**POISSON), make_fast_regressor(**UPPER | {"quantile": 0.5})]
)
def test_scikit_learn_contract(estimator, check):
    if estimator.loss == "poisson" and check.func.__name__ == "check_regressor_multioutput":
        pytest.skip("this check ignores the tag for non-negative targets")
    check(estimator)


@pytest.mark.parametrize("name", LOSSES)
def test_the_gradient_is_the_slope_of_the_loss(name):
    y = make_counts(50)[1][:, None] * 1.0
    loss = fit_loss(name, y)
    outputs = np.linspace(-2, 2, 50)[None]
    targets = loss.encode_targets(y)
    above, below = (loss.apply_inverse_link(outputs + step) for step in (1e-6, -1e-6))
    slopes = (
        loss.compute_pointwise_loss(above, targets) - loss.compute_pointwise_loss(below, targets)
    ) / 2e-6
    assert_allclose(
        loss.compute_gradient(loss.apply_inverse_link(outputs), targets), slopes, atol=1e-6
    )
    if name != "quantile":
        curvatures = loss.approximate_hessian_diagonal(loss.apply_inverse_link(outputs), targets)
        assert_allclose(curvatures, (above - below) / 2e-6, rtol=1e-6)
    assert_allclose(loss.decode_targets(targets), y, atol=1e-12)


@pytest.mark.parametrize("name", ["poisson", "quantile"])
def test_validation_measures_the_loss_that_was_asked_for(name):
    y = np.random.default_rng(0).integers(9, size=(500, 1)) * 1.0
    loss = fit_loss(name, y)
    ratios = []
    for guess in (0.5, 1.5, 6.5):
        output = ((np.log(guess) if name == "poisson" else guess) - loss.mean) / loss.scale
        error = loss.compute_validation_loss(
            np.full((1, 500), output), loss.encode_targets(y)
        ).mean()
        constant_predictions = np.full(500, guess)
        expected = mean_pinball_loss(y, constant_predictions, alpha=0.9)
        ratios.append(
            error
            / (mean_poisson_deviance(y, constant_predictions) if name == "poisson" else expected)
        )
    assert_allclose(ratios, ratios[0], rtol=1e-4)


@pytest.mark.parametrize("n_rows", [2000, 30_000])
def test_poisson_finds_the_rates_and_the_total(n_rows):
    X, y, _ = make_counts(n_rows)
    new, _, rates = make_counts(2000, seed=1)
    model = GWORBFRegressor(**POISSON, random_state=0).fit(X, y)
    assert model.predict(X).sum() == pytest.approx(y.sum(), rel=0.01)
    assert mean_poisson_deviance(rates, model.predict(new)) < 0.02
    assert model.predict(1e6 * new).min() > 0 and model.predict(1e6 * new).max() <= y.max() + 1e-9


@pytest.mark.parametrize("seed", range(3))
def test_linear_models_are_matched_where_they_are_right(seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (13_000, 2))
    rates = np.exp(1 + X @ [1, -0.5])
    means = X @ [3, 1]
    pinball = partial(mean_pinball_loss, alpha=0.9)
    for settings, peer, metric, y in (
        (POISSON, PoissonRegressor(alpha=0), mean_poisson_deviance, rng.poisson(rates)),
        (
            UPPER,
            QuantileRegressor(quantile=0.9, alpha=0),
            pinball,
            means + rng.exponential(size=len(X)),
        ),
    ):
        ours, theirs = (
            metric(y[3000:], model.fit(X[:3000], y[:3000]).predict(X[3000:]))
            for model in (GWORBFRegressor(**settings, random_state=0), peer)
        )
        assert ours < 1.03 * theirs


@pytest.mark.parametrize("quantile", [0.05, 0.9])
@pytest.mark.parametrize("cause", ["number", "category"])
def test_a_column_that_changes_only_the_spread_is_used(cause, quantile):
    rng = np.random.default_rng(0)
    n = 8000
    X = pd.DataFrame(rng.normal(size=(n, 6)))
    shop = rng.integers(20, size=n)
    X[6] = pd.Categorical(shop)
    mean = 5 * X[0] + 3 * np.sin(2 * X[2])
    spread = np.exp(0.7 * X[1]) if cause == "number" else np.where(shop % 2, 3, 0.3)
    y = mean + spread * rng.normal(size=n)
    model = GWORBFRegressor(loss="quantile", quantile=quantile, random_state=0)
    predicted = model.fit(X[:2000], y[:2000]).predict(X[2000:])
    min_loss = mean_pinball_loss(y, mean + ndtri(quantile) * spread, alpha=quantile)
    assert mean_pinball_loss(y[2000:], predicted, alpha=quantile) < 1.2 * min_loss
    assert (y[2000:] <= predicted).mean() == pytest.approx(quantile, abs=0.02)


def test_a_low_quantile_of_mostly_zeros_is_zero_despite_a_target_outlier():
    X, y, _ = make_counts(1000)
    y[0] = 1e6
    predicted = make_fast_regressor(loss="quantile", quantile=0.05).fit(X, y).predict(X)
    assert np.mean(predicted == 0) > 0.9


@pytest.mark.parametrize("settings", [POISSON, UPPER])
def test_the_unit_of_the_target_does_not_matter(settings):
    X, y, _ = make_counts(2000)
    model = make_fast_regressor(**settings, max_iter=40)
    expected = clone(model).fit(X, y).predict(X)
    for unit in (1e-30, 1e30):
        scaled = model.fit(X, unit * y).predict(X) / unit
        assert scaled.mean() == pytest.approx(expected.mean(), rel=0.05)
    assert_allclose(model.fit(X, np.full(2000, 7)).predict(X), 7)
    assert_allclose(
        model.fit(X, np.c_[y, 50 * y]).predict(X).mean(axis=0) / expected.mean(), [1, 50], rtol=0.1
    )


def test_joint_training_minimises_the_same_loss():
    X, y, _ = make_counts(500)
    model = GWORBFRegressor(3, strategy="joint", random_state=0)
    assert np.mean(y <= model.set_params(**UPPER).fit(X, y).predict(X)) == pytest.approx(
        0.9, abs=0.05
    )
    predicted = model.set_params(**POISSON).fit(X, y).predict(X)
    assert mean_poisson_deviance(y, predicted) < 0.9 * mean_poisson_deviance(y, 0 * y + y.mean())


def test_a_custom_loss_sees_predictions_and_not_their_logarithms():
    X, y, _ = make_counts(200)
    strategy = Joint(loss=lambda y, outputs, weights: weights @ abs(outputs[:, 0] - 2))
    model = GWORBFRegressor(2, **POISSON, strategy=strategy, random_state=0).fit(X, y)
    assert model.loss_curve_[-1] == pytest.approx(abs(model.predict(X) - 2).sum())


@pytest.mark.parametrize(
    ("settings", "y", "message"),
    [
        (POISSON, [1, -2, 3], "non-negative.*-2"),
        (POISSON, [0, 0, 0], "only zeros"),
        ({"loss": "huber"}, [1, 2, 3], "loss must be one of"),
        *(
            ({"loss": "quantile", "quantile": bad}, [1, 2, 3], "between 0 and 1")
            for bad in (None, 0, 1, 90, np.nan, "0.5")
        ),
    ],
)
def test_what_a_loss_cannot_do_is_rejected(settings, y, message):
    with pytest.raises(ValueError, match=message):
        make_fast_regressor(**settings).fit([[0], [1], [2]], y)


def test_a_quantile_without_its_loss_is_not_ignored_silently():
    X, y, _ = make_counts(50)
    with pytest.warns(UserWarning, match="quantile=0.9 has no effect"):
        predicted = make_fast_regressor(quantile=0.9).fit(X, y).predict(X)
    assert_array_equal(predicted, make_fast_regressor().fit(X, y).predict(X))


@pytest.mark.parametrize("width", [1e-20, 3.0])
def test_skewed_targets_get_the_asinh_link_and_symmetric_ones_do_not(width):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 2))
    noise = rng.normal(size=500)
    for y, expected in ((X[:, 0] + noise, "identity"), (np.sinh(3 * X[:, 0] + noise), "asinh")):
        network = make_fast_regressor(**UPPER).fit(X, width * y).network_
        assert network.link == expected
    assert 0.2 * width < network.link_width[0] < 5 * width


def test_contributions_sum_to_the_quantile_under_the_asinh_link():
    X = np.random.default_rng(0).normal(size=(300, 3))
    model = make_fast_regressor(**UPPER).fit(X, np.c_[np.exp(2 * X[:, 0]), X[:, 1]])
    assert model.network_.link == "asinh"
    for by in ("neuron", "column"):
        totals = contributions(model, X, by=by).T.groupby(level="output").sum().T
        assert_allclose(totals, model.predict(X), atol=1e-9)


def test_the_quantile_pseudo_target_has_the_quantile_as_its_mean():
    noise = np.random.default_rng(0).normal(0, 2, (1, 200_000))
    pseudo_targets = LOSSES["quantile"](0.9).compute_pseudo_targets(noise, lambda values: values)
    assert pseudo_targets.mean() == pytest.approx(2 * ndtri(0.9), abs=0.03)
