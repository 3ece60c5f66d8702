"""Equal budgets, the training problem, and tests with a reference or another metric."""

import io
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import OptimizeResult
from sklearn.datasets import load_diabetes, load_iris
from sklearn.model_selection import KFold, cross_validate
from sklearn.neighbors import KNeighborsClassifier

import skgwo
from skgwo import GWORBFClassifier, GWORBFRegressor
from skgwo.comparison import (
    compare_estimators,
    compare_optimizers,
    corrected_ttest,
    friedman_test,
    make_training_problem,
    rank_sum_table,
    summarize,
    wilcoxon_holm,
)
from skgwo.optimizers import PSO, minimize
from skgwo.plotting import ScoreDisplay
from skgwo.strategies import Joint


@pytest.fixture(scope="module")
def problem():
    return make_training_problem(*load_iris(return_X_y=True), n_centers=3)


@pytest.mark.parametrize("strategy", ["neuronwise", "joint"])
def test_populations_get_the_same_evaluations_to_within_a_generation(strategy, iris, monkeypatch):
    sizes_by_population = {12: [], 60: []}
    start = PSO.start

    def record_start(self, bounds, max_iter, **params):
        sizes_by_population[self.population_size].append(self.population_size * (max_iter + 1))
        return start(self, bounds, max_iter, **params)

    monkeypatch.setattr(PSO, "start", record_start)
    small, large = (
        GWORBFClassifier(3, optimizer=PSO(size), strategy=strategy, random_state=0).fit(*iris)
        for size in sizes_by_population
    )
    for select in (min, max):  # the searches of validation, and those of the final training
        assert abs(select(sizes_by_population[60]) - select(sizes_by_population[12])) <= 30
    n_searches = 1 if strategy == "joint" else 3 * 4
    assert small.evaluation_curve_[-1] == n_searches * (3012 if strategy == "joint" else 204)
    assert abs(large.evaluation_curve_[-1] - small.evaluation_curve_[-1]) <= 30 * n_searches


def test_a_given_max_iter_counts_generations_and_the_comparison_says_so(iris):
    models = {n: GWORBFClassifier(3, optimizer=PSO(n), strategy="joint") for n in (12, 60)}
    with warnings.catch_warnings(action="error"):
        assert set(compare_estimators(models, *iris, cv=2)["n_evals"]) == {3012, 3000}
    for model in models.values():
        model.set_params(max_iter=9)
    with pytest.warns(UserWarning, match="'60' made 600 evaluations and '12' 120"):
        compare_estimators(models, *iris, cv=2)
    with pytest.warns(UserWarning, match="budgets differ.*Pass max_evals"):
        compare_optimizers([PSO(12), PSO(60)], ["F1"], n_runs=1, max_iter=2)


def test_the_value_is_the_squared_error_of_the_documented_network():
    X = np.random.default_rng(0).uniform(0, 5, (60, 4))
    y = np.arange(60) % 3
    template = GWORBFClassifier(scale=False, strategy=Joint(bounds=(0.5, 5)))
    problem = make_training_problem(X, y, 2, estimator=template)
    x = np.random.default_rng(0).uniform(*problem.bounds.T)
    weights, spreads, centers, biases = np.split(x, [6, 8, 16])
    train = problem.train_indices
    distances = np.square(X[train, None] - centers.reshape(2, 4)).sum(axis=2)
    outputs = np.exp(-distances / spreads**2) @ weights.reshape(2, 3) + biases
    assert problem(x) == pytest.approx(np.square(outputs - np.eye(3)[y[train]]).sum())
    assert problem([x, x]) == pytest.approx([problem(x)] * 2)
    with pytest.raises(ValueError, match=r"19 parameters.*pass x\.T"):
        problem(np.c_[x, x])


def test_the_joint_strategy_minimizes_the_same_objective(problem, iris):
    template = problem.build_estimator(problem.bounds[:, 0])
    recorded = []

    class RecordingPSO(PSO):
        def move(self, run):
            recorded.append((run.positions.copy(), run.values.copy()))
            return super().move(run)

    template.set_params(optimizer=RecordingPSO(), max_iter=2)
    template.fit(*(array[problem.train_indices] for array in iris))
    positions, values = recorded[-1]
    np.testing.assert_allclose(problem(positions), values)


def test_held_out_rows_do_not_affect_the_objective(problem, iris):
    X = iris[0].copy()
    X[problem.test_indices] *= 100
    changed = make_training_problem(X, iris[1], 3)
    x = problem.bounds.mean(axis=1) + 0.1
    assert changed(x) == problem(x)
    assert np.ptp(np.bincount(iris[1][problem.test_indices])) <= 1
    groups = np.arange(150) % 10
    grouped = make_training_problem(*iris, groups=groups)
    assert not set(groups[grouped.train_indices]) & set(groups[grouped.test_indices])


