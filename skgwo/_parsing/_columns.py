"""The fitted type of a column: its categories, or its text format and unit."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, fields
from datetime import datetime, tzinfo
from functools import cached_property
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from .._checks import Array
from ._text_formats import NA_STRINGS, parse_plain_number

type Category = str | int | float | None  # None is the missing value
MAX_PLAIN_CATEGORIES = 20
MAX_EXACT_INTEGER = 2**53  # in a double


class UncachedPickleMixin:
    """Omit the cached properties of a dataclass from its pickle."""

    def __getstate__(self: Any) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


@dataclass(frozen=True, eq=False)
class Column(UncachedPickleMixin):
    """A "number", a "date" or "duration" in seconds, or a "category".

    A category is read as its index in `categories`. Any other value gets the next index.
    Numbers and dates that were parsed from text keep the `format` and the `unit` inferred in
    training.
    """

    kind: str = "number"
    categories: tuple[Category, ...] = ()
    is_ordered: bool = False
    format: str = ""
    unit: str = ""
    timezone: tzinfo | None = None  # needed only to fit a date's cycles
    preferred: tuple[int, ...] = ()  # of categories that differ only in case, the most frequent
    was_text: bool = False  # if the categories were dropped, because the column is inactive

    @property
    def is_plain(self) -> bool:
        return self.kind == "number" and not self.format and not self.unit

    @cached_property
    def is_text(self) -> bool:
        return self.was_text or any(isinstance(category, str) for category in self.categories)

    def decode_values(self, numbers: Array) -> list[Any]:
        """Convert parsed numbers back to categories, timestamps or timedeltas."""
        if self.kind == "category":
            return [(*self.categories, None)[int(index)] for index in numbers]
        if self.kind == "number":
            return numbers.tolist()
        # Microseconds cover a much wider range of years than nanoseconds.
        dtype = "datetime64[us]" if self.kind == "date" else "timedelta64[us]"
        return list(pd.Index((1e6 * numbers).round().clip(-6e16, 2e17).astype("int64").view(dtype)))

    def find_category(self, value: Category) -> int:
        """Return the index of an exact match, or of a unique casefolded or canonical match."""
        if not isinstance(value, str | None) and self.is_text:
            # The number 1 may have been parsed from either "1" or "01".
            matches = self.by_canonical_key.get(get_canonical_key(value), [])
            if len(matches) > 1 and value not in self._exact:
                raise ValueError(
                    f"has the value {value!r}, which could be any of the categories "
                    f"{[self.categories[index] for index in matches[:5]]}. Read it as text, "
                    "for example with dtype=str in read_csv."
                )
        if value in self._exact:
            return self._exact[value]
        matches = self.by_casefolded_key.get(
            get_casefolded_key(value)
        ) or self.by_canonical_key.get(get_canonical_key(value), [])
        matches = [index for index in matches if len(matches) == 1 or index in self.preferred]
        return matches[0] if len(matches) == 1 else len(self.categories)

    @cached_property
    def by_casefolded_key(self) -> dict[Any, list[int]]:
        return self._group_categories(get_casefolded_key)

    @cached_property
    def by_canonical_key(self) -> dict[Any, list[int]]:
        return self._group_categories(get_canonical_key)

    def _group_categories(self, key: Callable[[Category], Any]) -> dict[Any, list[int]]:
        groups: dict[Any, list[int]] = {}
        for index, category in enumerate(self.categories):
            groups.setdefault(key(category), []).append(index)
        return groups

    @cached_property
    def _exact(self) -> dict[Category, int]:
        return {category: index for index, category in enumerate(self.categories)}


def to_category(value: Any) -> Category:
    """Return a value as a JSON scalar. Blank text is missing."""
    if isinstance(value, np.number | np.bool_) and not isinstance(value, np.timedelta64):
        value = value.item()
    if isinstance(value, float):
        if not value.is_integer():
            return value
        value = int(value)
    # An integer that a double cannot represent is stored as text, in every export too.
    if isinstance(value, int) and abs(value) <= MAX_EXACT_INTEGER:
        return value
    return normalize("NFC", str(value)).strip() or None


def get_casefolded_key(category: Category) -> str:
    return "" if category is None else normalize("NFC", str(category)).casefold()


def get_canonical_key(category: Category) -> Any:
    """Return a key that does not change when a category is written to a file and parsed again."""
    if category is None or get_casefolded_key(category) in NA_STRINGS:
        return None
    if (number := parse_plain_number(str(category))) is None:
        with suppress(ValueError):
            return datetime.fromisoformat(str(category))
        return category
    if abs(number) >= MAX_EXACT_INTEGER and str(category).lstrip("-").isdecimal():
        return int(category)
    is_fraction = not number.is_integer() and 1e-37 < abs(number) < 2**23
    return float(np.float32(number)) if is_fraction else number


def find_preferred_spellings(categories: tuple[Category, ...], counts: Array) -> tuple[int, ...]:
    """Return the index of the most frequent spelling of each word that has several, unless tied."""
    groups = [g for g in Column("category", categories).by_casefolded_key.values() if len(g) > 1]
    modes = ([index for index in group if counts[index] == counts[group].max()] for group in groups)
    return tuple(indices[0] for indices in modes if len(indices) == 1)


def is_high_cardinality(n_values: int, n_rows: float) -> bool:
    return n_values > min(MAX_PLAIN_CATEGORIES, n_rows / 2)
