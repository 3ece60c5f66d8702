"""The kinds of problem that optimizers can be compared on, in one form."""

from typing import Any, NamedTuple

import numpy as np

from ..functions import BenchmarkFunction, get_function
from ._training_problem import TrainingProblem


class Problem(NamedTuple):
    name: str
    fun: Any
    bounds: Any
    optimum: float = np.nan
    takes_rows: bool = False
    is_integer: bool = False


def is_custom_problem(item: Any) -> bool:
    """Tell ``(fun, bounds)`` or ``(fun, bounds, optimum)`` from a short list of problems."""
    if not isinstance(item, tuple | list) or len(item) not in (2, 3) or not callable(item[0]):
        return False
    return not (isinstance(item[1], str) or callable(item[1]) or is_custom_problem(item[1]))


def read_problem(item: Any) -> Problem:
    if isinstance(item, str):
        item = get_function(item)
    if isinstance(item, BenchmarkFunction):
        name = item.id if item.offset is None else f"{item.id} shifted"
        return Problem(name, item, item.bounds, item.minimum, takes_rows=True)
    if isinstance(item, TrainingProblem):
        return Problem(item.name, item, item.bounds, takes_rows=True)
    if hasattr(item, "meta_data"):
        metadata = item.meta_data
        fun = IohFunction(item)
        name = f"{metadata.name} {metadata.n_variables}-D, instance {metadata.instance}"
        bounds = np.column_stack((item.bounds.lb, item.bounds.ub))
        optimum = fun.sign * item.optimum.y if np.isfinite(item.optimum.y) else np.nan
        return Problem(name, fun, bounds, optimum, True, bounds.dtype.kind == "i")
    if not is_custom_problem(item):
        raise ValueError(
            "A problem must be a test function, a training problem, one of ioh, (fun, bounds) or "
            f"(fun, bounds, optimum); got {item!r}."
        )
    return Problem(getattr(item[0], "__name__", type(item[0]).__name__), *item)


class IohFunction:
    """A problem of the ioh package, as a function to minimize that can be sent to a worker."""

    def __init__(self, problem: Any) -> None:
        self.problem = problem
        self.sign = -1 if problem.meta_data.optimization_type.name == "MAX" else 1
        self._dtype = problem.bounds.lb.dtype

    def __call__(self, x: Any) -> Any:
        return self.sign * np.asarray(self.problem(np.asarray(x, self._dtype).tolist()))[()]

    def __reduce__(self) -> tuple[Any, ...]:
        metadata = self.problem.meta_data  # ioh cannot pickle a problem, but can make it again
        identity = metadata.problem_id, metadata.instance, metadata.n_variables
        return _restore_problem, (type(self.problem), *identity)


def _restore_problem(kind: Any, *identity: int) -> IohFunction:
    return IohFunction(kind.create(*identity))
