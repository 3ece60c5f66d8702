"""Pipelines and thresholds in C, in both arithmetics."""

import numpy as np
import pandas as pd
import pytest
from c_programs import assert_close_in_integers, run_integer_models, run_models
from helpers import make_fast_classifier, make_fast_regressor
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import PCA
from sklearn.feature_selection import RFE, SelectFromModel, SelectKBest, VarianceThreshold
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    MaxAbsScaler,
    MinMaxScaler,
    Normalizer,
    RobustScaler,
    StandardScaler,
)

from skgwo.export import to_c, to_int16

PREPROCESSORS = {
    "standard": [StandardScaler()],
    "uncentred": [StandardScaler(with_mean=False), "passthrough", RobustScaler()],
    "clipped": [MaxAbsScaler(), MinMaxScaler((2, 5), clip=True)],
    "selected": [VarianceThreshold(), StandardScaler(), SelectKBest(k=3)],
    "sensors": [SelectFromModel(make_fast_classifier(), max_features=2)],
    "pca": [PCA(3)],
    "whitened": [
        make_pipeline(RFE(make_fast_classifier(), n_features_to_select=5), StandardScaler())
    ],
    "twice": [StandardScaler(), PCA(5), MinMaxScaler(), SelectKBest(k=4), PCA(3), RobustScaler()],
}
PREPROCESSORS["whitened"].append(PCA(4, whiten=True))


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    z = rng.normal(size=(500, 6))
    X = np.round(z * [1, 100, 3, 200, 9, 50] + [0, 500, 9, -50, 0, 99]) * [1, 1, 1, 1, 0.01, 1]
    y = np.where(z[:, 1] + np.sin(z[:, 3]) + rng.normal(0, 0.5, 500) > 0.3, "yes", "no")
    return pd.DataFrame(np.c_[np.ones(500), X]).add_prefix("sensor "), y


def check_both(model, X, directory):
    (actual,) = run_models({"model": (model, X.to_numpy())}, "c", directory)
    assert_allclose(actual[:, :2], model.predict_proba(X), atol=2e-4)
    assert_array_equal(model.classes_[actual[:, 2].astype(int)], model.predict(X))
    (integer_results,) = run_integer_models({"model": (model, to_int16(model, X))}, "c", directory)
    assert_close_in_integers(model, X, integer_results)
    return actual[:, -1]


@pytest.mark.filterwarnings("ignore:Features|invalid value")
@pytest.mark.parametrize("front", PREPROCESSORS)
def test_steps_are_folded(front, data, tmp_path):
    X, y = data
    model = make_pipeline(*PREPROCESSORS[front], make_fast_classifier())
    scores = check_both(model.fit(X[:100], y[:100]), X, tmp_path)
    assert_allclose(scores, model.score_samples(X), rtol=5e-3, atol=1e-25)


@pytest.mark.parametrize("front", ["standard", "clipped"])
def test_integers_pass_as_they_are_before_a_scaler(front, data):
    X = data[0].drop(columns="sensor 5")
    y = data[1]
    model = make_pipeline(*PREPROCESSORS[front], make_fast_classifier(scale=False)).fit(X, y)
    assert_array_equal(to_int16(model, X), X)


def test_dropped_columns_are_not_read_and_text_is_kept(data, tmp_path):
    X = data[0].assign(kind=np.where(data[0]["sensor 1"] > 0, "a", "b"), note="none")
    y = X["sensor 2"] / 50 + 3 * (X["kind"] == "a")
    selector = SelectFromModel(make_fast_regressor(), max_features=2).set_output(transform="pandas")
    model = make_pipeline(selector, make_fast_regressor()).fit(X.drop(columns="sensor 1"), y)
    X = X.drop(columns="sensor 1")
    assert to_c(model, dtype="int16").count("not needed to predict") == 6
    (actual,) = run_integer_models({"model": (model, to_int16(model, X))}, "c", tmp_path)
    assert_close_in_integers(model, X, actual)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda m: FixedThresholdClassifier(m, threshold=0.9),
        lambda m: FixedThresholdClassifier(m, threshold=0.9, pos_label="no"),
        lambda m: FixedThresholdClassifier(m, threshold=0),
        lambda m: FixedThresholdClassifier(m, threshold=-2, response_method="decision_function"),
        lambda m: make_pipeline(StandardScaler(), FixedThresholdClassifier(m, threshold=0.1)),
        lambda m: TunedThresholdClassifierCV(
            make_pipeline(StandardScaler(), m), scoring=make_scorer(f1_score, pos_label="no"), cv=2
        ),
    ],
)
def test_thresholds(wrap, data, tmp_path):
    check_both(wrap(make_fast_classifier()).fit(*data), data[0], tmp_path)


def test_a_threshold_on_a_frozen_model(data, tmp_path):
    frozen = FrozenEstimator(make_fast_classifier().fit(*data))
    check_both(FixedThresholdClassifier(frozen, threshold=0.2), data[0], tmp_path)


def test_other_steps_are_rejected_by_name(data):
    with pytest.raises(TypeError, match=r"'normalizer' .Normalizer"):
        to_c(make_pipeline(Normalizer(), make_fast_classifier()).fit(*data))
    with pytest.raises(ValueError, match=r"'pca' .PCA.: it follows a scaler with clip"):
        to_c(make_pipeline(MinMaxScaler(clip=True), PCA(2), make_fast_classifier()).fit(*data))
    with pytest.raises(ValueError, match="'x1' as categories"):
        to_c(
            make_pipeline(StandardScaler(), make_fast_classifier(categorical_features=[1])).fit(
                *data
            )
        )
    with pytest.raises(TypeError, match="not support the step 'pca'"):
        to_c(make_pipeline(StandardScaler(), PCA()).fit(*data))
