"""scikit-learn's own checks, and life inside its meta-estimators."""

import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import make_fast_classifier, make_fast_regressor
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.calibration import CalibratedClassifierCV
from sklearn.callback import FitCallback, ProgressBar, ScoringMonitor
from sklearn.compose import make_column_transformer
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier, StackingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

from skgwo import GWORBFClassifier, GWORBFRegressor, optimizers, strategies
from skgwo.optimizers import GWO
from skgwo.preprocessing import SpectralEnvelope

SHUFFLED = StratifiedKFold(3, shuffle=True, random_state=0)


@parametrize_with_checks(
    [
        *(
            make(optimizer=optimizer, n_centers=4, max_iter=3)
            for make in (make_fast_classifier, make_fast_regressor)
            for optimizer in ("gwo", "pso", "gsa", "psogsa")
        ),
        make_fast_classifier(n_centers="auto", alpha="auto", max_iter=1),
        make_fast_regressor(n_centers="auto", alpha="auto", max_iter=1),
        make_fast_classifier(strategy="joint", max_iter=150),
    ]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("make", [make_fast_classifier, make_fast_regressor])
def test_column_names_are_checked(make):
    check_dataframe_column_names_consistency("network", make())


@pytest.mark.parametrize(
    "kind",
    [
        GWORBFClassifier,
        GWORBFRegressor,
        SpectralEnvelope,
        *optimizers.OPTIMIZERS.values(),
        *strategies.STRATEGIES.values(),
    ],
)
def test_docstrings_list_the_parameters_in_order(kind):
    section = inspect.getdoc(kind).split("----------\n")[1].split("\n\n")[0]
    documented = [line.split(" :")[0] for line in section.splitlines() if line[0] != " "]
    assert documented == list(inspect.signature(kind).parameters)


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(
            make_column_transformer((make_fast_classifier(), [2, 3])), LogisticRegression()
        ),
        CalibratedClassifierCV(make_fast_classifier(), cv=2),
        BaggingClassifier(make_fast_classifier(), 3, random_state=0),
        AdaBoostClassifier(make_fast_classifier(), n_estimators=3, random_state=0),
        StackingClassifier([("rbf", make_fast_classifier())], cv=2),
    ],
    ids=lambda model: type(model).__name__,
)
def test_nested_in_meta_estimators(model, iris):
    assert cross_val_score(model, *iris, cv=SHUFFLED, error_score="raise").mean() > 0.88


def test_a_name_has_parameters_too():
    model = GWORBFClassifier().set_params(
        optimizer="PSO", optimizer__population_size=7, strategy__n_sweeps=2
    )
    assert isinstance(model.optimizer, optimizers.PSO)
    assert (model.optimizer.population_size, model.strategy.n_sweeps) == (7, 2)
    assert GWORBFClassifier().set_params(n_centers=3).optimizer == "gwo"
    assert (
        model.set_params(optimizer=(instance := GWO()), optimizer__invariant=True).optimizer
        is instance
    )
    with pytest.raises(ValueError, match="optimizer must be one of"):
        model.set_params(optimizer="wolf", optimizer__population_size=7)


@pytest.mark.parametrize("optimizer", ["gwo", GWO()])
def test_grid_reaches_the_optimizer(optimizer, iris):
    grid = {"optimizer__population_size": [6, 24], "n_centers": [4]}
    best = (
        GridSearchCV(make_fast_classifier(optimizer=optimizer), grid, cv=SHUFFLED)
        .fit(*iris)
        .best_estimator_
    )
    # Four neurons, with ten moves each and a starting population for each of four visits.
    assert best.evaluation_curve_[-1] == 4 * (10 + 4) * best.optimizer.population_size


@pytest.mark.parametrize("routing", [False, True])
def test_callbacks_receive_sample_weight(routing, iris):
    X, y = iris
    with config_context(enable_metadata_routing=routing):
        scorer = get_scorer("accuracy")
        if routing:
            scorer.set_score_request(sample_weight=True)
        monitor = ScoringMonitor(scoring_train={"accuracy": scorer})
        for callbacks in ([], [ProgressBar()], [monitor]):
            model = make_fast_classifier(max_iter=1).set_callbacks(*callbacks).fit(X, y, y != 0)
            assert 0 not in model.predict(X)
    last_score = monitor.get_logs().train_scores_as_pandas["accuracy"].iloc[-1]
    assert last_score == model.score(X, y, y != 0) != model.score(X, y)


