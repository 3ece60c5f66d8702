"""Ordinary but awkward data, at the default settings."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_wine, make_blobs, make_moons

from skgwo import GWORBFClassifier


def fit_classifier(X, y, **settings):
    return GWORBFClassifier(**{"random_state": 0} | settings).fit(X, y)


def compute_test_score(X, y, n_train, **settings):
    return fit_classifier(X[:n_train], y[:n_train], **settings).score(X[n_train:], y[n_train:])


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@pytest.fixture
def moons():
    return make_moons(700, noise=0.15, random_state=1)


@pytest.fixture
def wine(rng):
    X, y = load_wine(return_X_y=True)
    order = rng.permutation(len(y))
    return X[order], y[order]


@pytest.mark.parametrize("outlier", [1e5, -1e300])
@pytest.mark.parametrize("columns", [[0], [0, 1]])
def test_outliers(outlier, columns, moons):
    moons[0][0, columns] = outlier
    assert compute_test_score(*moons, 200) > 0.95


def test_outliers_without_scaling(moons):
    moons[0][0] = 1e30
    assert compute_test_score(*moons, 200, scale=False) > 0.95
    with pytest.raises(ValueError, match="scale=True"):
        fit_classifier(1e200 * moons[0], moons[1], scale=False)


def test_heavy_tails(moons):
    assert compute_test_score(np.exp(3 * moons[0]), moons[1], 200) > 0.93


def test_rare_indicator_columns(moons, rng):
    towns = np.eye(60)[np.minimum(rng.geometric(0.2, 700), 59)]
    assert compute_test_score(np.hstack((moons[0], towns)), moons[1], 300) > 0.92


def test_sparse_word_counts(rng):
    y = np.arange(600) % 3
    rates = np.full((3, 900), 0.01) + np.kron(np.eye(3, 30), np.full(30, 0.12))
    assert compute_test_score(sparse.csr_array(rng.poisson(rates[y])), y, 300) > 0.88


def test_noisy_labels_get_a_stronger_penalty():
    scores = []
    log_ratios = []
    for seed in range(10):
        X, y = make_moons(700, noise=0.15, random_state=seed)
        rng = np.random.default_rng(seed)
        X = np.hstack((X, rng.normal(size=(700, 1))))
        model = fit_classifier(X[:300], y[:300] ^ (rng.random(300) < 0.25))
        scores.append(model.score(X[300:], y[300:]))
        log_ratios.append(np.log10(model.alpha_ / fit_classifier(X[:300], y[:300]).alpha_))
    # Validation on 200 rows is noisy, so the claim is about the mean over data sets.
    assert np.mean(scores) > 0.88 and np.mean(log_ratios) > 0.25


def test_repeating_noisy_rows_does_not_change_the_model(moons, rng):
    X = moons[0][:300]
    y = moons[1][:300] ^ (rng.random(300) < 0.25)
    assert (
        fit_classifier(np.tile(X, (3, 1)), np.tile(y, 3)).loss_curve_
        == fit_classifier(X, y).loss_curve_
    )


def test_thirty_rows(wine):
    assert compute_test_score(*wine, 30) > 0.9


def test_irrelevant_features_around_an_interaction(rng):
    X = rng.uniform(-1, 1, (900, 25))
    assert compute_test_score(X, X[:, 0] * X[:, 1] > 0, 400) > 0.9


def test_wide_data(rng):
    y = np.arange(300) % 2
    X = rng.normal(size=(300, 1200))
    X[:, -30:] += y[:, None]
    assert compute_test_score(X, y, 80) > 0.93


def test_classes_of_one_or_two_rows():
    X, y = make_blobs([40, 40, 2, 1], centers=[[0, 0], [6, 0], [0, 9], [9, 9]], random_state=0)
    assert fit_classifier(X, y).score(X, y) > 0.97


def test_a_repeated_truth_table():
    X = np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (50, 1))
    model = fit_classifier(X, X[:, 0] ^ X[:, 1])
    assert_allclose(model.predict_proba(X[:4])[:, 1], [0, 1, 1, 0], atol=0.1)


def test_units_of_the_columns_do_not_matter(wine):
    X, y = wine
    assert compute_test_score(X * np.logspace(-9, 9, 13) + np.logspace(-3, 15, 13), y, 90) > 0.93


@pytest.mark.parametrize("seed", range(4))
def test_never_confidently_wrong_beyond_a_class(seed):
    X, y = make_blobs(300, centers=[[0, 0, 0], [0, 0, 2.5]], random_state=seed)
    model = fit_classifier(X, y, random_state=seed)
    distances = np.geomspace(4, 1000, 30)
    assert model.predict_proba(np.outer(-distances, [0, 0, 1]))[:, 1].max() < 0.65
    assert model.predict_proba(np.outer(2.5 + distances, [0, 0, 1]))[:, 0].max() < 0.65


def test_the_chosen_alpha_reproduces_the_model(wine):
    auto = fit_classifier(*wine)
    assert_array_equal(fit_classifier(*wine, alpha=auto.alpha_).centers_, auto.centers_)
