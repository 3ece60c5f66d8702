"""Pipelines, thresholds and searches: saved, exported and explained as they were validated."""

import json
import re

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from c_programs import run_integer_models, run_models
from helpers import (
    make_fast_classifier,
    make_fast_regressor,
    make_messy_table,
    make_onnx_inputs,
    run_onnx,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logit
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.feature_selection import SelectFromModel, SelectKBest, VarianceThreshold, f_regression
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    ShuffleSplit,
    TunedThresholdClassifierCV,
)
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler

import skgwo
from skgwo.__main__ import main
from skgwo._wrappers import ColumnSelector
from skgwo.datasets import make_sonar_echoes
from skgwo.export import to_c, to_int16, to_onnx
from skgwo.inspection import contributions, describe_neurons, to_shap
from skgwo.plotting import ConvergenceDisplay, NetworkDisplay, NeuronDisplay, WaterfallDisplay
from skgwo.preprocessing import SpectralEnvelope

STEPS = [
    StandardScaler(),
    StandardScaler(with_std=False),
    RobustScaler(with_centering=False),
    MinMaxScaler((2, 5)),
    MaxAbsScaler(),
    VarianceThreshold(),
    SelectKBest(f_regression, k=3),
    SelectFromModel(ExtraTreesRegressor(3, random_state=0), max_features=3, threshold=-np.inf),
    PCA(3),
    PCA(3, whiten=True, svd_solver="full"),
    "passthrough",
]
THRESHOLDS = [
    lambda model: FixedThresholdClassifier(model, threshold=0.2),
    lambda model: FixedThresholdClassifier(model, threshold=0.3, pos_label=2),
    lambda model: FixedThresholdClassifier(
        model, threshold=1.0, response_method="decision_function"
    ),
    lambda model: FixedThresholdClassifier(model, pos_label=2, response_method="decision_function"),
    lambda model: TunedThresholdClassifierCV(
        model, scoring=make_scorer(f1_score, pos_label=2), cv=0.3, random_state=0
    ),
]


def make_data(seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(200, 5))
    y = X[:, 0] + np.sin(2 * X[:, 1]) + rng.normal(size=200)
    return pd.DataFrame(X * [10, 0.1, 1, 3, 1] + [100, 0, -5, 0, 1], columns=list("abcde")), y


def reload_model(model, directory):
    skgwo.save(model, directory / "model.json")
    return skgwo.load(directory / "model.json")


def wrap_in_search(model):
    return GridSearchCV(model, {}, cv=ShuffleSplit(1, test_size=0.2, random_state=0))


@st.composite
def draw_nesting(draw, has_classes):
    make_network = make_fast_classifier if has_classes else make_fast_regressor
    model = make_network(n_centers=3, max_iter=4)
    kinds = ["pipeline", "pipeline", "search", *["threshold"] * has_classes]
    for kind in draw(st.lists(st.sampled_from(kinds), min_size=1, max_size=3)):
        if kind == "pipeline":
            steps = clone(
                draw(st.lists(st.sampled_from(STEPS), min_size=1, max_size=2)), safe=False
            )
            model = make_pipeline(make_pipeline(*steps, "passthrough"), model)
        else:
            model = (wrap_in_search if kind == "search" else draw(st.sampled_from(THRESHOLDS)))(
                model
            )
    return model


@settings(max_examples=40)
@given(st.data(), st.booleans(), st.booleans(), st.integers(0, 99))
def test_python_json_onnx_and_c_agree(tmp_path_factory, data, has_classes, is_frame, seed):
    directory = tmp_path_factory.mktemp("wrapped")
    X, y = make_data(seed)
    X = X if is_frame else X.to_numpy(np.float32)
    model = data.draw(draw_nesting(has_classes)).fit(
        X, np.where(y > 0.5, 7, 2) if has_classes else y
    )
    expected = model.predict(X)
    loaded = reload_model(model, directory)
    assert_array_equal(loaded.predict(X), expected, strict=True)
    assert to_c(loaded) == to_c(model)

    rows = np.asarray(X, float)
    onnx_outputs = run_onnx(to_onnx(loaded, dtype=np.float64), X=rows)
    (c_outputs,) = run_models({"model": (loaded, rows)}, "fast", directory)
    if has_classes:
        probabilities = model.predict_proba(X)
        assert_array_equal(loaded.predict_proba(X), probabilities)
        assert_allclose(onnx_outputs[1], probabilities, atol=1e-4)
        assert_allclose(c_outputs[:, :2], probabilities, atol=2e-4)
        assert_array_equal(onnx_outputs[0], expected)
        assert_array_equal(model.classes_[c_outputs[:, 2].astype(int)], expected)
    else:
        assert_allclose(onnx_outputs[0][:, 0], expected, atol=1e-3)
        assert_allclose(c_outputs[:, 0], expected, atol=2e-3)


