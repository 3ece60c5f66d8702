"""Conversion of a table to a float matrix, with NaN for missing values."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from .._checks import Array
from ._calendar import to_seconds
from ._columns import (
    MAX_EXACT_INTEGER,
    Category,
    Column,
    find_preferred_spellings,
    is_high_cardinality,
    to_category,
)
from ._text_formats import is_missing_text
from ._type_inference import ERROR_HINTS, ParseError, infer_column_type, parse_texts

TIME_KINDS = {"M": "date", "m": "duration"}
CATEGORY_DTYPE_HINT = "If they are categories, give the column the dtype 'category'."
CATEGORICAL_FEATURES_HINT = (
    "If they are categories, categorical_features must name this column too."
)


def read_training_table(
    table: list[pd.Series], is_categorical: Array | None, has_weight: Array
) -> tuple[Array, dict[int, Column]]:
    """Return a table as floats, and the `Column` of each column that is not a plain number.

    If `is_categorical` is None, each column's type is inferred from its dtype and values. Rows
    without weight do not affect that, and add no category.
    """
    numbers = np.zeros((len(table), len(table[0])))
    columns = {}
    rows = slice(None) if has_weight.all() else has_weight
    for column_index, series in enumerate(table):
        with _add_column_name_to_errors(series):
            parser = ColumnParser(series.iloc[rows])
            column, numbers[column_index, rows] = parser.fit(
                None if is_categorical is None else bool(is_categorical[column_index])
            )
        if not column.is_plain:
            columns[column_index] = column
    return numbers.T, columns


def read_table(
    table: list[pd.Series], columns: dict[int, Column], ignored_columns: Collection[int]
) -> Array:
    """Return a table as floats. Values in `ignored_columns` that cannot be parsed become NaN."""
    numbers = np.full((len(table), len(table[0])), np.nan)
    plain = Column()
    for column_index, series in enumerate(table):
        try:
            with _add_column_name_to_errors(series):
                numbers[column_index] = ColumnParser(series).parse_values(
                    columns.get(column_index, plain)
                )
        except ValueError:
            if column_index not in ignored_columns:
                raise
    return numbers.T


@contextmanager
def _add_column_name_to_errors(series: pd.Series) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"Column {series.name!r} {error}") from None


class ColumnParser:
    """Parser of one column. Each distinct string is parsed once."""

    def __init__(self, series: pd.Series) -> None:
        if isinstance(series.dtype, pd.PeriodDtype):
            series = series.dt.to_timestamp()
        self._series = series.infer_objects() if series.dtype == object else series
        kind = self._series.dtype.kind
        self._kind = TIME_KINDS.get(kind, "number") if kind in "biufMm" else None

    def fit(self, is_category: bool | None) -> tuple[Column, Array]:
        """Return the column's type and its values. `is_category=None` infers the type."""
        series = self._series
        if series.dtype.kind == "c":
            raise ValueError("has complex numbers. Complex data not supported.")
        if (self._kind and series.isna().all()) or (not self._kind and self._values == [None]):
            return Column(), np.full(len(series), np.nan)
        if is_category or (is_category is None and self._has_category_dtype()):
            column = self._collect_categories()
        elif self._kind:
            column = Column(self._kind, timezone=getattr(series.dtype, "tz", None))
        elif inferred := self._infer_text_type(may_be_categorical=is_category is None):
            return inferred
        elif is_category is None:
            column = self._collect_categories()
        else:
            raise ValueError(
                f"must hold numbers, but has the values {self._texts[:5]}. "
                + CATEGORICAL_FEATURES_HINT
            )
        values = self.parse_values(column)
        if column.is_text:
            counts = np.bincount(values.astype(int), minlength=len(column.categories))
            column = replace(column, preferred=find_preferred_spellings(column.categories, counts))
        return column, values

    def parse_values(self, column: Column) -> Array:
        series = self._series
        if column.kind == "category":
            if not column.categories:
                return np.zeros(len(series))
            return self._expand_by_code([column.find_category(value) for value in self._values])
        if self._kind == column.kind == "number":
            return series.to_numpy(float, na_value=np.nan)
        if self._kind == column.kind:
            return to_seconds(series)
        if self._kind and series.notna().any():
            raise ValueError(f"held a {column.kind} in fit, but now has dtype {series.dtype}.")
        try:
            return self._expand_parsed_texts(parse_texts(self._texts, column)[1])
        except ParseError as error:
            hint = ERROR_HINTS[column.kind]
            raise ValueError(f"must hold {column.kind}s as in fit, but {error}. {hint}") from None

    def _has_category_dtype(self) -> bool:
        """Return whether the dtype is categorical, or holds recurring ids too long for a double."""
        if isinstance(self._series.dtype, pd.CategoricalDtype):
            return True
        if self._series.dtype.kind not in "iuO" or 2 * len(self._factors[1]) > len(self._series):
            return False
        integers = [text for text in self._texts if text.lstrip("-").isdecimal()]
        is_long = any(len(text) < 99 and abs(int(text)) > MAX_EXACT_INTEGER for text in integers)
        return is_long and len(integers) == len(self._texts) > len(set(map(float, integers)))

    def _infer_text_type(self, may_be_categorical: bool) -> tuple[Column, Array] | None:
        has_many_values = not may_be_categorical or is_high_cardinality(
            len(self._texts), len(self._series)
        )
        try:
            inferred = infer_column_type(
                self._texts, has_many_values, may_be_codes=may_be_categorical
            )
        except ValueError as error:
            hint = CATEGORY_DTYPE_HINT if may_be_categorical else CATEGORICAL_FEATURES_HINT
            raise ValueError(f"{error} {hint}") from None
        return inferred and (inferred[0], self._expand_parsed_texts(inferred[1]))

    def _collect_categories(self) -> Column:
        dtype = self._series.dtype
        missing = (None,) * (None in self._values)
        if isinstance(dtype, pd.CategoricalDtype) and dtype.ordered:
            declared = dict.fromkeys(map(to_category, dtype.categories.tolist()))
            return Column("category", (*(c for c in declared if c is not None), *missing), True)
        categories = sorted(set(self._values) - {None}, key=lambda c: (isinstance(c, str), c))
        return Column("category", (*categories, *missing))

    @cached_property
    def _factors(self) -> tuple[Array, Any]:
        try:
            return pd.factorize(self._series)
        except TypeError:  # an unhashable value is converted to text, like any other object
            return pd.factorize(self._series.map(str, na_action="ignore"))

    @cached_property
    def _values(self) -> list[Category]:
        """The distinct values, and last the missing value if there is one."""
        codes = self._factors[0]
        unique_values = self._factors[1].tolist()
        if np.inf in unique_values or -np.inf in unique_values:
            raise ValueError("contains infinity.")
        return list(map(to_category, unique_values)) + [None] * bool(codes.min(initial=0) < 0)

    @cached_property
    def _is_present(self) -> list[bool]:
        return [value is not None and not is_missing_text(str(value)) for value in self._values]

    @cached_property
    def _texts(self) -> list[str]:
        return [
            str(v)
            for v, is_present in zip(self._values, self._is_present, strict=True)
            if is_present
        ]

    def _expand_parsed_texts(self, by_text: Array) -> Array:
        by_value = np.full(len(self._values), np.nan)
        by_value[self._is_present] = by_text
        return self._expand_by_code(by_value)

    def _expand_by_code(self, by_value: Any) -> Array:
        return np.asarray(by_value, dtype=float)[self._factors[0]]
