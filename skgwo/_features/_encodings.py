"""Encodings by table lookup: of categories, ids, intervals and calendar cycles."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from .._checks import Array
from .._parsing import CYCLES, compute_phases, to_local_seconds

N_KEY_STEPS = 60_000  # across the range of fractional ids, so that int16 separates them


@dataclass(frozen=True, eq=False)
class Lookup:
    """A `table` with a row of coordinates for each level of a column, and a last for any other.

    The `kind` defines the level: the index of a "category", the index of an "id" among the
    increasing `keys`, to within `tolerance`, the number of keys below the value for an
    "interval", or the phase of a date in one of the `CYCLES`, in the
    local time that `utc_offsets` gives.
    """

    column: int
    kind: str
    table: Array = field(repr=False)
    keys: Array = field(default_factory=lambda: np.zeros(0), repr=False)
    tolerance: float = 0.0
    utc_offsets: Array = field(default_factory=lambda: np.zeros((1, 2)), repr=False)

    @classmethod
    def make_empty(cls, column: int, kind: str, n_levels: int, n_dims: int = 0) -> Self:
        """Return a lookup that encodes all levels as zeros."""
        return cls(column, kind, np.zeros((n_levels + 1, n_dims)))

    @classmethod
    def from_ids(cls, column: int, values: Array) -> Self:
        """Return a lookup without coordinates for a column's increasing, distinct values."""
        tolerance = 0.0
        if (values % 1).any():  # fractions must still match after rounding to float32 or int16
            tolerance = max(np.ptp(values) / N_KEY_STEPS, abs(values).max() * 2.0**-22)
        is_apart = np.diff(values) > 2 * tolerance
        keys = values[np.append(True, is_apart)] / 2 + values[np.append(is_apart, True)] / 2
        return cls(column, "id", np.zeros((len(keys) + 1, 0)), keys, float(tolerance))

    @property
    def is_closed(self) -> bool:
        """Whether a value outside the levels is an anomaly, rather than an ordinary number."""
        return self.kind in ("category", "id") and not self.tolerance

    @property
    def n_levels(self) -> int:
        return len(self.table) - 1

    @property
    def n_dims(self) -> int:
        return self.table.shape[1]

    def find_levels(self, values: Array) -> Array:
        """Return the level of each value that `read_table` produced."""
        if self.kind == "id":
            index = np.searchsorted(self.keys[:-1] + self.tolerance, values)
            return np.where(abs(self.keys[index] - values) <= self.tolerance, index, self.n_levels)
        if self.kind == "interval":
            return np.where(np.isnan(values), self.n_levels, np.searchsorted(self.keys, values))
        if self.kind in CYCLES:
            values = compute_phases(self.kind, to_local_seconds(values, self.utc_offsets))
        return np.fmin(values, self.n_levels).astype(int)

    def encode_column(self, X: Array) -> Array:
        return self.table.take(self.find_levels(X[:, self.column]), axis=0)
