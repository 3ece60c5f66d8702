from dataclasses import replace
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
from numpy.testing import assert_allclose
from sklearn.datasets import load_digits, load_wine

import skgwo
from skgwo.export import to_onnx


def append_far_rows(X, dtype=np.float32):
    huge = np.full_like(X[:1], np.finfo(dtype).max)
    return np.vstack([X, *(factor * X[:20] for factor in (1.5, 3, -10, 1e6)), huge]).astype(dtype)


def assert_same_classifier(model, X):
    graph = to_onnx(model, dtype=X.dtype)
    labels, probabilities = run_onnx(graph, X=X)
    assert {node.domain for node in graph.graph.node} == {""}
    assert labels.tolist() == model.predict(X).tolist()
    assert_allclose(probabilities, model.predict_proba(X), atol=5e-5)


@pytest.mark.parametrize(
    "labels", [["é", "b", "c"], [7, -3, 2**40], [True, False, False], [1.0, 2.0, 5.0]]
)
@pytest.mark.parametrize(
    "settings", [{}, {"scale": False}, {"strategy": "joint"}, {"n_centers": 1}]
)
def test_unscaled_data_and_far_rows(labels, settings):
    X, y = load_wine(return_X_y=True)
    assert_same_classifier(
        make_fast_classifier(**settings).fit(X, np.array(labels)[y]), append_far_rows(X)
    )


def test_many_classes_and_constant_columns():
    X, y = load_digits(return_X_y=True)
    assert_same_classifier(make_fast_classifier().fit(X[:500], y[:500]), append_far_rows(X))


def test_the_shrinkage_of_older_files(iris):
    model = make_fast_classifier().fit(*iris)
    model.network_ = replace(model.network_, reach=0.9)
    assert_same_classifier(model, iris[0])


def test_per_feature_widths():
    model = skgwo.load(Path(__file__).parent / "saved_models/v1/per_feature_widths.model.json")
    assert model.gamma_.ndim == 2
    X = np.random.default_rng(0).normal(size=(200, model.n_features_in_))
    assert_same_classifier(model, append_far_rows(X))


@pytest.mark.parametrize("scale", [True, False])
def test_double_input_keeps_large_offsets(scale, iris):
    X = iris[0] + 1e9
    assert_same_classifier(
        make_fast_classifier(scale=scale).fit(X, iris[1]), append_far_rows(X, np.float64)
    )


@pytest.mark.parametrize("targets", [3, slice(2, 4)])
def test_regressor(targets, iris):
    X = append_far_rows(iris[0][:, :2])
    model = make_fast_regressor().fit(X[:150], 1000 * iris[0][:, targets])
    assert_allclose(
        run_onnx(to_onnx(model), X=X)[0], model.predict(X).reshape(len(X), -1), atol=0.01
    )


def get_input_dtype(graph):
    return {1: np.float32, 11: np.float64}[graph.graph.input[0].type.tensor_type.elem_type]


@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize(
    ("offset", "span", "dtype"),
    [(0, 600, "f4"), (1.7e9, 600, "f8"), (48.85, 1e-3, "f8"), (0, 1e60, "f8"), (0, 1e-42, "f8")],
)
def test_the_default_precision_holds_the_features(offset, span, dtype, scale):
    X = offset + span * np.random.default_rng(0).random((300, 1))
    model = make_fast_classifier(scale=scale).fit(X, np.sin(20 * (X[:, 0] - offset) / span) > 0)
    graph = to_onnx(model)
    assert get_input_dtype(graph) == np.dtype(dtype)
    assert_allclose(run_onnx(graph, X=X.astype(dtype))[1], model.predict_proba(X), atol=1e-4)
    if dtype == "f8":
        with pytest.raises(ValueError, match=r"too few digits for \['x0'\]"):
            to_onnx(model, dtype=np.float32)


