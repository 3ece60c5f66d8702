from functools import partial

import ioh
import numpy as np
import pandas as pd
import pytest
from helpers import make_fast_classifier, sphere
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy.optimize import OptimizeResult
from sklearn.calibration import CalibratedClassifierCV
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import FitFailedWarning
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from skgwo.comparison import (
    compare_estimators,
    compare_optimizers,
    rank_sum_table,
    summarize,
    wilcoxon_holm,
)
from skgwo.functions import get_function
from skgwo.optimizers import PSO, minimize
from skgwo.plotting import ConvergenceDisplay, TargetDisplay

BOUNDS = [(-1, 1)] * 2


def test_optimizers_get_equal_budgets_and_reproducible_seeds(capsys):
    problems = ["F16", get_function("F1", 3, shift=0), (sphere, BOUNDS)]
    results = compare_optimizers(["gwo", PSO(30)], problems, n_runs=2, max_evals=600)
    assert results["problem"].unique().tolist() == ["F16", "F1 shifted", "sphere"]
    assert results["method"].unique().tolist() == ["GWO", "PSO(population_size=30)"]
    assert len(results) == 12 and (results["n_evals"] == 600).all()
    last = results.iloc[-1]
    assert (
        last["value"]
        == minimize(sphere, BOUNDS, PSO(30), max_evals=600, random_state=last["seed"]).fun
    )
    assert capsys.readouterr() == ("", "")


def test_an_external_solver_can_be_compared():
    def evaluate_corner(fun, bounds, **settings):
        return OptimizeResult(fun=fun(np.ones(2)), nfev=1)

    results = compare_optimizers([evaluate_corner], (sphere, BOUNDS), n_runs=1)
    assert results[["method", "value"]].to_numpy().tolist() == [["evaluate_corner", 2.0]]


def test_results_do_not_depend_on_n_jobs(iris, capsys):
    unseeded = [make_fast_classifier(random_state=None), make_pipeline(RandomForestClassifier(3))]

    def run_comparisons(n_jobs):
        swarms = compare_optimizers(["gsa"], ["F7"], n_runs=4, max_iter=5, n_jobs=n_jobs)
        models = compare_estimators(
            unseeded, *iris, scoring="neg_log_loss", n_jobs=n_jobs, verbose=True
        )
        return pd.concat([swarms, models]).drop(columns="time")

    assert_frame_equal(run_comparisons(1), run_comparisons(2), check_exact=True)
    assert "10/10" in capsys.readouterr().err


def test_a_failing_run_is_recorded():
    problems = {"fine": (sphere, BOUNDS), "broken": (lambda x: 1 / 0, BOUNDS)}
    with pytest.warns(FitFailedWarning, match="2 of 4 runs failed"):
        results = compare_optimizers(["gwo"], problems, n_runs=2, max_iter=2)
    assert results["error"].iloc[-1] == "ZeroDivisionError: division by zero"
    assert summarize(results)["failed"].tolist() == [0, 2]


def test_a_failing_estimator_is_recorded(iris):
    with pytest.warns(FitFailedWarning):
        results = compare_estimators({"good": SVC(), "bad": SVC(C=-1)}, *iris)
    assert (
        results["score"].isna().tolist()
        == results["error"].notna().tolist()
        == [False] * 5 + [True] * 5
    )
    with pytest.raises(ValueError, match="All 5 runs failed"):
        compare_estimators(SVC(C=-1), *iris)


def test_scores_match_scikit_learn(iris):
    cv = KFold(4, shuffle=True, random_state=3)
    results = compare_estimators([Ridge()], *iris, cv=cv, scoring="neg_mean_absolute_error")
    expected = cross_val_score(Ridge(), *iris, cv=cv, scoring="neg_mean_absolute_error")
    assert_allclose(results["score"], expected)
    row = summarize(results).iloc[0]
    assert_allclose(
        row[["mean", "std", "best"]], [expected.mean(), expected.std(ddof=1), expected.max()]
    )


@pytest.mark.parametrize("cv", [5, KFold(5, shuffle=True)])
def test_folds_are_shuffled_and_identical(cv, sonar):
    svc = make_pipeline(StandardScaler(), SVC())
    results = compare_estimators({"a": svc, "b": svc}, *sonar, cv=cv)
    a, b = results["score"].to_numpy().reshape(2, -1)
    assert_allclose(a, b)
    assert a.mean() > 0.75  # unshuffled folds give 0.64


def test_groups_are_never_split():
    rng = np.random.default_rng(0)
    groups = np.arange(300) // 3
    X = rng.normal(size=(100, 2))[groups]
    y = rng.integers(2, size=100)[groups]
    sets = {"leaky": (X, y), "grouped": (X, y, groups)}
    results = compare_estimators(KNeighborsClassifier(1), sets, n_repeats=2)
    leaky, grouped = summarize(results)["mean"]
    assert len(results) == 20 and leaky > 0.9 and grouped < 0.65


def test_measurements_join_the_summary(iris):
    results = compare_estimators(DummyClassifier(), *iris, measure=lambda m: {"size": m.n_classes_})
    assert summarize(results)["size"].item() == 3