@pytest.mark.parametrize("threshold", [0.0, 1.0, 1.5, -np.inf])
def test_extreme_thresholds(threshold, tmp_path):
    X, y = make_data()
    network = FrozenEstimator(make_fast_classifier().fit(X, y > 0))
    model = FixedThresholdClassifier(network, threshold=threshold)
    loaded = reload_model(model, tmp_path)
    assert_array_equal(loaded.predict(X), np.full(200, threshold <= 0))
    assert_array_equal(run_onnx(to_onnx(loaded), X=X.to_numpy("f4"))[0], model.predict(X))


def test_a_loaded_pipeline_can_be_refitted_and_exported_from_the_command_line(tmp_path, capsys):
    X, y = make_data()
    X["empty"] = np.nan
    selector = SelectFromModel(make_fast_regressor(), max_features=2, threshold=-np.inf)
    with pytest.warns(RuntimeWarning):
        model = Pipeline(
            [("scale", RobustScaler()), ("keep", selector), ("net", make_fast_regressor())]
        ).fit(X, y)
    loaded = reload_model(model, tmp_path)
    assert list(loaded.named_steps) == ["scale", "keep", "net"]
    assert_array_equal(loaded["scale"].center_, model["scale"].center_)
    assert loaded[:-1].get_feature_names_out().tolist() == ["a", "b"]
    with pytest.warns(RuntimeWarning):
        assert_array_equal(clone(loaded).fit(X, y).predict(X), model.predict(X))
    main(["export", str(tmp_path / "model.json"), "--to", "c"])
    assert capsys.readouterr().out == to_c(model)


@pytest.mark.filterwarnings("ignore:The high-cardinality")
def test_text_passes_through_a_selector(tmp_path):
    X, y = make_messy_table(300)
    selector = ColumnSelector((0, 1, 4)).set_output(transform="pandas")
    model = make_pipeline(selector, make_fast_regressor()).fit(X, y)
    assert_array_equal(reload_model(model, tmp_path).predict(X), model.predict(X))
    graph = to_onnx(model, dtype=np.float64)
    (actual,) = run_onnx(graph, **make_onnx_inputs(graph, X[["size", "town", "day"]]))
    assert_allclose(actual[:, 0], model.predict(X), atol=1e-6)
    assert "town is" in " ".join(describe_neurons(model)["where"])


def test_shapley_values_are_in_the_users_columns():
    X, y = make_data()
    original = X.copy()
    steps = StandardScaler(), SelectKBest(k=2), MinMaxScaler(copy=False)
    model = wrap_in_search(make_pipeline(*steps, make_fast_classifier())).fit(X, y > 0)
    parts = contributions(model, X, by="column", background=X[:1])
    assert parts.columns.tolist() == [*"abcde", "baseline"] and not parts[list("cde")].any(
        axis=None
    )
    assert_allclose(parts.sum(axis=1), model.decision_function(X), atol=1e-9)
    # With two columns, a Shapley value is the mean of two differences.
    only_a, only_b = (model.decision_function(X.assign(**{name: X[name][0]})) for name in "ba")
    both = model.decision_function(X)
    assert_allclose(parts["a"], (only_a - both[0] + both - only_b) / 2, atol=1e-9)
    assert X.equals(original)
    pytest.importorskip("shap")
    explanation = to_shap(model, X)
    assert explanation.feature_names == list("abcde")
    assert_array_equal(explanation.data, X)


def test_a_step_that_works_in_place_does_not_modify_the_input():
    X, y = make_data()
    model = make_pipeline(StandardScaler(copy=False), make_fast_regressor()).fit(
        X.to_numpy(copy=True), y
    )
    rows = X.to_numpy(copy=True)
    contributions(model, rows, by="column", background=rows)
    assert_array_equal(rows, X)


def test_neuron_rules_are_in_the_users_units():
    X, _ = make_data()
    model = make_pipeline(StandardScaler(), SelectKBest(k=1), make_fast_classifier(n_centers=2))
    table = describe_neurons(model.fit(X[list("edcba")], X["a"] > 100), X[list("edcba")])
    for vote, where in zip(table["votes_for"], table["where"], strict=True):
        name, _, low, _, high = where.split()
        assert name == "a" and abs(float(low if vote else high) - 100) < 3


def test_after_pca_the_columns_are_its_components():
    X, y = make_data()
    model = make_pipeline(StandardScaler(), PCA(3), RobustScaler(), make_fast_regressor()).fit(X, y)
    parts = contributions(model, X, by="column")
    assert parts.columns.tolist() == ["pca0", "pca1", "pca2", "baseline"]
    assert_allclose(parts.sum(axis=1), model.predict(X))
    display = WaterfallDisplay.from_estimator(model, X[:1], background=X)
    assert_allclose(display.values, model[:2].transform(X[:1])[0])
    plt.close("all")


