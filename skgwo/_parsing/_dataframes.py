"""Conversion of the columns of any data frame library to pandas series."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from ._columns import MAX_EXACT_INTEGER


def split_table(X: Any, always: bool) -> list[pd.Series]:
    """Return the columns of a table, or [] for a purely numeric array unless `always`."""
    if isinstance(X, list | tuple):
        is_numeric = np.asarray(X[:1]).dtype.kind in "biufc" and np.asarray(X).dtype.kind in "biufc"
        X = np.array(X, dtype=None if is_numeric else object)
    if isinstance(X, np.ndarray) and X.ndim == 2 and (always or not _is_exact_in_double(X)):
        X = pd.DataFrame(X.astype(str) if X.dtype.kind == "S" else X)
    if isinstance(X, pd.DataFrame):
        is_plain = not always and all(
            dtype.kind in "bfc" or _is_exact_in_double(X.iloc[:, index])
            for index, dtype in enumerate(X.dtypes)
        )
        return [] if is_plain else [_convert_arrow_series(series) for _, series in X.items()]
    if not nw.dependencies.is_into_dataframe(X):
        return []
    return [_convert_to_pandas(column) for column in nw.from_native(X).iter_columns()]


def reject_lazy_frame(X: Any) -> None:
    if isinstance(nw.from_native(X, pass_through=True), nw.LazyFrame):
        raise TypeError(f"X is a lazy {type(X).__name__}. Collect it first, as with X.collect().")


def convert_targets(y: Any) -> Any:
    """Return y in a form whose label type NumPy preserves. Reject missing values."""
    columns = split_table(y, always=True) if nw.dependencies.is_into_dataframe(y) else []
    if isinstance(y, pd.Series):
        columns = [_convert_arrow_series(y)]
    elif nw.dependencies.is_into_series(y):
        columns = [_convert_to_pandas(nw.from_native(y, series_only=True))]
    if columns:
        y = (
            np.column_stack(columns)
            if len(getattr(y, "shape", ())) == 2
            else np.asarray(columns[0])
        )
    # In a list, NumPy would turn a NaN among text into the label "nan".
    labels = np.asarray(y, dtype=object if isinstance(y, list | tuple) else None)
    n_missing = np.count_nonzero(pd.isna(labels) | np.ma.getmask(y))
    if n_missing or (labels.dtype.kind in "OU" and (labels == "").any()):
        raise ValueError("y has missing values (NaN, NaT, None or empty text). Drop those rows.")
    return y


def _is_exact_in_double(values: Any) -> bool:
    if values.dtype.kind not in "iu" or not values.size:
        return values.dtype.kind in "biufc"
    extremes = values.min(), values.max()
    return all(pd.isna(value) or abs(int(value)) <= MAX_EXACT_INTEGER for value in extremes)


def _convert_arrow_series(series: pd.Series) -> pd.Series:
    if not isinstance(series.dtype, pd.ArrowDtype) or series.dtype.kind in "iu":
        return series
    return series.array.__arrow_array__().to_pandas().rename(series.name)


def _convert_to_pandas(column: nw.Series) -> pd.Series:
    if column.dtype.is_integer() and column.null_count():  # NumPy would round it to floats
        return pd.Series(pd.array(column.to_list()), name=column.name)
    if column.implementation.is_pyarrow():
        return column.to_native().to_pandas().rename(column.name)
    if zone := getattr(column.dtype, "time_zone", None):  # NumPy datetimes have no time zone
        return (
            pd.Series(column.to_numpy(), name=column.name).dt.tz_localize("UTC").dt.tz_convert(zone)
        )
    if column.dtype == nw.Enum:
        dtype = pd.CategoricalDtype(column.cat.get_categories().to_list(), ordered=True)
    else:
        dtype = "category" if column.dtype == nw.Categorical else None
    return pd.Series(column.to_numpy(), name=column.name, dtype=dtype)
