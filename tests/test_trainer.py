"""Each mechanism of neuron-wise training, against the guide's formula or a case that needs it."""

import numpy as np
import pytest
from helpers import capture_training_data, make_fast_classifier, make_fast_regressor
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import log_softmax
from sklearn.datasets import make_circles, make_classification
from sklearn.linear_model import Ridge

from skgwo import GWORBFClassifier, GWORBFRegressor
from skgwo._features._points import Points
from skgwo.optimizers import GWO, Optimizer
from skgwo.strategies import Neuronwise
from skgwo.strategies._base import RequestedParams
from skgwo.strategies._neuronwise import _selection
from skgwo.strategies._neuronwise._beam_search import UnivariateGaussianBasis
from skgwo.strategies._neuronwise._neuron_search import PartialledLeastSquares
from skgwo.strategies._neuronwise._trainer import Trainer


@pytest.fixture(params=range(3))
def rng(request):
    return np.random.default_rng(request.param)


def start_trainer(model, X, y, rng):
    values = (model.max_iter, model.n_centers, model.alpha, model.linear_term)
    request = RequestedParams(GWO(), *(None if value == "auto" else value for value in values))
    config, _ = Neuronwise().select_config(capture_training_data(model, X, y, rng), request, rng)
    return Trainer.start(config, rng)


@pytest.mark.parametrize("n_centers", [4, 18])
def test_the_loss_is_the_guides_formula(n_centers, rng, monkeypatch):
    X, y = make_classification(150, 4, n_informative=4, n_redundant=0, n_classes=3, random_state=0)
    trainers = []
    start = Trainer.start
    monkeypatch.setattr(Trainer, "start", lambda *a: trainers.append(start(*a)) or trainers[-1])
    monkeypatch.setattr(Trainer, "_find_least_salient", lambda self: [])
    settings = {"alpha": 0.03, "linear_term": False, "random_state": rng, "max_iter": 50}
    model = GWORBFClassifier(n_centers, **settings).fit(X, y)

    network = model.network_
    (trainer,) = trainers
    z = network.features.scaling.factor * np.arcsinh(
        (X - network.features.scaling.median) / network.features.scaling.width
    )
    variances = z.var(axis=0)
    unit = np.sqrt(variances @ variances / variances.sum())
    starts = unit * np.array([neuron.start_center for neuron in trainer.layer.neurons])
    shapes = np.array([neuron.log_anisotropy for neuron in trainer.layer.neurons])
    sizes = (np.log(network.gamma) - shapes)[:, 0]
    hidden = np.exp(-(network.gamma * (z[:, None] - network.centers) ** 2).sum(axis=2))
    terms = [
        -log_softmax(hidden @ network.weights + network.intercept, axis=1)[np.arange(150), y].sum(),
        0.03 * max(n_centers / 9, 1) / 2 * np.square(network.weights).sum(),
        0.6 / 2 * np.square((network.centers - starts) / unit).sum(),
        2 / 2 * np.square(sizes - sizes.mean()).sum(),
        2 / 2 * np.square(shapes).sum(),
    ]
    assert min(terms) > 0.01 and model.loss_curve_[-1] == pytest.approx(sum(terms), abs=1e-3)


class FalseOptimumOptimizer(Optimizer):
    """Reports a far corner of the bounds as its best point."""

    def move(self, run):
        run.best_position = run.upper.copy()
        run.best_value = -1e30
        return run.positions


def test_a_move_that_raises_the_true_loss_is_rejected(iris):
    losses = make_fast_classifier(optimizer=FalseOptimumOptimizer()).fit(*iris).loss_curve_
    assert (np.diff(losses) <= 1e-9).all()


def test_searches_include_the_current_penalty_offsets(rng):
    """With nothing to learn, the penalty alone must bring a displaced neuron home."""
    model = make_fast_regressor(n_centers=2, linear_term=False)
    trainer = start_trainer(model, rng.normal(size=(30, 2)), np.zeros(30), rng)
    trainer.layer.set_neuron(0, trainer.layer.neurons[0].apply_offsets(np.ones(2), np.zeros(3)))
    list(trainer.run_sweep(50, may_restart=False))
    assert np.linalg.norm(trainer.layer.neurons[0].shift) < 0.5