def test_integer_years_need_no_double_but_a_large_target_does():
    years = 2020.0 + np.arange(100)[:, None] % 3
    assert get_input_dtype(to_onnx(make_fast_regressor().fit(years, years[:, 0] % 2))) == np.float32
    assert (
        get_input_dtype(to_onnx(make_fast_regressor().fit(years, 1e9 + years[:, 0]))) == np.float64
    )


def test_labels_that_onnx_cannot_hold_are_rejected(iris):
    labels = np.array([1, 2, 2**63 + 1], dtype=np.uint64)
    with pytest.raises(ValueError, match="int64"):
        to_onnx(make_fast_classifier().fit(iris[0], labels[iris[1]]))


@pytest.mark.parametrize(
    "settings", [{"linear_term": True}, {"scale": False}, {"strategy": "joint"}]
)
@pytest.mark.parametrize("columns", [slice(None), ["town"], ["name"]])
def test_tables(settings, columns):
    X, y = make_messy_table(300)
    new, _ = make_messy_table(200, seed=1)
    new.loc[:6, "town"] = [" OSLO\u00a0", "łÓDŹ", "Kiel", "axb", "c", "Oslo\nx", "  "]
    X, new = (
        table.loc[:, columns].rename(columns={"kind": "label", "size": "v0"}) for table in (X, new)
    )
    regressor = make_fast_regressor(**settings).fit(X, y)
    classifier = make_fast_classifier(**settings).fit(X, y > 3)
    for predict in (regressor.predict, classifier.predict_proba):
        graph = to_onnx(predict.__self__)
        found = run_onnx(graph, **make_onnx_inputs(graph, new))[-1]
        assert_allclose(found, predict(new).reshape(200, -1), atol=1e-4)


@pytest.mark.parametrize("scale", [True, False])
def test_ids_cycles_and_slopes(scale):
    X, y = make_level_table(1500)
    new = make_level_table(500, seed=1)[0].replace({"s3": "new", 5: 6})
    new = new.mask(np.random.default_rng(0).random(new.shape) < 0.05)
    model = make_fast_regressor(scale=scale).fit(X, y)
    graph = to_onnx(model, score_samples=True)
    predictions, scores = run_onnx(graph, **make_onnx_inputs(graph, new))
    assert len(model.network_.features.lookups) == 5
    assert_allclose(predictions[:, 0], model.predict(new), atol=1e-6)
    assert_allclose(scores[:, 0], model.score_samples(new), rtol=1e-6)
    with pytest.raises(ValueError, match=r"too few digits for .*'when'"):
        to_onnx(model, dtype=np.float32)


def test_thousands_of_long_names_are_matched_without_warnings(capfd):
    rng = np.random.default_rng(0)
    names = np.array([f"Shop no. {rng.bytes(12).hex()}" for _ in range(2500)], object)
    X = pd.DataFrame({"shop": names.repeat(3)})
    y = rng.normal(size=2500).repeat(3)
    model = make_fast_regressor(max_iter=1).fit(X, y + rng.normal(0, 0.1, 7500))
    graph = to_onnx(model)
    X = X[::30]
    assert_allclose(
        run_onnx(graph, **make_onnx_inputs(graph, X))[0][:, 0], model.predict(X), atol=1e-4
    )
    assert model.score(X, y[::30]) > 0.9 and capfd.readouterr() == ("", "")


@pytest.mark.parametrize("first_code", [0, 2**24])
def test_numeric_categories_and_missing_values_in_one_matrix(first_code):
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=400), first_code + rng.integers(7, size=400)]
    y = X[:, 0] + X[:, 1] % 3
    X[rng.random(X.shape) < 0.1] = np.nan
    model = make_fast_regressor(categorical_features=[1], linear_term=True).fit(X, y)
    graph = to_onnx(model)
    X = X + np.array([0, 1])
    assert_allclose(
        run_onnx(graph, X=X.astype(get_input_dtype(graph)))[0][:, 0], model.predict(X), atol=1e-4
    )
