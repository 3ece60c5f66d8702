import numpy as np
import pytest
from helpers import make_fast_classifier, make_fast_regressor
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_blobs
from sklearn.metrics import log_loss, recall_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from skgwo.optimizers import Optimizer
from skgwo.strategies import Joint
from skgwo.strategies._neuronwise._neuron_search import (
    NeuronObjective,
    NeuronOffsets,
    PartialledLeastSquares,
)


class Idle(Optimizer):
    def start(self, bounds, max_iter, **settings):
        return super().start(bounds, max_iter, **settings | {"sampler": lambda _, s: np.zeros(s)})

    def move(self, run):
        return run.positions


def test_only_the_optimizer_moves_neurons(sonar):
    brief, long = (make_fast_classifier(optimizer=Idle(), max_iter=n).fit(*sonar) for n in (1, 50))
    assert_array_equal(brief.centers_, long.centers_)
    assert_array_equal(brief.gamma_, long.gamma_)
    assert (
        make_fast_classifier(max_iter=50).fit(*sonar).loss_curve_[-1] < 0.85 * long.loss_curve_[-1]
    )


@pytest.mark.parametrize(
    ("n_centers", "max_iter", "n_visits"), [(9, 13, 36), (9, 2, 18), (20, 5, 80)]
)
def test_loss_never_rises_and_budget_is_as_stated(n_centers, max_iter, n_visits, iris):
    model = make_fast_classifier(n_centers=n_centers, max_iter=max_iter).fit(*iris)
    assert len(model.loss_curve_) == len(model.evaluation_curve_) == n_visits + 1
    assert (np.diff(model.loss_curve_) <= 1e-9).all()
    assert model.n_iter_ == max_iter
    assert model.evaluation_curve_[-1] == 12 * (n_centers * max_iter + n_visits)


@pytest.mark.parametrize(
    ("settings", "n_rows", "n_iter"),
    [({}, 100, 64), ({"n_centers": "auto"}, 100, 100), ({"strategy": "joint"}, 100, 250),
     ({"n_centers": 2}, 10_001, 250)],
)  # fmt: skip
def test_the_default_budget(settings, n_rows, n_iter):
    X = np.random.default_rng(0).normal(size=(n_rows, 2))
    assert make_fast_classifier(max_iter="auto", **settings).fit(X, X[:, 0] > 0).n_iter_ == n_iter


@pytest.mark.parametrize("n_widths", [1, 3])
def test_neuron_objective_is_a_ridge_regression(n_widths):
    rng = np.random.default_rng(0)
    differences = rng.normal(size=(3, 50))
    others = rng.random((4, 50))
    working_response = rng.normal(size=50)
    weights = rng.random(50)
    coef = rng.normal(size=4)
    ridge = np.array([0.3, 0.3, 0.3, 1e-6])
    gamma = rng.uniform(0.2, 0.5, n_widths)
    n_dims = 4 if n_widths == 1 else 7
    strengths = rng.random(n_dims)
    drift = rng.normal(size=n_dims)
    offsets = rng.normal(0, 0.5, (5, n_dims))

    def evaluate_directly(offset):
        new_gamma = gamma * np.exp(offset[3] + (offset[4:] if n_widths > 1 else np.zeros(3)))
        activation = np.exp(-new_gamma @ (differences - offset[:3, None]) ** 2)
        roots = np.sqrt(np.append(0.3, ridge))
        design = np.vstack(((np.vstack((activation, others)) * np.sqrt(weights)).T, np.diag(roots)))
        target = np.concatenate((working_response * np.sqrt(weights), -roots * np.append(0, coef)))
        return np.linalg.lstsq(design, target)[1][0] + strengths @ (offset + drift) ** 2

    squares = differences**2 if n_widths > 1 else (differences**2).sum(axis=0, keepdims=True)
    projection = PartialledLeastSquares(
        working_response, weights, others, coef, np.append(0.3, ridge)
    )
    objective = NeuronObjective(
        NeuronOffsets(differences, squares, gamma), projection, strengths, drift, 5
    )
    assert (
        np.ptp(objective(offsets.astype("f4")) - [evaluate_directly(row) for row in offsets]) < 1e-3
    )


def test_joint_learns_sonar_with_sensible_probabilities(sonar):
    X, y = sonar
    model = make_fast_classifier(strategy="joint", max_iter=250)
    cv = StratifiedKFold(5, shuffle=True, random_state=0)
    probabilities = cross_val_predict(model, X, y, cv=cv, method="predict_proba")
    assert (probabilities.argmax(axis=1) == y).mean() >= 0.7
    assert log_loss(y, probabilities) < 0.6


def test_the_recipe_as_printed_does_not_learn(sonar):
    model = make_fast_classifier(strategy=Joint(bounds=(-30, 30)), scale=False, optimizer="pso")
    assert model.fit(*sonar).score(*sonar) <= 111 / 208


def test_joint_minimises_squared_error_against_one_hot_targets(iris):
    def compute_squared_error(y, outputs, sample_weight):
        return sample_weight @ ((outputs - np.eye(3)[y]) ** 2).sum(axis=1)

    default, custom = (
        make_fast_classifier(strategy=Joint(loss=f)).fit(*iris)
        for f in (None, compute_squared_error)
    )
    assert_allclose(default.loss_curve_, custom.loss_curve_)


def test_joint_follows_a_cost_and_temperature_changes_no_prediction():
    X, y = make_blobs(200, centers=[[0, 0], [1.5, 0]], random_state=0)
    costs = np.array([[0, 1], [20, 0]])
    strategy = Joint(loss=lambda y, outputs, w: w @ costs[y, outputs.argmax(axis=1)])
    model = make_fast_classifier(strategy=strategy, max_iter=60).fit(X, y)
    assert recall_score(y, model.predict(X)) > 0.97
    assert costs[y, model.predict(X)].sum() == model.loss_curve_[-1]


def test_a_regressors_loss_sees_the_targets_own_units():
    X = np.linspace(0, 1, 50)[:, None]
    y = 1000 + 100 * X[:, 0]
    strategy = Joint(loss=lambda y, outputs, w: abs(y - outputs).max())
    model = make_fast_regressor(strategy=strategy, max_iter=100).fit(X, y)
    assert abs(y - model.predict(X)).max() == pytest.approx(model.loss_curve_[-1])
    assert model.score(X, y) > 0.9
