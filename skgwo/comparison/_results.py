"""Result tables: reading tidy and wide ones, storing curves, and summarizing runs."""

import json
import math
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .._checks import Array

RELATIVE_TIE_TOLERANCE = 1e-12  # numbers with a smaller relative difference are equal
ROUNDING_TOLERANCE = 16 * np.finfo(float).eps

BOOKKEEPING = ["run", "seed", "n_train", "n_test", "error"]


def is_tidy(table: Any) -> bool:
    return isinstance(table, pd.DataFrame) and "method" in table.columns


def get_measure_column(results: pd.DataFrame) -> str:
    """Return the column to compare: "score", where higher is better, or "value"."""
    measures = [name for name in ("score", "value") if name in results.columns]
    if len(measures) != 1 or not {"problem", "method"} <= set(results.columns):
        raise ValueError(
            "Results need the columns 'problem', 'method', and either 'score' (higher is better) "
            f"or 'value' (lower is better); got {list(results.columns)}."
        )
    return measures[0]


def select_metric(results: Any, metric: str | None) -> Any:
    """Return results whose measure is the column `metric` or ``test_<metric>``."""
    if metric is None:
        return results
    names = [name for name in results if str(name).startswith("test_")] if is_tidy(results) else []
    if (column := f"test_{str(metric).removeprefix('test_')}") not in names:
        raise ValueError(f"metric must be one of the results' columns {names}; got {metric!r}.")
    others = results.drop(columns=["score", "value", "optimum"], errors="ignore")
    return others.rename(columns={column: "score"})


def compute_optimum_errors(results: pd.DataFrame, values: Any = None) -> Any:
    """Return the measure, or other values of one problem, less the optimum where it is known."""
    optimum = results.get("optimum", pd.Series(np.nan, results.index))
    if values is None:
        values = results[get_measure_column(results)]
        return values.where(optimum.isna(), (values - optimum).clip(lower=0))
    return values if optimum.isna().all() else np.maximum(values - optimum.iloc[0], 0)


def merge_ties(values: Array, sizes: Array | None = None) -> Array:
    """Make numbers equal that differ only by their rounding, or by that of numbers of `sizes`."""
    order = values.argsort()
    ascending = values[order]
    rounding = (
        RELATIVE_TIE_TOLERANCE * abs(ascending)
        if sizes is None
        else ROUNDING_TOLERANCE * sizes[order]
    )
    with np.errstate(invalid="ignore"):
        is_near = np.diff(ascending) <= np.fmax(rounding[1:], rounding[:-1]).clip(max=1e300)
    is_new = np.append(True, ~is_near)
    return ascending[is_new][is_new.cumsum() - 1][order.argsort()]


def make_wide_table(results: pd.DataFrame, index: str) -> pd.DataFrame:
    """Return one column per method: mean scores, or the medians of heavy-tailed values."""
    measure = get_measure_column(results)
    runs = results.groupby([index, "method"], sort=False, observed=True)[measure]
    typical = runs.agg(math.fsum) / runs.size() if measure == "score" else runs.median()
    # Averaging only the runs that worked would favor a method that fails on the hard ones.
    typical = typical.where(runs.count() == runs.size())
    return typical.unstack().reindex(
        index=results[index].unique(), columns=results["method"].unique()
    )


def to_score_table(table: Any, higher_is_better: bool | None) -> pd.DataFrame:
    """Return a complete table of problems by methods in which higher is better."""
    if is_tidy(table):
        if higher_is_better is None:
            higher_is_better = get_measure_column(table) == "score"
        table = make_wide_table(table, "problem")
    elif higher_is_better is None:
        raise ValueError("For your own table, say whether higher_is_better is True or False.")
    wide = check_complete(table)
    return wide if higher_is_better else -wide


def check_complete(table: Any) -> pd.DataFrame:
    """Return a table as finite numbers, with ties merged and at least two rows and methods."""
    frame = pd.DataFrame(table)
    if frame.columns.has_duplicates:
        raise ValueError(f"Each method needs its own name; got {list(frame.columns)}.")
    if min(frame.shape) < 2:
        raise ValueError(
            f"A test needs at least 2 problems (or folds) and 2 methods; got {frame.shape}."
        )
    # Through text, a float32 becomes the decimal that was meant.
    numbers = frame.apply(pd.to_numeric, errors="coerce").apply(
        lambda column: column.astype(str if column.dtype == np.float32 else float).astype(float)
    )
    for row, column in np.argwhere(~np.isfinite(numbers.to_numpy()))[:1]:
        raise ValueError(
            f"Method {frame.columns[column]!r} has no finite number for {frame.index[row]!r}, "
            f"but {frame.iat[row, column]!r}. Drop failed runs, methods or problems first, and "
            "keep labels in the index."
        )
    merged = [merge_ties(row) for row in numbers.to_numpy()]
    return pd.DataFrame(merged, numbers.index, numbers.columns)


class Curve(np.ndarray):
    """An array whose `str` is lossless, so that it survives `to_csv`."""

    def __str__(self) -> str:
        return json.dumps(self.tolist())

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        plain = array.view(np.ndarray)
        return plain[()] if return_scalar else plain


def make_curve_columns(n_evals: ArrayLike, values: ArrayLike) -> dict[str, Curve]:
    return {"history": np.array(values).view(Curve), "history_nfev": np.array(n_evals).view(Curve)}


def read_curve(value: Any) -> Array:
    return np.array(json.loads(value) if isinstance(value, str) else value, dtype=float)


def summarize(results: pd.DataFrame, *, metric: str | None = None) -> pd.DataFrame:
    """Reduce the runs of a comparison to one row per problem and method.

    Parameters
    ----------
    results : DataFrame
        From :func:`compare_optimizers` or :func:`compare_estimators`.
    metric : str, default=None
        A held-out score to use instead: ``"test_score"``, or the name of one of several scorers.

    Returns
    -------
    DataFrame
        The ``mean``, ``std``, ``median``, ``best`` and ``worst`` of the runs that worked, the
        numbers of ``runs`` and of those that ``failed``, and the mean of ``time`` and of any
        other measurement. Where a problem has an ``optimum``, the first five are errors to it;
        drop that column from `results` for the plain values.
    """
    results = select_metric(results, metric)
    measure = get_measure_column(results)
    results = results.assign(**{measure: compute_optimum_errors(results)})
    results = results.drop(columns="Unnamed: 0", errors="ignore")  # the index, read from CSV
    groups = results.groupby(["problem", "method"], sort=False, observed=True)
    best, worst = ("max", "min") if measure == "score" else ("min", "max")
    summary = groups[measure].agg(
        mean="mean", std="std", median="median", best=best, worst=worst, runs="size"
    )
    summary["failed"] = summary["runs"] - groups[measure].count()
    not_averaged = [*BOOKKEEPING, "problem", "method", measure]
    other_columns = results.select_dtypes("number").columns.difference(not_averaged, sort=False)
    return summary.join(groups[list(other_columns)].mean())
