"""Contributions by column, and their displays."""

from dataclasses import replace
from itertools import combinations
from math import comb

import numpy as np
import pandas as pd
import polars as pl
import pytest
import shap
from helpers import make_fast_classifier, make_fast_regressor, make_level_table, make_messy_table
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import sparse
from scipy.integrate import quad

from skgwo.inspection import contributions, to_shap
from skgwo.inspection._shapley import _compute_product_values
from skgwo.plotting import WaterfallDisplay


def compute_by_brute_force(output, row, background):
    """Weigh each coalition by the fraction of all orders in which it comes just before a column."""
    names = list(background)
    subsets = [s for size in range(len(names) + 1) for s in combinations(names, size)]
    rows = row.iloc[[0] * len(background)].set_axis(background.index)
    hybrids = pd.concat([background.assign(**{name: rows[name] for name in s}) for s in subsets])
    means = output(hybrids).reshape(len(subsets), len(background), -1).mean(axis=1)
    worth = dict(zip(map(frozenset, subsets), means, strict=True))
    values = [
        sum(
            (worth[s | {name}] - worth[s]) / (len(names) * comb(len(names) - 1, len(s)))
            for s in worth
            if name not in s
        )
        for name in names
    ]
    return np.array([*values, means[0]]).T.ravel()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("make_table", [make_messy_table, make_level_table])
@pytest.mark.parametrize("kind", ["binary", "classes", "poisson", "targets"])
def test_values_equal_brute_force(kind, make_table):
    X, y = make_table(600)
    X = X.set_axis(X.index + 100)
    targets = {"binary": y > y.mean(), "poisson": np.exp(y / 2)}
    targets |= {"classes": pd.qcut(y, 3, labels=False), "targets": np.c_[y, y**2]}
    make = make_fast_classifier if kind in ("binary", "classes") else make_fast_regressor
    model = make(linear_term=True, **{"loss": "poisson"} if kind == "poisson" else {})
    model.fit(X, targets[kind])
    model.network_ = replace(model.network_, limits=None)
    predict = getattr(model, "decision_function", model.predict)
    output = (lambda X: np.log(predict(X))) if kind == "poisson" else predict
    rows = pd.concat((X[:1], X[X.isna().any(axis=1)][:1]))
    parts = contributions(model, rows, by="column", background=X[-7:])
    assert parts.index.equals(rows.index)
    assert parts.columns.get_level_values(-1).unique().tolist() == [*X, "baseline"]
    for index in range(len(rows)):
        assert_allclose(
            parts.iloc[index], compute_by_brute_force(output, rows[index:], X[-7:]), atol=1e-9
        )


@given(st.integers(1, 300), st.sampled_from([0.001, 0.1, 1, 30]), st.integers(0, 99))
def test_few_nodes_are_exact_for_many_columns(n_columns, size, seed):
    rng = np.random.default_rng(seed)
    a, b = np.exp(-size * rng.random((2, n_columns, 1)) * [[[1 / n_columns]], [[1]]])
    integral = quad(lambda t: (t * a + (1 - t) * b)[1:].prod(), 0, 1, epsabs=1e-13)[0]
    values = _compute_product_values(a, b)
    assert values[0, 0] == pytest.approx((a - b)[0, 0] * integral, abs=1e-11)
    assert values.sum() == pytest.approx(a.prod() - b.prod(), abs=1e-10)


@pytest.mark.parametrize("settings", [{}, {"scale": False}, {"strategy": "joint"}])
def test_values_sum_to_limited_and_shrunk_outputs(settings, iris):
    X, y = iris
    X = np.c_[X, np.ones(len(X))]
    model = make_fast_regressor(**settings).fit(X, y)
    model.network_ = replace(model.network_, reach=0.9)
    parts = contributions(model, X, by="column")
    assert_allclose(parts.sum(axis=1), model.predict(X), atol=1e-9)
    assert not parts["x4"].any()
    assert_allclose(
        contributions(model, sparse.csr_array(X), by="column", background=X[:9]),
        contributions(model, X, by="column", background=X[:9]),
        atol=1e-9,
    )