def test_sparse_rows_keep_their_coordinates_when_zero_is_far_away(rng):
    X = np.zeros((200, 100))
    X[:, :2] = 1000 + rng.normal(size=(200, 2))
    y = np.hypot(*(X[:, :2] - 1000).T) > 1.2
    model = make_fast_classifier(max_iter=50).fit(sparse.csr_array(X), y)
    assert model.score(X, y) > 0.93
    assert_allclose(model.predict_proba(sparse.csr_array(X)), model.predict_proba(X), atol=1e-9)


@pytest.mark.parametrize("form", [np.asarray, lambda X: sparse.csr_array(X * (abs(X) > 1.8))])
def test_centers_move_in_wide_data(form, rng):
    X = form(rng.normal(size=(150, 100)))
    model = make_fast_regressor(alpha=3e-4, linear_term=False)
    trainer = start_trainer(model, X, X @ rng.normal(size=100), rng)
    list(trainer.run_sweep(20, may_restart=False))
    assert np.median([np.linalg.norm(neuron.shift) for neuron in trainer.layer.neurons]) > 0.5


def test_per_feature_widths_fit_what_isotropic_neurons_cannot(rng):
    X = rng.uniform(-1, 1, (400, 2))
    y = np.exp(-30 * X[:, 0] ** 2 - X[:, 1] ** 2)
    settings = {"n_centers": 1, "scale": False, "linear_term": False, "max_iter": 50}
    model = make_fast_regressor(strategy=Neuronwise(1), **settings).fit(X, y)
    assert model.gamma_[0, 0] > 5 * model.gamma_[0, 1]


def test_the_most_overlapping_neighbours_adapt(rng):
    X = np.r_[rng.normal(size=(200, 1)), 50 + rng.normal(size=(200, 1))]
    trainer = start_trainer(make_fast_classifier(n_centers=32), X, X[:, 0] > 25, rng)
    sides = np.sign(
        [neuron.center[0] - trainer.space.default_center[0] for neuron in trainer.layer.neurons]
    )
    assert (sides[trainer._select_blocks()[0][:16]] == sides[0]).all()


def test_new_neurons_go_where_the_errors_are(rng):
    X = np.linspace(0, 1, 600)[:, None]
    y = np.where(X[:, 0] > 0.8, np.sin(150 * X[:, 0]), 0)
    trainer = start_trainer(make_fast_regressor(n_centers=3, scale=False), X, y, rng)
    centers = trainer.warm_start_with(n_centers=15).build_network().centers[3:, 0]
    assert (centers > 0.75).sum() >= 5


def test_auto_averages_small_networks(rng, monkeypatch):
    X = rng.normal(size=(200, 3))
    y = np.sin(2 * X[:, 0]) + X[:, 1]
    trainers = []
    start = Trainer.start
    monkeypatch.setattr(Trainer, "start", lambda *a: trainers.append(start(*a)) or trainers[-1])
    monkeypatch.setattr(_selection, "SIZES", (9,))
    model = make_fast_regressor(n_centers="auto", linear_term=True, random_state=rng).fit(X, y)
    members = trainers[-4:]
    loss = trainers[-1].config.loss
    mean = np.mean([trainer.build_network().outputs(X) for trainer in members], axis=0)
    assert model.n_centers_ == 36 and len(model.loss_curve_) == 36 * 4 + 1
    expected = (loss.mean + loss.scale * mean)[:, 0].clip(y.min(), y.max())
    assert_allclose(model.predict(X), expected, atol=1e-9)
    assert model.loss_curve_[-1] == pytest.approx(
        np.mean([trainer.compute_objective() for trainer in members])
    )


def test_restarts_find_a_few_thresholds(rng):
    X = rng.normal(size=(2500, 14))
    y = (
        ((X[:, 0] > 0.8) & (X[:, 1] > 0))
        | ((X[:, 2] < -0.8) & (X[:, 3] < 0))
        | (abs(X[:, 4]) < 0.1)
    )
    model = GWORBFClassifier(random_state=rng).fit(X[:1500], y[:1500])
    assert (model.gamma_ == 0).any() and model.score(X[1500:], y[1500:]) > 0.9


def test_the_linear_term_is_a_ridge_regression(rng):
    X = sparse.random_array((300, 200), density=0.05, rng=rng, format="csr")
    y = X @ rng.normal(size=200)
    trainer = start_trainer(make_fast_regressor(linear_term=True, alpha=1e9), X, y, rng)
    points = trainer.config.rows.points.toarray()
    ridge = trainer.config.linear_ridge
    oracle = Ridge(ridge * trainer.space.length_scale**2).fit(points, trainer.rows.targets[0])
    network = trainer.build_network()
    assert np.corrcoef(network.linear[:, 0], oracle.coef_)[0, 1] > 0.99
    assert_allclose(
        network.compute_outputs(trainer.config.rows.points)[0], oracle.predict(points), atol=0.1
    )