def test_ambiguous_requests_are_rejected(iris):
    with pytest.raises(ValueError, match="share a name"):
        compare_optimizers(["gwo", "GWO"], ["F1"])
    with pytest.raises(ValueError, match=r"\(fun, bounds\)"):
        compare_optimizers(["gwo"], [sphere])
    with pytest.raises(ValueError, match="Duplicate elements"):
        compare_estimators([SVC()], *iris, scoring=["accuracy", "accuracy"])
    with pytest.raises(ValueError, match="n_repeats"):
        compare_estimators([SVC()], *iris, cv=KFold(), n_repeats=2)


def test_errors_to_the_optimum():
    problems = {
        "known": (lambda x: 79.5 + sphere(x), BOUNDS, 79.5),
        "unknown": (lambda x: 3, BOUNDS),
    }
    results = compare_optimizers(["jade"], problems, n_runs=1, max_evals=120)
    error = results["value"][0] - 79.5
    assert 0 < error < 0.1 and summarize(results)["mean"].tolist() == [error, 3]
    display = ConvergenceDisplay.from_results(results, "known")
    assert display.lines_[0].get_ydata()[-1] == error and "Error" in display.ax_.get_ylabel()


def overrun_budget(fun, bounds, **settings):
    return OptimizeResult(fun=min(fun(np.full(2, 1 / n)) for n in range(1, 101)), nfev=100)


def test_a_solver_over_budget_counts_at_the_budget():
    run = compare_optimizers([overrun_budget], (sphere, BOUNDS), n_runs=1, max_evals=10).iloc[0]
    assert run["value"] == sphere(np.full(2, 0.1)) == run["history"][-1]
    assert run["n_evals"] == run["history_nfev"][-1] == 10


def test_fraction_of_targets_by_hand():
    results = compare_optimizers([overrun_budget], (sphere, BOUNDS, 0), n_runs=2, max_evals=10)
    (line,) = TargetDisplay.from_results(results, targets=[3, 0.1, 1e-9]).lines_
    assert_allclose(line.get_xydata(), [[1, 1 / 3], [5, 2 / 3], [10, 2 / 3]])
    with pytest.raises(ValueError, match="optimum"):
        TargetDisplay.from_results(results.assign(optimum=np.nan))


def test_results_survive_a_csv_file(tmp_path):
    problems = [get_function(name, 2) for name in ("F1", "F8")]
    results = compare_optimizers(["gwo", "pso", "random"], problems, n_runs=2, max_iter=1001)
    results.to_csv(tmp_path / "runs.csv")
    again = pd.read_csv(tmp_path / "runs.csv")
    assert_frame_equal(summarize(again), summarize(results))
    assert_frame_equal(wilcoxon_holm(again), wilcoxon_holm(results))
    assert_frame_equal(rank_sum_table(again, "GWO"), rank_sum_table(results, "GWO"))
    for draw in (
        partial(ConvergenceDisplay.from_results, problem="F1"),
        TargetDisplay.from_results,
    ):
        assert_allclose(draw(again).lines_[1].get_xydata(), draw(results).lines_[1].get_xydata())


def test_problems_of_ioh():
    problems = [ioh.get_problem(1, 2, 3), ioh.get_problem("OneMax", 1, 4, ioh.ProblemClass.PBO)]
    serial, shared = (
        compare_optimizers(["jade"], problems, n_runs=2, max_evals=1200, n_jobs=n) for n in (1, 2)
    )
    assert_frame_equal(serial.drop(columns="time"), shared.drop(columns="time"))
    assert serial["optimum"].unique().tolist() == [problems[0].optimum.y, -4]
    assert summarize(serial)["worst"].max() < 1e-6


def test_estimators_leave_their_loss_curves(iris):
    models = {"network": make_pipeline(StandardScaler(), make_fast_classifier()), "other": SVC()}
    every_row = np.arange(150)
    results = compare_estimators(models, *iris, cv=[(every_row, every_row)])
    (line,) = ConvergenceDisplay.from_results(results).lines_
    assert_allclose(line.get_ydata(), models["network"].fit(*iris)[-1].loss_curve_)


def test_nothing_is_left_unseeded_or_modified(iris):
    forest = RandomForestClassifier(1)
    shuffled = KFold(2, shuffle=True)
    frozen = FrozenEstimator(RandomForestClassifier(1).fit(*iris))
    pipeline = Pipeline([("model", DummyClassifier())])
    models = {
        "grid": GridSearchCV(pipeline, {"model": [forest]}, cv=2),
        "splitter": CalibratedClassifierCV(SVC(), cv=shuffled),
        "frozen": frozen,
    }
    first, second = (
        compare_estimators(models, *iris, cv=shuffled, scoring="neg_log_loss") for _ in range(2)
    )
    assert_frame_equal(first.drop(columns="time"), second.drop(columns="time"))
    assert first["error"].isna().all()
    assert forest.random_state is shuffled.random_state is frozen.estimator.random_state is None


def test_no_cv_means_shuffled_stratified_folds(iris):
    default, none = (compare_estimators(SVC(), *iris, **cv)["score"] for cv in ({}, {"cv": None}))
    assert default.tolist() == none.tolist()