def test_validation_data_is_routed_to_callbacks(iris):
    X, y = iris
    X_val = X[::5]
    y_val = y[::-5]
    with config_context(enable_metadata_routing=True):
        monitor = ScoringMonitor(scoring_val="accuracy")
        model = make_fast_classifier().set_callbacks(monitor).fit(X, y, X_val=X_val, y_val=y_val)
    scores = monitor.get_logs().val_scores_as_pandas["accuracy"]
    assert len(scores) == 37 and scores.iloc[-1] == model.score(X_val, y_val) < 0.5


@pytest.mark.parametrize("routing", [False, True])
def test_unrequested_fit_parameters_are_rejected(routing, iris):
    with config_context(enable_metadata_routing=routing), pytest.raises(TypeError, match="weigth"):
        make_fast_classifier().fit(*iris, weigth=iris[1])


@pytest.mark.parametrize("estimator", [GWORBFClassifier(), GWORBFRegressor()])
def test_input_tags_declare_strings_and_categories(estimator):
    tags = get_tags(estimator).input_tags
    assert tags.string and tags.categorical


def test_weights_are_routed(iris):
    X, y = iris
    with config_context(enable_metadata_routing=True):
        model = make_fast_classifier().set_fit_request(sample_weight=True)
        model.set_score_request(sample_weight=False)
        scores = cross_validate(model, X, y, cv=SHUFFLED, params={"sample_weight": y != 0})
    assert 0.55 < scores["test_score"].mean() <= 2 / 3


def test_pandas_output_changes_only_transform(iris):
    plain = make_fast_classifier().fit(*iris)
    with config_context(transform_output="pandas"):
        model = make_fast_classifier().fit(*iris)
        hidden = model.transform(iris[0])
        assert_array_equal(model.predict_proba(iris[0]), plain.predict_proba(iris[0]))
    assert isinstance(hidden, pd.DataFrame) and hidden.columns[8] == "gworbfclassifier8"


@pytest.mark.parametrize(("n_init", "n_reports"), [(1, 36 + 1), (3, 3 + 1)])
def test_monitoring_callbacks(n_init, n_reports, iris, capsys):
    monitor = ScoringMonitor(scoring_train="accuracy")
    model = make_fast_classifier(n_init=n_init).set_callbacks(monitor, ProgressBar()).fit(*iris)
    scores = monitor.get_logs().train_scores_as_pandas["accuracy"]
    assert len(scores) == n_reports and scores.iloc[-1] == model.score(*iris)
    assert "100%" in capsys.readouterr().out


class StopAfterThreeSteps(FitCallback):
    def setup(self, estimator, context): ...
    def teardown(self, estimator, context): ...
    def on_fit_task_begin(self, estimator, context): ...
    def on_fit_task_end(self, estimator, context):
        return context.task_id == 2


@pytest.mark.parametrize("strategy", ["neuronwise", "joint"])
def test_a_callback_can_stop_training(strategy, iris):
    full = make_fast_classifier(strategy=strategy).fit(*iris)
    stopped = (
        make_fast_classifier(strategy=strategy).set_callbacks(StopAfterThreeSteps()).fit(*iris)
    )
    assert stopped.loss_curve_ == full.loss_curve_[:4]
    assert_allclose(stopped.predict_proba(iris[0]).sum(axis=1), 1)


def test_default_model_learns_sonar_and_pickles_small(sonar):
    X, y = sonar
    model = GWORBFClassifier(random_state=0).fit(X[::2], y[::2])
    assert model.score(X[1::2], y[1::2]) > 0.78
    pickled = pickle.dumps(model)
    assert len(pickled) < 20_000
    assert np.array_equal(pickle.loads(pickled).predict_proba(X), model.predict_proba(X))
