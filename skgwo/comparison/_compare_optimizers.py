"""Runs of several optimizers on the same problems, seeds and budget."""

import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import OptimizeResult

from .._checks import Seed, check_integer, make_generator
from ..functions import BenchmarkFunction
from ..optimizers import Optimizer, get_optimizer, minimize
from ._jobs import Job, ResultRow, format_name, map_by_name, run_jobs, warn_on_unequal_budgets
from ._problems import IohFunction, Problem, is_custom_problem, read_problem
from ._results import Curve, make_curve_columns
from ._training_problem import TrainingProblem

DEFAULT_MAX_EVALS = 15_000

type Solver = Callable[..., OptimizeResult]


def compare_optimizers(
    optimizers: Sequence[str | Optimizer | Solver] | Mapping[str, str | Optimizer | Solver],
    problems: Sequence[Any] | Mapping[str, Any],
    *,
    n_runs: int = 30,
    max_evals: int | None = None,
    max_iter: int | None = None,
    vectorized: bool = False,
    n_jobs: int | None = None,
    random_state: Seed = 0,
    verbose: bool = False,
) -> pd.DataFrame:
    """Run every optimizer on every problem with the same seeds and the same budget.

    Parameters
    ----------
    optimizers : list or dict
        Names or :class:`~skgwo.optimizers.Optimizer` objects; a dict names them. A method from
        elsewhere can join as a function that is called like
        :func:`~skgwo.optimizers.minimize`, with ``fun``, ``bounds`` and the keywords
        ``max_evals``, ``max_iter``, ``vectorized`` and ``random_state``. Its result needs
        ``fun`` and ``nfev``. If it exceeds the budget, its best value within the budget counts.
    problems : list or dict
        Ids or names of test functions, results of :func:`~skgwo.functions.get_function` or
        :func:`make_training_problem`,
        problems of the ioh package (negated if they are to be maximized), or your own as
        ``(fun, bounds)`` or ``(fun, bounds, optimum)``; a dict names them.
    n_runs : int, default=30
        Seeds per optimizer and problem.
    max_evals : int, default=None
        Evaluations per run; 15,000 unless `max_iter` is given.
    max_iter : int, default=None
        Moves per run. Alone, it gives larger populations a larger budget, with a warning.
    vectorized : bool, default=False
        Whether your own functions take candidates as rows. The built-in ones always do.
    n_jobs : int, default=None
        Runs to make in parallel, through joblib. The results do not depend on it.
    random_state : int, Generator, RandomState or None, default=0
        Source of the seeds.
    verbose : bool, default=False
        Whether to count finished runs on standard error.

    Returns
    -------
    DataFrame
        One row per run: ``problem``, ``method``, ``run``, ``seed``, the ``optimum`` if known,
        ``value`` (the lowest found), ``n_evals``, ``time``, the arrays ``history`` and
        ``history_nfev``, and ``error``, which is missing unless the run failed. A training
        problem adds the best solution ``x`` and its held-out ``test_score``.

    See Also
    --------
    summarize : A readable table of the result.

    Examples
    --------
    >>> from skgwo.comparison import compare_optimizers
    >>> results = compare_optimizers(["gwo", "random"], ["F1"], n_runs=3, max_evals=1200)
    >>> results.groupby("method")["value"].median().idxmin()
    'GWO'
    """
    check_integer("n_runs", n_runs, 1)
    if max_evals is None and max_iter is None:
        max_evals = DEFAULT_MAX_EVALS
    solvers = {
        name: item if _is_solver(item) else partial(minimize, optimizer=get_optimizer(item))
        for name, item in map_by_name("optimizers", optimizers, _get_optimizer_name).items()
    }
    problem_list = [problems] if is_custom_problem(problems) else problems
    named = map_by_name("problems", problem_list, lambda item: read_problem(item).name)
    seeds = make_generator(random_state).integers(2**31, size=n_runs).tolist()
    params = {"max_evals": max_evals, "max_iter": max_iter, "vectorized": vectorized}
    jobs: list[Job] = []
    for name, problem in zip(named, map(read_problem, named.values()), strict=True):
        for method, solver in solvers.items():
            for run, seed in enumerate(seeds):
                fixed_columns = {"problem": name, "method": method, "run": run, "seed": seed}
                task = partial(_run_solver, solver, problem, seed, params)
                jobs.append((fixed_columns | {"optimum": problem.optimum}, task))
    results = run_jobs(jobs, n_jobs, verbose)
    if max_iter is not None:
        warn_on_unequal_budgets(results, "Pass max_evals in place of max_iter.")
    return results


def _run_solver(solver: Solver, problem: Problem, seed: int, params: ResultRow) -> ResultRow:
    fun = problem.fun
    budget = params["max_evals"] or np.inf
    if isinstance(fun, BenchmarkFunction):
        # Seeded noise makes a run independent of the other runs in its worker.
        fun = fun.with_seed(seed + 1)
    elif isinstance(fun, IohFunction):
        fun.problem.reset()  # which starts a new run in any logger
    params = params | {"vectorized": params["vectorized"] or problem.takes_rows}
    if problem.is_integer:
        params["integrality"] = True
    recorder = EvaluationRecorder(fun, budget)
    start = time.perf_counter()
    result = solver(recorder, problem.bounds, random_state=seed, **params)
    elapsed = time.perf_counter() - start

    value = result.fun
    n_evals = result.nfev
    values = np.concatenate(recorder.values or [[]], axis=None).astype(float)
    best = np.minimum.accumulate(np.where(np.isfinite(values), values, np.inf))
    exceeds_budget = max(len(best), n_evals) > budget
    if exceeds_budget:
        if len(best) < budget:
            raise ValueError(f"The solver used {n_evals} evaluations, which could not be recorded.")
        best = best[:budget]
        value = best[-1]
        n_evals = budget
    if not np.isfinite(value):
        raise ValueError("No evaluation gave a finite value.")
    if hasattr(result, "history_nfev") and not exceeds_budget:
        curve = make_curve_columns(result.history_nfev, result.history)
    else:
        steps = np.flatnonzero(best < np.append(np.inf, best[:-1]))
        curve = make_curve_columns(np.append(steps + 1, n_evals), np.append(best[steps], value))
    row = {"value": float(value), "n_evals": n_evals, "time": elapsed, **curve}
    if isinstance(fun, TrainingProblem):
        x = np.array(
            recorder.best_position
            if exceeds_budget
            else getattr(result, "x", recorder.best_position)
        )
        row |= {"test_score": fun.compute_test_score(x), "x": x.view(Curve)}
    return row


class EvaluationRecorder:
    """A function that records its values and, for training, its best argument within a budget."""

    def __init__(self, fun: Any, budget: float) -> None:
        self.fun = fun
        self.values: list[Any] = []
        self.best_position: Any = None
        self._best_value = np.inf
        self._n_remaining = budget

    def __call__(self, x: Any) -> Any:
        self.values.append(np.array(result := self.fun(x)))
        if isinstance(self.fun, TrainingProblem):
            values = np.fmin(np.ravel(result), np.inf)
            values[np.arange(len(values)) >= self._n_remaining] = np.inf
            self._n_remaining -= len(values)
            if values.min(initial=np.inf) < self._best_value:
                self._best_value = values.min()
                self.best_position = np.atleast_2d(x)[values.argmin()].copy()
        return result


def _is_solver(item: Any) -> bool:
    return callable(item) and not isinstance(item, type)


def _get_optimizer_name(item: Any) -> str:
    if _is_solver(item):
        return getattr(item, "__name__", type(item).__name__)
    return format_name(get_optimizer(item))
