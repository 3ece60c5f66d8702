"""The ask/tell loop as one call, with budgets and stopping rules."""

import inspect
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import Bounds, OptimizeResult
from sklearn.utils.parallel import Parallel

from ..._checks import Array, Seed, check_flag, check_integer
from .._base import Optimizer
from .._bounds import read_bounds
from .._registry import get_optimizer
from .._run import INFEASIBLE, Run
from ._constraints import Constraint, ConstraintSet, read_constraints
from ._polish import Polish
from ._search import FINISHED, STOPPED, BudgetExhausted, CallbackStop, Objective, Search

MAX_STALL_GENERATIONS = 50  # generations without improvement, after which a run is polished at once
RECENT_HISTORY_DIVISOR = 16  # the last 1/16 of a run gives its recent rate of improvement
INITIAL_BUDGET_FRACTION = 0.4
RESUMED_BUDGET_FRACTION = 0.9  # of the generations that are left, before each polish


def minimize(
    fun: Callable[..., Any],
    bounds: ArrayLike | Bounds,
    optimizer: str | Optimizer | None = None,
    *,
    args: Sequence[Any] = (),
    max_iter: int | None = None,
    max_evals: int | None = None,
    x0: ArrayLike | None = None,
    integrality: ArrayLike | None = None,
    constraints: Constraint | Sequence[Constraint] = (),
    polish: bool | None = None,
    vectorized: bool = False,
    patience: int | None = None,
    callback: Callable[..., Any] | None = None,
    keep_positions: bool = False,
    n_jobs: int | None = None,
    random_state: Seed = None,
) -> OptimizeResult:
    """Minimize a function within bounds, with a population of candidates.

    Parameters
    ----------
    fun : callable
        ``fun(x, *args)`` maps a point of shape (n_dims,) to a number.
        NaN and infinities rank worst.
    bounds : sequence of (low, high) pairs or scipy.optimize.Bounds
        The finite bounds of the search.
    optimizer : {"jade", "gwo", "pso", "gsa", "psogsa", "random"} or Optimizer, default=None
        The algorithm. None is JADE with the polish.
    args : tuple or list, default=()
        Further arguments of `fun`.
    max_iter : int, default=None
        Maximum number of moves after the starting population. 250 if there is no `max_evals`
        either.
    max_evals : int, default=None
        Maximum number of evaluations, those of the polish included. Only whole generations are run.
    x0 : array-like of shape (n_dims,) or (n_candidates, n_dims), default=None
        A starting candidate, or the whole starting population. The result is never worse.
    integrality : array-like of bool, default=None
        Which variables are integers.
    constraints : LinearConstraint, NonlinearConstraint, Bounds or a list of them, default=()
        A feasible point beats any other, and then less violation is better. As in SciPy,
        `fun` sees feasible points only. A constraint's function always gets one point. Where
        few candidates are feasible, the others are moved onto the constraints. An equality holds
        to 1e-10 of its limit, plus the rounding error of its terms. A callable ``jac`` is used.
    polish : bool, default=None
        Whether a local search refines the best point, after which a fresh run gets what is left
        of the budget, and so on. None polishes only if no `optimizer` is named.
    vectorized : bool, default=False
        If True, `fun` maps an array of shape (n_candidates, n_dims), with candidates as
        rows, to n_candidates numbers.
    patience : int, default=None
        Stop after this many generations without improvement.
    callback : callable, default=None
        Called after each generation with the result so far, as the keyword
        ``intermediate_result`` if it has a parameter of that name. One with two parameters gets
        SciPy's ``(x, convergence)``. It stops the run by returning True or raising StopIteration.
    keep_positions : bool, default=False
        Whether to return every generation's positions.
    n_jobs : int, default=None
        Workers that share each generation, through joblib; None is one. The result does not
        depend on it.
    random_state : int, Generator, RandomState or None, default=None
        Source of all draws.

    Returns
    -------
    scipy.optimize.OptimizeResult
        ``x`` and ``fun`` are the best point and its value, and ``nit`` and ``nfev`` count moves
        and evaluations. ``message`` says why the run stopped, and so does ``status``: 0 for the
        budget or `patience`, which is ``success``; 3 if no value was finite, 4 if no point was
        feasible, 5 if under 2% of the candidates were,
        and 99 if the callback stopped it. ``history`` is the best value after each
        generation and ``history_nfev`` the evaluations spent by then. With constraints,
        ``maxcv`` is the largest violation at ``x``. If asked for, ``positions`` has shape
        (nit + 1, population_size, n_dims).

    Raises
    ------
    KeyboardInterrupt
        On Ctrl-C. It shows the best point so far, and holds the result as its ``result``.

    Examples
    --------
    >>> from skgwo.optimizers import minimize
    >>> result = minimize(lambda x: ((x - 1) ** 2).sum(), [(-5, 5)] * 2, random_state=0)
    >>> result.x.round(3)
    array([1., 1.])
    """
    if max_evals is not None:
        check_integer("max_evals", max_evals, 1)
    polish = optimizer is None if polish is None else polish
    check_flag("polish", polish)
    algorithm = get_optimizer("jade" if optimizer is None else optimizer)._resolve_population_size(
        x0, max_evals
    )
    check_flag("vectorized", vectorized)
    if patience is not None:
        check_integer("patience", patience, 1)
    n_moves, message = _count_moves(max_iter, max_evals, algorithm.population_size)
    start = partial(algorithm.start, integrality=integrality)
    run = start(bounds, n_moves, x0=x0, random_state=random_state)
    limits = read_bounds(bounds, x0)
    is_integer = np.broadcast_to(
        np.asarray(False if integrality is None else integrality, bool), len(limits[0])
    )
    constraint_set = None
    if constraint_list := read_constraints(constraints):
        constraint_set = ConstraintSet(constraint_list, *limits, is_integer)
    should_stop = None if callback is None else _wrap_callback(callback)

    with Parallel(n_jobs or 1) as parallel:
        objective = Objective(fun, args, vectorized, parallel)
        search = Search(
            objective, constraint_set, run, limits, is_integer, should_stop, keep_positions
        )
        try:
            if polish:
                restart = partial(start, Bounds(*limits), random_state=run.rng)
                _run_with_polish(search, run, restart, patience)
            else:
                while not (run.done or _has_stalled(search, patience)):
                    search.run_generation(run)
        except CallbackStop:
            return search.build_result(STOPPED, "The callback asked to stop.")
        except KeyboardInterrupt as interrupt:
            result = search.build_result(STOPPED, "Interrupted.")
            vars(interrupt)["result"] = result
            interrupt.add_note(
                f"The best point so far, also in this exception's `result`, has fun={result.fun!r} "
                f"at x={result.x.tolist()}."
            )
            raise
    if _has_stalled(search, patience):
        message = f"No improvement for patience={patience} generations."
    return search.build_result(FINISHED, message)