def test_the_default_background_is_a_fixed_sample():
    X, y = make_level_table(1000)
    model = make_fast_classifier().fit(X, y > 1)
    parts = contributions(model, X, by="column")
    assert_frame_equal(contributions(model, X[::-1], by="column")[::-1], parts)
    assert_allclose(contributions(model, pl.from_pandas(X), by="column"), parts)
    outputs = model.decision_function(X)
    assert parts["baseline"][0] == pytest.approx(outputs.mean(), abs=0.3 * outputs.std())
    assert contributions(model, X[:10], by="column")["baseline"][0] == pytest.approx(
        outputs[:10].mean()
    )
    with pytest.raises(ValueError, match=r"too short.*background="):
        contributions(model, X[:9], by="column")


def test_bad_requests_and_a_column_named_baseline():
    X = pd.DataFrame({"baseline": np.arange(20.0)})
    model = make_fast_regressor().fit(X, X["baseline"])
    assert list(contributions(model, X, by="column")) == ["baseline", "baseline_"]
    with pytest.raises(ValueError, match="by must be"):
        contributions(model, X, by="feature")
    with pytest.raises(ValueError, match="background is for"):
        contributions(model, X, background=X)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_waterfall_leads_from_the_baseline_to_the_output(n_classes):
    X, y = make_messy_table(500)
    model = make_fast_classifier().fit(X, pd.qcut(y, n_classes, labels=False))
    row = X[:1].assign(size=np.nan, town="Oslo", member=True)
    logits = np.ravel(model.decision_function(row))
    logits = np.r_[-logits, logits] if n_classes == 2 else logits
    for output in (None, 0, 1):
        display = WaterfallDisplay.from_estimator(model, row, background=X, output=output)
        last = display.bars_[-1]
        expected = logits.max() if output is None else logits[output]
        assert last.get_x() + last.get_width() == pytest.approx(expected)
        assert display.bars_[0].get_x() == pytest.approx(display.parts["baseline"])
    labels = {label.get_text() for label in display.ax_.get_yticklabels()}
    assert {"size = missing", "town = Oslo", "member = True"} <= labels
    widths = [abs(bar.get_width()) for bar in display.plot(max_columns=2).bars_]
    assert widths[:2] == pytest.approx(display.parts[:-1].abs().nlargest(2).tolist())
    assert display.ax_.get_yticklabels()[3].get_text() == "5 other columns"
    with pytest.raises(ValueError, match="one row"):
        WaterfallDisplay.from_estimator(model, X, background=X)


def test_too_many_pairs_of_rows_are_rejected():
    X = np.random.default_rng(0).normal(size=(8193, 1))
    model = make_fast_regressor().fit(X[:50], X[:50, 0])
    with pytest.raises(ValueError, match=r"8,193 rows against 8,193.*smaller background"):
        contributions(model, X, by="column", background=X)


def test_a_waterfall_of_logarithms_names_its_baseline_as_a_count():
    X = np.tile([[0], [1]], (50, 1))
    model = make_fast_regressor(loss="poisson", alpha=0).fit(X, np.tile([4, 100], 50))
    title = WaterfallDisplay.from_estimator(model, X[:1], background=X).title
    assert float(title.rpartition("from a baseline of ")[2]) == pytest.approx(20, abs=0.5)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_shap_takes_the_values_and_agrees(n_classes, iris):
    X, y = iris
    model = make_fast_classifier().fit(X, y % n_classes)
    ours = to_shap(model, X[:20], background=X[::5])
    theirs = shap.ExactExplainer(model.decision_function, X[::5])(X[:20])
    assert_allclose(ours.values, theirs.values, atol=1e-8)
    assert_allclose(ours.base_values, theirs.base_values, atol=1e-8)
    assert_array_equal(ours.data, X[:20])
    X, y = make_level_table(200)
    ours = to_shap(make_fast_classifier().fit(X, pd.qcut(y, n_classes, labels=False)), X)
    ours = ours if n_classes == 2 else ours[:, :, 1]
    shap.plots.beeswarm(ours, show=False)
    shap.plots.waterfall(ours[0], show=False)


def test_a_constant_coordinate_away_from_a_center_scales_the_values(iris):
    X = np.c_[iris[0], np.ones(150)]
    model = make_fast_classifier(alpha=3.0).fit(X, iris[1] == 1)
    network = model.network_
    model.network_ = replace(network, centers=network.centers + np.array([0, 0, 0, 0, 1.5]))
    parts = contributions(model, X, by="column", background=X[::10])
    assert_allclose(parts.sum(axis=1), model.decision_function(X), atol=1e-9)
    assert not parts["x4"].any()
