"""Scaling and output layers against NumPy and scikit-learn."""

import numpy as np
import pytest
from helpers import make_fast_classifier
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import LogisticRegression, Ridge

from skgwo._features._column_statistics import compute_column_statistics
from skgwo._features._points import Points
from skgwo._model._losses import CrossEntropy
from skgwo._model._network import compute_activations
from skgwo._model._regression_losses import SquaredError
from skgwo._training._dataset import EncodedDataset
from skgwo.strategies._neuronwise._design_matrix import DesignMatrix
from skgwo.strategies._neuronwise._solver import refine_output_layer


def fit_map(X):
    return compute_column_statistics(X, np.arange(X.shape[0]))[0].features


def points(X):
    return Points(X, np.zeros(X.shape[1]))


def test_scaling_by_hand():
    X = np.array([[1, 5, 0.3], [2, 5, 0.1 + 0.2], [4, 5, 0.3], [8, 5, 0.3], [9, 5, 0.3]])
    features = fit_map(X)
    compressed = np.arcsinh((X[:, 0] - 4) / 9)  # 1 and 8 are the lower quartiles of 1, 2, 8, 9
    scaled = features.transform(X).toarray()
    assert_allclose(scaled, np.outer(compressed / compressed.std(), [1, 0, 0]))
    assert_allclose(features.inverse_transform(scaled), X)


def test_only_a_lone_extreme_is_winsorized():
    X = np.c_[[-9999, 1, 2, 3, 4, 5], [-9999, -9998, 2, 3, 4, 5]].astype(float)
    features = fit_map(X)
    assert_allclose([features.low, features.high], [[2 - np.e * (1 + 3), -9999], [5, 5]])


@given(arrays(float, (9, 4), elements=st.sampled_from([0, 0, 0, 1, -2.5, 7, 1e6])))
def test_sparse_scaling_equals_dense(X):
    padded = sparse.csr_array(np.c_[X, np.zeros((9, 70))])
    scaled = fit_map(padded).transform(padded)
    assert scaled.is_sparse
    assert_allclose(scaled.toarray()[:, :4], fit_map(X).transform(X).toarray(), atol=1e-7)


@pytest.mark.parametrize("gamma", [[0.5, 2.0], [[0.5, 1.0], [2.0, 3.0]]])
def test_activations_keep_their_digits_far_from_the_origin(gamma):
    gamma = np.array(gamma)
    X = np.array([[0, 1], [2, 0.5]])
    centers = np.array([[0, 0], [1, 1.0]])
    expected = np.exp(-(gamma.reshape(2, 1, -1) * (X - centers[:, None]) ** 2).sum(axis=2))
    assert_allclose(compute_activations(Points(X, np.full(2, 1e9)), centers + 1e9, gamma), expected)
    assert_allclose(compute_activations(points(sparse.csr_array(X)), centers, gamma), expected)
    assert not compute_activations(points(X + 1e300), centers, gamma).any()


def make_problem(n_rows, n_classes):
    rng = np.random.default_rng(0)
    hidden = rng.random((5, n_rows))
    y = (3 * hidden[:n_classes] + rng.gumbel(size=(n_classes, n_rows))).argmax(axis=0)
    targets = np.eye(n_classes)[:, y]
    weights = rng.random(n_rows)
    return DesignMatrix.from_activations(hidden, None, 0.5, None), EncodedDataset(
        points(hidden.T), targets, weights, y, y, y
    )


@pytest.mark.parametrize("n_classes", [2, 4])
def test_softmax_layer_is_logistic_regression(n_classes):
    hidden, rows = make_problem(200, n_classes)
    fit = refine_output_layer(CrossEntropy(n_classes), rows, hidden, np.zeros((n_classes, 6)), 20)
    # With two classes scikit-learn keeps one column, the difference of our two.
    oracle = LogisticRegression(alpha=0.25 if n_classes == 2 else 0.5, tol=1e-9)
    oracle.fit(rows.points.values, rows.strata, rows.weights)
    assert_allclose(fit.predictions.T, oracle.predict_proba(rows.points.values), atol=2e-3)


def test_linear_layer_is_ridge_regression():
    hidden, rows = make_problem(200, 3)
    fit = refine_output_layer(SquaredError(), rows, hidden, np.zeros((3, 6)), 1)
    oracle = Ridge(0.5).fit(rows.points.values, rows.targets.T, rows.weights)
    assert_allclose(fit.coef[:, :-1], oracle.coef_, atol=1e-6)


def test_the_output_layer_is_refitted_on_all_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40_000, 3))
    y = (X + rng.gumbel(size=X.shape)).argmax(axis=1)
    model = make_fast_classifier(alpha=0.1, max_iter=1, linear_term=False).fit(X, y)
    hidden = model.transform(X)
    oracle = LogisticRegression(alpha=0.1, solver="newton-cholesky", tol=1e-8).fit(hidden, y)
    assert abs(model.predict_proba(X) - oracle.predict_proba(hidden)).mean() < 0.002


@pytest.mark.parametrize("offset", [0, 1e6])
@pytest.mark.parametrize("scale", [1e-25, 1, 1e25])
@pytest.mark.parametrize("outlier", [0, 1e25])
def test_float32_rows_get_the_outputs_of_their_values(offset, scale, outlier):
    X = np.random.default_rng(0).normal(size=(300, 12))
    y = np.sin(2 * X[:, 0]) > X[:, 1]
    X[0, 1] += outlier / max(scale, 1)
    X[1, 1] = np.nan
    X = ((X + offset) * scale).astype(np.float32)
    network = make_fast_classifier().fit(X, y).network_
    expected = network.compute_outputs(network.features.transform(X)).T  # with every coordinate
    assert not network.features.active_mask.all()
    np.testing.assert_allclose(network.outputs(X.astype(float)), expected, atol=1e-10)
    np.testing.assert_allclose(network.outputs(X), expected, atol=1e-4)