def search_beyond_the_budget(fun, bounds, *, max_evals, random_state, **_):
    """Use populations of changing size, and then too many evaluations."""
    rng = np.random.default_rng(random_state)
    for size in (7, 1, max_evals):
        fun(rng.uniform(*bounds.T, (size, len(bounds))))
    return minimize(fun, bounds, "pso", max_evals=600, vectorized=True, random_state=0)


def sample_once(fun, bounds, **_):
    return OptimizeResult(fun=fun(bounds.mean(axis=1)), nfev=1)


def test_every_run_has_a_solution_with_its_value_and_test_score(problem, iris, tmp_path):
    methods = ["gwo", search_beyond_the_budget, sample_once]
    results = compare_optimizers(methods, problem, n_runs=4, max_evals=600)
    results = pd.read_csv(io.StringIO(results.to_csv()))
    X, y = (array[problem.test_indices] for array in iris)
    for run in results.itertuples():
        model = problem.build_estimator(run.x)
        assert model.loss_curve_ == pytest.approx([run.value])
        assert np.mean(model.predict(X) == y) == pytest.approx(run.test_score)
    skgwo.save(model, tmp_path / "model.json")
    assert (skgwo.load(tmp_path / "model.json").predict_proba(X) == model.predict_proba(X)).all()

    means = results.groupby("method", sort=False)["test_score"].mean()
    assert summarize(results, metric="test_score")["mean"].tolist() == means.tolist()
    assert rank_sum_table(results, "GWO").iloc[0, 2].endswith("(-)")
    assert rank_sum_table(results, "GWO", metric="test_score").iloc[0, 2].endswith("(-)")
    scores = ScoreDisplay.from_results(results, metric="test_score").scores
    assert scores["GWO"].tolist() == results["test_score"][:4].tolist()


def test_a_regression_problem_scores_r2():
    X, y = load_diabetes(return_X_y=True)
    for problem in (
        make_training_problem(X, y + 0.5, 3),
        make_training_problem(X, y, 3, estimator=GWORBFRegressor()),
    ):
        x = minimize(
            problem, problem.bounds, "pso", max_evals=1200, vectorized=True, random_state=0
        ).x
        assert isinstance(problem.build_estimator(x), GWORBFRegressor)
        assert 0.1 < problem.compute_test_score(x) < 0.6


def test_several_scorers_match_cross_validate(sonar):
    cv = KFold(4, shuffle=True, random_state=0)
    models = {k: KNeighborsClassifier(k) for k in (1, 15)}
    results = compare_estimators(models, *sonar, cv=cv, scoring=["recall", "roc_auc"])
    first, second = (
        cross_validate(m, *sonar, cv=cv, scoring=["recall", "roc_auc"]) for m in models.values()
    )
    assert results["score"][:4].tolist() == first["test_recall"].tolist()
    difference = np.mean(first["test_roc_auc"] - second["test_roc_auc"])
    assert corrected_ttest(results, metric="roc_auc")["difference"][0] == pytest.approx(difference)
    with pytest.raises(ValueError, match=r"one of the results' columns \['test_recall'"):
        summarize(results, metric="time")


def test_a_reference_leaves_fewer_pairs_to_correct_for():
    table = pd.DataFrame(np.outer(np.arange(1, 9), np.arange(7)), columns=list("abcdefg"))
    with pytest.warns(UserWarning, match="smallest possible p-value is 0.16.*reference="):
        assert wilcoxon_holm(table, higher_is_better=True)["pvalue_holm"].min() == 21 / 128
    with warnings.catch_warnings(action="error"):
        pairs = wilcoxon_holm(table, reference="c", higher_is_better=True)
    assert (pairs["method"] == "c").all() and "".join(pairs["other"]) == "abdefg"
    assert pairs["wins"].tolist() == [8, 8, 0, 0, 0, 0]
    assert (pairs["pvalue_holm"] == 6 / 128).all()
    with pytest.raises(ValueError, match="reference must be one of"):
        wilcoxon_holm(table, reference="z", higher_is_better=True)


def run_test_on_ordered_results(name, size):
    """Return the smallest p-value of a test, on results that are as clear as they can be."""
    table = pd.DataFrame(np.arange(1, size + 1)[:, None] * [1, 100, 10_000], columns=list("abc"))
    if name == "friedman":
        return friedman_test(table, higher_is_better=True).pvalue
    if name == "signed rank":
        return wilcoxon_holm(table[["a", "b"]], higher_is_better=True)["pvalue_holm"][0]
    runs = table.melt(var_name="method").assign(problem="only")
    return float(rank_sum_table(runs, "a", pvalues=True).iloc[0, 1].split()[0])


@pytest.mark.parametrize("name", ["friedman", "signed rank", "rank sum"])
@pytest.mark.parametrize("size", range(2, 8))
def test_a_warning_comes_exactly_when_five_percent_is_unreachable(name, size):
    with warnings.catch_warnings(record=True, action="always") as caught:
        p_value = run_test_on_ordered_results(name, size)
    assert any("cannot reach the 5% level" in str(w.message) for w in caught) == (p_value >= 0.05)
