"""The state of one call of `minimize`: evaluation, budget and best point."""

from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from scipy.optimize import OptimizeResult
from sklearn.utils.parallel import Parallel, delayed

from ..._checks import Array
from .._run import INFEASIBLE, Run, rank_by_feasibility
from ._constraints import ConstraintSet
from ._repair import repair_points

FINISHED = 0
NOT_FINITE = 3
NOT_FEASIBLE = 4
TOO_FEW_EVALUATIONS = 5
STOPPED = 99
MIN_EVALUATED_FRACTION = 0.02  # of the candidates, for a search to count as one
MIN_FEASIBLE_FRACTION = 0.25  # below this fraction of feasible candidates, the others are repaired


class Objective:
    """The user's function, with a true count of its evaluations."""

    def __init__(
        self, fun: Callable[..., Any], args: Any, vectorized: bool, parallel: Parallel
    ) -> None:
        self._fun = fun
        self._args = tuple(args) if isinstance(args, tuple | list) else (args,)
        self._vectorized = vectorized
        self._parallel = parallel
        self._n_workers = effective_n_jobs(parallel.n_jobs)
        self._takes_rows = False
        self.n_evals = 0

    def evaluate_candidates(self, candidates: Array, results: list[Any]) -> None:
        """Append the candidates' values as they arrive, so that an interruption loses none."""
        fun = self._fun
        args = self._args
        tasks = self._split_batches(candidates) if self._vectorized else candidates
        outcomes = (fun(task, *args) for task in tasks)
        if self._n_workers > 1:
            outcomes = self._parallel(delayed(fun)(task, *args) for task in tasks)
        try:
            if not self._vectorized:
                results.extend(outcomes)
                return
            for batch, values in zip(tasks, outcomes, strict=True):
                results.extend(to_real_numbers(values, len(batch)).tolist())
        finally:
            self.n_evals += len(results)

    def _split_batches(self, candidates: Array) -> list[Array]:
        n, n_dims = candidates.shape
        batches = (
            [candidates] if self._n_workers == 1 else np.array_split(candidates, self._n_workers)
        )
        if not self._takes_rows and len(batches[0]) == n_dims:
            # Only a batch that is not square exposes a function that expects columns.
            batches = [candidates[:1], candidates[1:]]
        self._takes_rows = self._takes_rows or n > 0
        return [batch for batch in batches if len(batch)]


def to_real_numbers(values: Any, n_candidates: int) -> Array:
    """Return what an objective gave for some candidates as one real number each."""
    values = np.asarray(values)
    if values.dtype.kind not in "fiub" and not all(isinstance(v, Real) for v in values.flat):
        raise ValueError(f"fun must return real numbers; got {values.flat[0]!r}.")
    if values.shape not in ((n_candidates,), (n_candidates, 1)):
        raise ValueError(
            f"fun must return one value per candidate; got shape {values.shape} for "
            f"{n_candidates}. A vectorized fun takes candidates as rows, not as SciPy's columns."
        )
    return values.ravel()


class CallbackStop(Exception):
    """The callback asked to stop."""


class BudgetExhausted(Exception):
    """No generation is left."""