def test_the_waterfall_marks_the_threshold_and_explains_its_class():
    X, y = make_data()
    model = FixedThresholdClassifier(
        make_pipeline(StandardScaler(), make_fast_classifier()), threshold=0.1
    )
    probabilities = model.fit(X, np.where(y > 0, "yes", "no")).predict_proba(X)[:, 1]
    row = X.iloc[[abs(probabilities - 0.3).argmin()]]
    display = WaterfallDisplay.from_estimator(model, row, background=X)
    assert display.xlabel == "Log odds of yes" and display.values == row.iloc[0].tolist()
    assert display.ax_.lines[-1].get_xdata()[0] == pytest.approx(logit(0.1))
    opposite = WaterfallDisplay.from_estimator(model, row, background=X, output="no")
    assert opposite.threshold == pytest.approx(logit(0.9))
    assert len(NeuronDisplay.from_estimator(model).table) == 9
    assert len(NetworkDisplay.from_estimator(model, X).points) == 200
    assert list(ConvergenceDisplay.from_estimator(model).curves) == ["gwo"]
    plt.close("all")


def test_spectral_envelope_is_saved_and_explained_but_not_exported(tmp_path):
    X, y = make_sonar_echoes(40, random_state=0)
    model = make_pipeline(SpectralEnvelope(12), make_fast_classifier()).fit(X, y)
    loaded = reload_model(model, tmp_path)
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    parts = contributions(loaded, X, by="column")
    assert parts.columns[:-1].tolist() == model[0].get_feature_names_out().tolist()
    for export in (to_c, to_onnx):
        with pytest.raises(ValueError, match=r"'spectralenvelope' \(SpectralEnvelope\): it is not"):
            export(model)


@pytest.mark.parametrize(
    "consume", [to_c, to_onnx, describe_neurons, lambda model: skgwo.save(model, "unused.json")]
)
def test_an_unsupported_step_is_named_with_what_is_supported(consume):
    model = Pipeline([("fill", SimpleImputer()), ("net", make_fast_regressor())]).fit(*make_data())
    with pytest.raises(TypeError, match=r"step 'fill' \(SimpleImputer\).*StandardScaler.*PCA"):
        consume(model)
    with pytest.raises(TypeError, match=r"GridSearchCV.*best_estimator_"):
        consume(wrap_in_search(make_fast_regressor()))


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        (("steps", 0, "class"), "os.system", "cannot be of the class"),
        (("steps", 0, "n_features"), 2**40, "at most"),
        (("steps", 0, "feature_names"), ["a"], "must be 5 strings"),
        (("steps", 0, "settings", "indices"), [0], "must have the 4 outputs"),
        (("steps", 1, "attributes", "mean_", "values"), [0, 1], "inconsistent"),
        (("steps", 1, "attributes", "mean_", "dtype"), "object", "'dtype' must be"),
        (("threshold", "positive_index"), 2, "0 or 1"),
        (("threshold", "response_method"), "fit", "'response_method' must"),
    ],
)
def test_a_damaged_entry_is_named(path, value, message, tmp_path):
    X, y = make_data()
    pipeline = make_pipeline(SelectKBest(k=4), PCA(2), make_fast_classifier(max_iter=1))
    skgwo.save(FixedThresholdClassifier(pipeline).fit(X, y > 0), file := tmp_path / "model.json")
    entry = document = json.loads(file.read_text())
    for key in path[:-1]:
        entry = entry[key]
    entry[path[-1]] = value
    file.write_text(json.dumps(document))
    with pytest.raises(ValueError, match=message):
        skgwo.load(file)


@pytest.mark.parametrize("kind", ["interval", "id"])
def test_lookups_on_principal_components_are_exported(kind, tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 3)) * [9, 3, 1]
    y = np.floor(PCA(1).fit_transform(X)[:, 0] / 6) % 2
    if kind == "id":
        stores = rng.integers(60, size=1500)
        X = X[stores]
        y = rng.normal(size=60)[stores] + rng.normal(0, 0.1, 1500)
    model = make_pipeline(PCA(2), make_fast_regressor()).fit(X, y)
    assert kind in [lookup.kind for lookup in model[-1].network_.features.lookups]
    assert_allclose(
        run_onnx(to_onnx(model), X=X.astype("f4"))[0][:, 0], model.predict(X), atol=1e-3
    )
    assert_allclose(
        run_models({"model": (model, X)}, "c", tmp_path)[0][:, 0], model.predict(X), atol=1e-3
    )
    if kind == "id":
        with pytest.raises(ValueError, match="principal component as ids"):
            to_c(model, dtype="int16")
    else:
        (results,) = run_integer_models({"model": (model, to_int16(model, X))}, "c", tmp_path)
        scale = float(re.search(r"OUTPUT_SCALE (\d+)", to_c(model, dtype="int16"))[1])
        assert np.mean(abs(results[:, 0] / scale - model.predict(X)) < 0.02) > 0.99