def _run_with_polish(
    search: Search, run: Run, restart: Callable[[int], Run], max_stall_generations: int | None
) -> None:
    """Give a run a fraction of the budget, polish its best point, and repeat with the rest."""
    while search.n_left and not _has_stalled(search, max_stall_generations):
        fraction = RESUMED_BUDGET_FRACTION if run.history else INITIAL_BUDGET_FRACTION
        run.max_iter = len(run.history) + int(fraction * (search.n_left - 1))
        while not (run.done or _has_stalled(search, max_stall_generations)):
            search.run_generation(run)
            if _has_stalled(run, MAX_STALL_GENERATIONS):
                break
        if run.best_value >= INFEASIBLE:
            continue
        polish = Polish(search, run.best_position, run.best_value, run.rng)
        with suppress(BudgetExhausted):
            polish.run()
        search.close_generation()
        # Resume the run if the polish gains less than it recently did, as on steps or noise.
        if (
            run.best_value - polish.value
            >= run.history[-1 - len(run.history) // RECENT_HISTORY_DIVISOR] - run.best_value
        ):
            run = restart(0)


def _count_moves(max_iter: int | None, max_evals: int | None, population: int) -> tuple[int, str]:
    """Return the moves that the tighter budget allows, and the message for reaching it."""
    if max_iter is not None:
        check_integer("max_iter", max_iter, 0)
    if max_evals is not None:
        check_integer("max_evals", max_evals, population)
        affordable = max_evals // population - 1
        if max_iter is None or affordable < max_iter:
            return affordable, "Reached max_evals."
    return 250 if max_iter is None else max_iter, "Reached max_iter."


def _has_stalled(search: Search | Run, n_generations: int | None) -> bool:
    history = search.history
    return (
        n_generations is not None
        and len(history) > n_generations
        and history[-1 - n_generations] == history[-1] < np.inf
    )


def _wrap_callback(callback: Callable[..., Any]) -> Callable[[OptimizeResult, Array], bool]:
    """Return a function that tells whether the callback, in any of its forms, asks to stop."""
    parameters = inspect.signature(callback).parameters
    required = [
        parameter
        for parameter in parameters.values()
        if parameter.default is parameter.empty and parameter.kind < parameter.VAR_POSITIONAL
    ]

    def should_stop(result: OptimizeResult, values: Array) -> bool:
        try:
            if "intermediate_result" in parameters:
                return bool(callback(intermediate_result=result))
            if len(required) == 2 or "convergence" in parameters:
                return bool(callback(result.x, _compute_convergence(values)))
            return bool(callback(result))
        except StopIteration:
            return True

    return should_stop


def _compute_convergence(values: Array) -> float:
    """Return the measure of `differential_evolution`, which at its default `tol` stops at 1."""
    if (values >= INFEASIBLE).any():
        return 0.0
    epsilon = np.finfo(float).eps
    return float(0.01 / (values.std() / (abs(values.mean()) + epsilon) + epsilon))
