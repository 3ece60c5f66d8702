"""Importances, descriptions, contributions and familiarity."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import (
    make_fast_classifier,
    make_fast_regressor,
    make_level_table,
    make_messy_table,
    make_onnx_inputs,
    run_onnx,
)
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import sparse
from sklearn.datasets import make_blobs
from sklearn.feature_selection import RFE, SelectFromModel

import skgwo
from skgwo._diagnostics._neuron_rules import Condition
from skgwo._features._feature_map import FeatureMap
from skgwo._parsing._columns import Column
from skgwo.export import to_onnx
from skgwo.inspection import contributions, describe_neurons
from skgwo.inspection._neuron_table import _format_condition
from skgwo.plotting import NeuronDisplay


@pytest.fixture(scope="module")
def messy():
    X, y = make_messy_table(1500)
    return make_fast_regressor(linear_term=True, max_iter=25).fit(X, y), X


def test_importances_are_the_effect_of_shuffling(messy):
    model, X = messy
    rng = np.random.default_rng(0)
    predicted = model.predict(X)
    shuffled = (X.assign(**{name: X[name].array[rng.permutation(len(X))]}) for name in X)
    changes = np.array([np.square(model.predict(table) - predicted).mean() for table in shuffled])
    assert_allclose(model.feature_importances_, changes / changes.sum(), atol=0.025)
    assert (
        model.feature_importances_.sum() == pytest.approx(1) and model.feature_importances_[-1] == 0
    )


@pytest.mark.parametrize("n_columns", [6, 100])
def test_selectors_find_the_columns_that_matter(n_columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, n_columns)) * (rng.random((1000, n_columns)) < 6 / n_columns)
    y = X[:, 1] - X[:, 4] > 0.1
    by_threshold = SelectFromModel(make_fast_classifier(), max_features=2).fit(
        sparse.csr_array(X), y
    )
    by_elimination = RFE(make_fast_classifier(), n_features_to_select=2, step=0.5).fit(X, y)
    for selector in (by_threshold, by_elimination):
        assert selector.get_support(indices=True).tolist() == [1, 4]


def test_a_constant_model_shares_importance_evenly():
    assert (
        make_fast_regressor().fit(np.ones((9, 4)), np.ones(9)).feature_importances_.tolist()
        == [0.25] * 4
    )


def test_neurons_of_separate_clusters():
    values, y = make_blobs([300, 100], centers=[[0, 0], [50, 0]], random_state=0)
    X = pd.DataFrame(values.round(2), columns=["depth", "noise"], index=np.arange(400) + 1000)
    X["hull"] = np.where(y, "steel", np.where(X["noise"] > 0, "wood", "stone"))
    labels = np.array(["rock", "mine"])[y]
    model = make_fast_classifier(n_centers=2, linear_term=False, alpha=0.3).fit(X, labels)
    table = describe_neurons(model, X)
    assert_allclose(table["share"], [0.75, 0.25], atol=0.05)
    assert (
        table["votes_for"].tolist()
        == ["rock", "mine"]
        == labels[table["typical_row"] - 1000].tolist()
    )
    assert table["its_rows"].iloc[0] == "100% rock"
    lifts = model.predict_proba(X) - model.predict_proba(X).mean(axis=0)
    assert_allclose(
        table["strength"], [lifts[y == 0, 1].mean(), lifts[y == 1, 0].mean()], atol=0.01
    )
    for where, cluster in zip(table["where"], (0, 1), strict=True):
        assert_array_equal(evaluate_rule(X, where), y == cluster)


def evaluate_rule(X, where):
    """Read a description as a person would."""
    fits = pd.Series(True, X.index)
    for name, words in (condition.split(" is ") for condition in where.split("; ")):
        if X[name].dtype.kind in "if":
            fits &= X[name].between(*map(float, (2 * words.split(" to "))[:2]))
        else:
            fits &= X[name].isin(words.split()) != words.startswith(("not ", "neither "))
    return fits


@pytest.mark.parametrize("is_number", [False, True])
@pytest.mark.parametrize(("seed", "noise"), [(0, 0), (1, 0.05), (2, 0.03)])
def test_a_plain_rule_is_found_and_never_contradicted(seed, noise, is_number):
    rng = np.random.default_rng(seed)
    n = 3000
    X = pd.DataFrame({"age": rng.integers(18, 90, n), "plan": rng.choice(["basic", "b", "c"], n)})
    X = X.assign(income=rng.lognormal(10, 0.5, n).round(), town=rng.choice(list("abcdefg"), n))
    rule = (X["age"] > 60) & (X["plan"] == "basic")
    y = rule ^ (rng.random(n) < noise)
    make = skgwo.GWORBFRegressor if is_number else skgwo.GWORBFClassifier
    table = describe_neurons(make(random_state=seed).fit(X, y))
    is_for = table["votes_for"] == ("higher" if is_number else True)
    described = [evaluate_rule(X, where) for where in table["where"]]
    assert max((rows == rule).mean() for rows in described) > 0.99
    for rows, vote, strength in zip(described, is_for, table["strength"], strict=True):
        assert rule[rows].mean() == pytest.approx(float(vote), abs=0.15)
        assert strength == pytest.approx(abs(y[rows].mean() - y.mean()), abs=0.2)


def test_a_mean_of_zero_is_shown_as_zero():
    X = np.arange(70)[:, None] % 7
    table = describe_neurons(make_fast_regressor().fit(X, 0.1 * (X[:, 0] > 4)))
    assert set(table["its_rows"]) == {"mean 0", "mean 0.1"}


def test_missing_values_are_named():
    X = pd.DataFrame({"size": np.where(np.arange(300) % 3, np.arange(300), np.nan)})
    table = describe_neurons(make_fast_classifier(n_centers=2).fit(X, X["size"].isna()))
    assert table["where"].tolist() == ["size is 1 to 299", "size is missing"]


def test_a_long_list_of_categories_is_shown_as_its_complement():
    X = pd.DataFrame({"town": list("abcdef") * 50})
    model = make_fast_classifier(n_centers=2, linear_term=False).fit(X, X["town"] == "c")
    assert describe_neurons(model)["where"].tolist() == ["town is not c", "town is c"]


def test_the_display_shows_the_table(messy):
    table = describe_neurons(messy[0])
    display = NeuronDisplay.from_estimator(messy[0])
    bars = sorted(display.ax_.patches, key=lambda bar: bar.get_y())
    assert_allclose([bar.get_width() for bar in bars], 100 * table["share"])
    assert table["share"].sum() == pytest.approx(1)
    assert display.ax_.get_yticklabels()[0].get_text().split("\n") == table["where"].iloc[0].split(
        "; "
    )


@pytest.mark.parametrize("settings", [{"linear_term": True}, {"strategy": "joint"}])
@pytest.mark.parametrize("kind", ["binary", "classes", "target", "targets"])
def test_contributions_sum_to_the_output(kind, settings, iris):
    X, y = iris
    make = make_fast_regressor if "target" in kind else make_fast_classifier
    targets = {"binary": y == 1, "classes": y + 5, "target": 9.0 * y, "targets": X[:, :2]}[kind]
    model = make(**settings).fit(X, targets)
    X = np.vstack((X, np.random.default_rng(0).choice([-99, 99], (20, 4))))
    parts = contributions(model, X)
    expected = getattr(model, "decision_function", model.predict)(X)
    totals = parts.sum(axis=1) if expected.ndim == 1 else parts.T.groupby(level="output").sum().T
    assert_allclose(totals, expected, atol=1e-9)
    if kind == "target":
        assert_allclose(parts.iloc[:150, :9], model.transform(X[:150]) * model.output_weights_.T)
        is_limited = np.isin(expected, [0, 18])
        assert_allclose(parts["baseline"][:150][~is_limited[:150]], model.intercept_[0])


@pytest.mark.parametrize("n_rows", [150, 3000])
def test_scores_of_ordinary_rows_are_uniform(n_rows):
    X, y = make_messy_table(n_rows + 4000, seed=2)
    scores = make_fast_regressor(max_iter=1).fit(X[:n_rows], y[:n_rows]).score_samples(X[n_rows:])
    assert (0.003 if n_rows > 1000 else 0) <= (scores < 0.01).mean() < 0.03
    assert (scores < 0.5).mean() == pytest.approx(0.5, abs=0.1) and scores.max() <= 1


@pytest.mark.parametrize(
    "changes", [{"size": -9999}, {"town": "Kiel"}, {"member": 1000}, {"wait": None}]
)
def test_a_value_that_prediction_clips_is_anomalous(changes, messy):
    model, X = messy
    assert model.score_samples(X.assign(**changes)).max() < 0.005


def test_an_unusual_combination_is_anomalous():
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=(500, 1)) + 0.1 * rng.normal(size=(500, 3)), np.full(500, 7)]
    for scale in (True, False):
        model = make_fast_regressor(scale=scale).fit(X, rng.normal(size=500))
        typical, odd, changed = model.score_samples([[1, 1, 1, 7], [1, -1, 1, 7], [1, 1, 1, 8]])
        assert typical > 0.5 and max(odd, changed) < 0.001


def test_repeated_rows_are_not_anomalous():
    X = np.tile([[0], [1]], (500, 1))
    assert make_fast_classifier().fit(X, X[:, 0]).score_samples(X).min() > 0.4


def test_files_and_onnx_keep_everything(messy, tmp_path):
    model = messy[0]
    X = make_messy_table(200, seed=1)[0].replace("Oslo", "Kiel")
    skgwo.save(model, tmp_path / "model.json")
    loaded = skgwo.load(tmp_path / "model.json")
    assert_array_equal(loaded.feature_importances_, model.feature_importances_)
    assert_array_equal(loaded.score_samples(X), model.score_samples(X))
    assert_frame_equal(describe_neurons(loaded), describe_neurons(model))
    graph = to_onnx(model, score_samples=True)
    assert_allclose(
        run_onnx(graph, **make_onnx_inputs(graph, X))[-1][:, 0], model.score_samples(X), rtol=1e-3
    )


def test_old_files_ask_to_be_refitted():
    model = skgwo.load(Path(__file__).parent / "saved_models/v1/per_feature_widths.model.json")
    X = np.zeros((1, model.n_features_in_))
    for use in (
        lambda: model.feature_importances_,
        lambda: model.score_samples(X),
        lambda: describe_neurons(model),
        lambda: to_onnx(model, score_samples=True),
    ):
        with pytest.raises(ValueError, match=r"version 1.*Refit"):
            use()
    assert contributions(model, X).shape[0] == 1


def test_importances_of_wide_data_come_from_fewer_rows_and_still_hold(monkeypatch):
    monkeypatch.setattr("skgwo._diagnostics.MAX_PERMUTED_VALUES", 1)
    X = np.random.default_rng(0).normal(size=(1000, 4))
    model = make_fast_regressor().fit(X, 2 * X[:, 1] + X[:, 3])
    assert model.feature_importances_ == pytest.approx([0, 0.8, 0, 0.2], abs=0.07)


@pytest.mark.parametrize(
    ("chosen", "phrase"),
    [((0, 1), "is a or b"), ((0, 1, 2, 3), "is not e"), ((0, 1, 2), "is neither d nor e")],
)
def test_categories_are_named_the_shorter_way(chosen, phrase):
    features = FeatureMap(*np.zeros((4, 0)), None, {0: Column("category", tuple("abcde"))})
    assert _format_condition(Condition(0, chosen, "category"), "hull", features) == f"hull {phrase}"


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        (lambda X: X["home"].isin([-9, 47]), {"home", "-9", "47"}),
        (
            lambda X: X["when"].dt.day_of_week > 4,
            {"the", "weekday", "of", "when", "Saturday", "Sunday"},
        ),
        (lambda X: X["when"].dt.hour == 17, {"the", "hour", "of", "when", "17"}),
        (
            lambda X: X["when"].dt.day_of_year.between(124, 151),
            {"the", "month", "of", "when", "May"},
        ),
    ],
)
def test_ids_and_cycles_are_named(rule, words, tmp_path):
    X = make_level_table(2000)[0]
    model = make_fast_classifier(n_centers=2, linear_term=False, alpha=0.3).fit(X, rule(X))
    skgwo.save(model, tmp_path / "model.json")
    where = describe_neurons(skgwo.load(tmp_path / "model.json"))["where"].iloc[1]
    assert set(where.split(";")[0].split()) - {"is", "or"} == words
    assert model.feature_importances_[int("when" in words)] > 0.99


def test_an_unseen_id_is_anomalous():
    X, y = make_level_table(1000)
    model = make_fast_regressor().fit(X, y)
    assert model.score_samples(X.assign(home=1)).max() < 0.005 < np.median(model.score_samples(X))


def test_importances_follow_the_weights():
    X = np.random.default_rng(0).normal(size=(2000, 3))
    X[:, 0] = X[:, 0] > 0
    y = np.where(X[:, 0], X[:, 1], X[:, 2])
    weights = np.where(X[:, 0], 4.5, 0.5)
    importances = make_fast_regressor(max_iter=40).fit(X, y, weights).feature_importances_
    assert importances[1] / importances[2] == pytest.approx(9, rel=0.4)


def test_scores_are_calibrated_on_rows_that_the_links_have_not_seen():
    # Among so many columns, each finds two that seem to explain it in so few rows.
    X = np.random.default_rng(0).normal(size=(1060, 100))
    scores = make_fast_regressor(max_iter=1).fit(X[:60], X[:60, 0]).score_samples(X[60:])
    assert np.median(scores) > 0.3
