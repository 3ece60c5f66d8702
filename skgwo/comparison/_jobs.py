"""Naming of the compared methods, and parallel execution of their jobs into one table."""

import sys
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from joblib import effective_n_jobs
from sklearn.exceptions import FitFailedWarning
from sklearn.utils import gen_batches
from sklearn.utils.parallel import Parallel, delayed

MAX_BUDGET_RATIO = 1.2  # which allows for rounding to whole generations

type ResultRow = dict[str, Any]
type Job = tuple[ResultRow, Callable[[], ResultRow]]  # the columns known in advance, and the rest


def map_by_name(kind: str, items: Any, get_name: Callable[[Any], str]) -> dict[str, Any]:
    """Return a mapping as it is, and name the entries of a list or a single item."""
    if isinstance(items, Mapping):
        pairs = [(str(name), item) for name, item in items.items()]
    else:
        pairs = [(get_name(item), item) for item in ensure_iterable(items)]
    if not pairs:
        raise ValueError(f"There are no {kind} to compare.")
    if len(dict(pairs)) < len(pairs):
        names = [name for name, _ in pairs]
        raise ValueError(f"Some {kind} share a name: {names}. Pass a dict with a name for each.")
    return dict(pairs)


def ensure_iterable(items: Any) -> Iterable[Any]:
    """Wrap a single item. Strings and ensembles can be iterated, but are single items."""
    is_single = isinstance(items, str) or hasattr(items, "fit") or not isinstance(items, Iterable)
    return [items] if is_single else items


def format_name(item: Any) -> str:
    """Name an estimator or optimizer by the settings that differ from its defaults."""
    return " ".join(repr(item).split()).removesuffix("()")


def run_jobs(jobs: list[Job], n_jobs: int | None, verbose: bool) -> pd.DataFrame:
    """Return one row per job. A job that raises is recorded in the "error" column."""
    # Not every joblib backend can stream its results, so progress comes in rounds.
    per_round = max(len(jobs) // 10, 4 * effective_n_jobs(n_jobs)) if verbose else len(jobs)
    records: list[ResultRow] = []
    for batch in gen_batches(len(jobs), per_round):
        outcomes = Parallel(n_jobs)(delayed(_try_task)(task) for _, task in jobs[batch])
        records += (
            fixed_columns | new
            for (fixed_columns, _), new in zip(jobs[batch], outcomes, strict=True)
        )
        if verbose:
            print(f"{len(records)}/{len(jobs)} runs", file=sys.stderr, flush=True)

    table = pd.DataFrame(records)
    table["error"] = table.pop("error")
    errors = table["error"].dropna()
    if len(errors) == len(table):
        raise ValueError(f"All {len(table)} runs failed. The first error: {errors.iloc[0]}")
    if len(errors):
        warnings.warn(
            f"{len(errors)} of {len(table)} runs failed; see the 'error' column. "
            f"The first error: {errors.iloc[0]}",
            FitFailedWarning,
            stacklevel=3,
        )
    return table


def _try_task(task: Callable[[], ResultRow]) -> ResultRow:
    try:
        return task() | {"error": np.nan}
    except Exception as error:
        return {"error": f"{type(error).__name__}: {error}"}


def warn_on_unequal_budgets(results: pd.DataFrame, remedy: str) -> None:
    """Warn of the first problem on which the methods' mean evaluations differ."""
    for problem, runs in results.dropna(subset="n_evals").groupby("problem", sort=False):
        means = runs.groupby("method", sort=False)["n_evals"].mean()
        if means.max() > MAX_BUDGET_RATIO * means.min():
            warnings.warn(
                f"The budgets differ: on {problem!r}, {means.idxmax()!r} made {means.max():,.0f} "
                f"evaluations and {means.idxmin()!r} {means.min():,.0f}. {remedy}",
                stacklevel=3,
            )
            return