def test_validation_decides_on_the_linear_term(rng):
    X = rng.normal(size=(700, 30))
    y = (X @ rng.normal(size=(30, 20))).argmax(axis=1)
    on, off = (make_fast_classifier(linear_term=t).fit(X[:400], y[:400]) for t in ("auto", False))
    assert on.score(X[400:], y[400:]) > off.score(X[400:], y[400:]) + 0.1
    assert on.linear_weights_.shape == off.linear_weights_.shape == (30, 20)
    assert on.linear_term_ and not off.linear_term_ and not off.linear_weights_.any()


def test_auto_size_grows_only_where_it_lowers_the_error(rng):
    model = make_fast_classifier(n_centers="auto", alpha="auto")
    sets = (make_circles(300, noise=0.2, random_state=seed) for seed in rng.integers(1000, size=7))
    assert np.median([start_trainer(model, X, y, rng).config.n_centers for X, y in sets]) <= 18
    X = rng.random((1500, 2))
    assert start_trainer(model, X, (5 * X).astype(int).sum(axis=1) % 2, rng).config.n_centers >= 36


def test_the_neurons_that_restart_are_those_that_others_can_replace(rng):
    X = rng.uniform(-3, 3, (400, 2))
    trainer = start_trainer(make_fast_regressor(linear_term=False), X, np.sin(X).sum(axis=1), rng)
    design = np.vstack((trainer.inputs.dense.T, np.diag(np.sqrt(trainer.inputs.ridge))))
    targets = np.append(trainer.rows.targets[0], np.zeros(10))
    without = [
        np.linalg.lstsq(np.delete(design, index, axis=1), targets)[1][0] for index in range(9)
    ]
    assert trainer._find_least_salient() == np.argsort(without)[:3].tolist()


def test_a_linear_term_that_cannot_help_is_mostly_left_out():
    tables = np.random.default_rng(0).normal(size=(9, 400, 30))
    models = (make_fast_regressor(max_iter=1).fit(table[:, 1:], table[:, 0]) for table in tables)
    assert sum(model.linear_term_ for model in models) <= 4


@pytest.mark.parametrize("scale", [True, False])
def test_the_linear_term_in_the_users_units_on_all_rows(scale, rng):
    X = 100 + rng.uniform(size=(15_000, 3))
    y = 1e4 * X @ [1, -2, 0.5]
    model = make_fast_regressor(linear_term=True, scale=scale, max_iter=1).fit(X, y)
    assert model.score(X, y) > 0.999


def test_clean_data_get_a_weaker_penalty_than_noisy_data(rng):
    X = rng.uniform(-2, 2, (300, 4))
    y = np.sin(2 * X[:, 0]) * X[:, 1]
    clean, noisy = (
        GWORBFRegressor(max_iter=15, random_state=0).fit(X, y + rng.normal(0, sd, 300))
        for sd in (0, 9)
    )
    assert clean.alpha_ < 0.003 < noisy.alpha_


def test_noise_columns_are_down_weighted_in_noisy_data(rng):
    ratios = []
    for X in rng.normal(size=(5, 500, 5)):
        y = (X[:, 0] + X[:, 1] > 0) ^ (rng.random(500) < 0.2)
        factor = (
            make_fast_classifier(max_iter=1, random_state=rng)
            .fit(X, y)
            .network_.features.scaling.factor
        )
        ratios.append(factor[2:].mean() / factor[:2].mean())
    assert np.median(ratios) < 0.33


def test_a_restart_uses_only_the_feature_that_decides(rng):
    X = rng.uniform(-1, 1, (1000, 4))
    working_response = np.exp(-20 * X[:, 0] ** 2)
    projection = PartialledLeastSquares(
        working_response, np.ones(1000), np.ones((1, 1000)), np.zeros(1), np.full(2, 1e-3)
    )
    neuron = UnivariateGaussianBasis(Points(X, np.zeros(4)), np.arange(4.0)[::-1]).propose_neuron(
        projection, 20, 0, rng
    )
    assert neuron.features.tolist() == [0] and abs(neuron.center[0]) < 0.1