class Search:
    """State shared by runs and polishes. A polish's points are counted in generations too."""

    def __init__(
        self,
        objective: Objective,
        constraint_set: ConstraintSet | None,
        first: Run,
        limits: tuple[Array, Array],
        is_integer: Array,
        should_stop: Callable[[OptimizeResult, Array], bool] | None,
        keep_positions: bool,
    ) -> None:
        self.constraint_set = constraint_set
        self.lower, self.upper = limits
        self.is_integer = is_integer
        self.free = np.flatnonzero(~is_integer & (self.lower < self.upper))
        self.population_size = len(first.values)
        self.n_left = first.max_iter + 1
        self.best_position = first.best_position
        self.best_value = np.inf
        self.history: list[float] = []
        self._objective = objective
        self._should_stop = should_stop
        self._positions: list[Array] | None = [] if keep_positions else None
        self._n_evals: list[int] = []
        self._pending = first.positions[:0]  # the points of a generation that is not yet full
        self._feasible: Array | None = None
        self._run = first  # the latest

    def run_generation(self, run: Run) -> None:
        """Evaluate a run's next generation."""
        self._run = run
        candidates = run.ask()
        violations = None
        if self.constraint_set is not None:
            violations = self.constraint_set.compute_violations(
                candidates, self.constraint_set.compute_values(candidates)
            )
            if np.mean(violations == 0) < MIN_FEASIBLE_FRACTION:
                repaired, violations = repair_points(self.constraint_set, candidates, run.rng)
                np.copyto(run.positions, repaired, where=repaired != candidates)
                candidates = repaired
        run.tell(self._evaluate_feasible(candidates, violations))
        self.close_generation()

    def evaluate_points(self, points: Array) -> Array:
        """Evaluate any number of feasible points."""
        values = [np.zeros(0)]
        while len(points):
            if not self.n_left:
                raise BudgetExhausted
            part, points = np.split(points, [self.population_size - len(self._pending)])
            values.append(
                self._evaluate_feasible(
                    part, None if self.constraint_set is None else 0 * part[:, 0]
                )
            )
            if len(self._pending) == self.population_size:
                self.close_generation()
        return np.concatenate(values)

    def close_generation(self) -> None:
        if (
            self._record_generation()
            and self._should_stop
            and self._should_stop(self._get_best_result(), self._run.values)
        ):
            raise CallbackStop

    def build_result(self, status: int, message: str) -> OptimizeResult:
        self._record_generation()
        result = self._get_best_result()
        n_candidates = len(self.history) * self.population_size
        if result.fun == np.inf and self._feasible is not None:
            result.x = self._feasible
        if self.constraint_set is not None:
            worst = self.constraint_set.compute_excess(
                self.constraint_set.compute_values(result.x[None])
            ).max()
            result.maxcv = float(worst)
        if status == FINISHED and self.constraint_set is not None and self._feasible is None:
            status = NOT_FEASIBLE
            message = "No feasible point was found."
        elif status == FINISHED and result.fun == np.inf:
            status = NOT_FINITE
            message = "No evaluation gave a finite value."
        elif status == FINISHED and result.nfev < MIN_EVALUATED_FRACTION * n_candidates:
            status = TOO_FEW_EVALUATIONS
            message = f"Only {result.nfev} of {n_candidates} candidates were feasible."
        result.update(
            success=status == FINISHED,
            status=status,
            message=message,
            history=self._mask_infeasible(np.array(self.history)),
            history_nfev=np.array(self._n_evals),
        )
        if self._positions is not None:
            result.positions = np.array(self._positions)
        return result

    def _evaluate_feasible(self, points: Array, violations: Array | None) -> Array:
        """Return the ranked values, of as many points as an interruption allows."""
        index = np.arange(len(points)) if violations is None else np.flatnonzero(violations == 0)
        results: list[float] = []
        try:
            self._objective.evaluate_candidates(points[index], results)
        finally:
            values = np.full(len(points), np.inf)
            values[index[: len(results)]] = to_real_numbers(results, len(results))
            values[~np.isfinite(values)] = np.inf
            if violations is not None:
                values = rank_by_feasibility(values, violations)
                self._feasible = points[index[0]].copy() if len(index) else self._feasible
            if (min_value := values.item(best := values.argmin())) < self.best_value:
                self.best_position = points[best].copy()
                self.best_value = min_value
            self._pending = np.vstack((self._pending, points)) if len(self._pending) else points
        return values

    def _record_generation(self) -> bool:
        """End the generation, if one has begun."""
        pending = self._pending
        self._pending = self._pending[:0]
        if len(pending):
            self.n_left -= 1
            self.history.append(self.best_value)
            self._n_evals.append(self._objective.n_evals)
            if self._positions is not None:
                self._positions.append(np.resize(pending, (self.population_size, len(self.lower))))
        return bool(len(pending))

    def _get_best_result(self) -> OptimizeResult:
        x = self.best_position.copy()
        fun = float(self._mask_infeasible(self.best_value))
        nit = max(len(self.history) - 1, 0)
        return OptimizeResult(x=x, fun=fun, nit=nit, nfev=self._objective.n_evals)

    def _mask_infeasible(self, values: Array | float) -> Array | float:
        return (
            values if self.constraint_set is None else np.where(values < INFEASIBLE, values, np.inf)
        )
