"""The fitted map from parsed rows to the coordinates of the hidden layer."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from .._checks import Array
from .._parsing import Column, UncachedPickleMixin
from ._encodings import Lookup
from ._matrix import Matrix, convert_storage
from ._points import Points

INDICATOR_VALUE = 2.0  # the distance between the two values of a scaled, balanced binary column
LINEARIZATION_FACTOR = 30.0  # multiplies the width, which makes asinh nearly linear


@dataclass(frozen=True)
class Scaling:
    """The map ``z = factor * asinh((x - median) / width)``, column by column."""

    median: Array
    width: Array
    factor: Array

    def round_statistics(self) -> Scaling:
        """Return a similar scaling that reveals no training value.

        The width is rounded to a power of 2, and the median to a grid with an irrational offset.
        """
        width = 2 ** np.round(np.log2(self.width))
        step = np.maximum(width / 16, abs(np.spacing(self.median)))
        return Scaling((np.floor(self.median / step) + np.euler_gamma) * step, width, self.factor)


@dataclass(frozen=True)
class FeatureMap(UncachedPickleMixin):
    """Map rows that `read_table` produced to points.

    The coordinates come in three blocks:

    1. The numeric (non-categorical) columns: imputed with `fill`, clipped to the training range
    from `low` to `high`, and scaled.
    2. A missing-value indicator for each of them with a non-zero `indicator_values`.
    3. The encodings of the `lookups`.
    """

    low: Array
    high: Array
    fill: Array
    indicator_values: Array
    scaling: Scaling | None
    columns: dict[int, Column] = field(default_factory=dict)  # all but the plain numbers
    lookups: tuple[Lookup, ...] = ()

    @cached_property
    def categorical(self) -> dict[int, Column]:
        return {
            index: column for index, column in self.columns.items() if column.kind == "category"
        }

    @property
    def n_columns(self) -> int:
        return len(self.low) + len(self.categorical)

    @cached_property
    def numeric_columns(self) -> Array:
        return np.delete(np.arange(self.n_columns), list(self.categorical))

    @cached_property
    def indicator_columns(self) -> Array:
        """The indices, among the numeric columns, of those with a missing-value indicator."""
        return np.flatnonzero(self.indicator_values)

    @cached_property
    def ignored_columns(self) -> frozenset[int]:
        """The numeric columns without effect: empty or constant in training, or inactive."""
        return frozenset(
            self.numeric_columns[(self.low == self.high) & (self.indicator_values == 0)].tolist()
        )

    @cached_property
    def sources(self) -> Array:
        """The column that each coordinate comes from."""
        encoded = ([lookup.column] * lookup.n_dims for lookup in self.lookups)
        return np.concatenate(
            (self.numeric_columns, self.numeric_columns[self.indicator_columns], *encoded)
        ).astype(int)

    @cached_property
    def blocks(self) -> list[slice]:
        """The coordinates of each lookup."""
        ends = np.cumsum(
            [
                len(self.low) + len(self.indicator_columns),
                *(lookup.n_dims for lookup in self.lookups),
            ]
        )
        return list(map(slice, ends[:-1], ends[1:], strict=True))

    @cached_property
    def active_mask(self) -> Array:
        """The mask of the coordinates that are not constant."""
        is_active = (self.high > self.low) & (
            True if self.scaling is None else self.scaling.factor != 0
        )
        encoded = (np.ptp(lookup.table, axis=0) > 0 for lookup in self.lookups)
        return np.concatenate((is_active, np.ones(len(self.indicator_columns), bool), *encoded))

    @cached_property
    def active_columns(self) -> Array:
        """The mask of the columns on which an active coordinate depends."""
        return np.bincount(self.sources, self.active_mask, self.n_columns) > 0

    @property
    def n_parameters(self) -> int:
        n_numeric = int(self.active_mask[: len(self.low)].sum())
        n_stored = sum(lookup.table.size + lookup.keys.size for lookup in self.lookups)
        zones = {lookup.column: lookup.utc_offsets for lookup in self.lookups}
        n_stored += sum(map(np.count_nonzero, zones.values()))
        return (
            n_numeric * (3 if self.scaling is None else 5) + len(self.indicator_columns) + n_stored
        )

    def get_lookup(self, column: int, kind: str) -> Lookup:
        return {(lookup.column, lookup.kind): lookup for lookup in self.lookups}[column, kind]

    def transform(
        self, X: Matrix, is_sparse: bool | None = None, encoded: Array | None = None
    ) -> Points:
        """Map rows to points. `is_sparse=None` selects the storage from X.

        `encoded` replaces the coordinates of the lookups.
        """
        X = convert_storage(X, False if self.lookups else is_sparse)
        if sparse.issparse(X):
            return self._transform_sparse(X)
        blocks = self._transform_dense(X, slice(None), float, encoded)
        values = blocks[0] if len(blocks) == 1 else np.hstack(blocks)
        origin = np.zeros(values.shape[1])
        if self.scaling is None:  # distances far from the origin would suffer cancellation
            origin[: len(self.fill)] = self.fill
            values -= origin
        return Points(values, origin)

    def transform_pruned(self, X: Array, numeric_indices: Array, dtype: type) -> Points:
        """Map dense rows in `dtype`, keeping only some of the scaled numeric coordinates."""
        blocks = self._transform_dense(X, numeric_indices, dtype)
        values = blocks[0] if len(blocks) == 1 else np.concatenate(blocks, axis=1, dtype=dtype)
        return Points(values, np.zeros(values.shape[1], dtype))

    def _transform_dense(
        self, X: Array, indices: Array | slice, dtype: type, encoded: Array | None = None
    ) -> list[Array]:
        numeric_values = X[:, self.numeric_columns] if self.categorical else X
        blocks = [self._scale_values(numeric_values[:, indices], indices, dtype)]
        if len(self.indicator_columns):
            is_missing = np.isnan(numeric_values[:, self.indicator_columns])
            blocks.append(is_missing * self.indicator_values[self.indicator_columns])
        if self.lookups and encoded is not None:
            return [*blocks, encoded]
        return blocks + [lookup.encode_column(X) for lookup in self.lookups]

    def inverse_transform(self, Z: Array, is_used: Array | None = None) -> Array:
        """Return the rows within the training range that are nearest to the points `Z`.

        Only the coordinates in `is_used` count. Ignored columns get `fill`.
        """
        X = np.zeros((len(Z), self.n_columns))
        X[:, self.numeric_columns] = numeric_values = Z[:, : len(self.low)]
        if self.scaling is not None:
            factor = self.scaling.factor
            compressed = np.divide(
                numeric_values, factor, out=np.zeros_like(numeric_values), where=factor > 0
            )
            with np.errstate(over="ignore"):
                X[:, self.numeric_columns] = self.scaling.median + self.scaling.width * np.sinh(
                    compressed
                )
        X[:, self.numeric_columns] = X[:, self.numeric_columns].clip(self.low, self.high)
        X[:, list(self.categorical)] = [len(c.categories) for c in self.categorical.values()]
        for lookup, block in zip(self.lookups, self.blocks, strict=True):
            if lookup.kind == "category" and lookup.n_levels:
                differences = Z[:, None, block] - lookup.table[:-1]
                differences = differences if is_used is None else differences[:, :, is_used[block]]
                X[:, lookup.column] = np.vecdot(differences, differences).argmin(axis=1)
        return X

    def decode_values(self, X: Array) -> Array:
        """Convert parsed rows back to the user's categories and times."""
        if all(column.kind == "number" for column in self.columns.values()):
            return X
        decoded = X.astype(object)
        for column_index, column in self.columns.items():
            decoded[:, column_index] = column.decode_values(X[:, column_index])
        return decoded

    def scale_features(self, factors: Array) -> FeatureMap:
        """Return a map whose coordinates are multiplied by `factors`. 0 deactivates one."""
        assert self.scaling is not None
        n_numeric = len(self.low)
        indicator_values = self.indicator_values.copy()
        indicator_values[self.indicator_columns] *= factors[
            n_numeric : n_numeric + len(self.indicator_columns)
        ]
        lookups = tuple(
            replace(lookup, table=(lookup.table * factors[block])[:, factors[block] > 0])
            for lookup, block in zip(self.lookups, self.blocks, strict=True)
            if factors[block].any()
        )
        scaling = replace(self.scaling, factor=self.scaling.factor * factors[:n_numeric])
        return replace(self, indicator_values=indicator_values, scaling=scaling, lookups=lookups)

    def linearize_scaling(self) -> FeatureMap:
        """Return a map with the same slopes at the medians, and negligible compression."""
        assert self.scaling is not None
        median = self.scaling.median
        width = self.scaling.width
        factor = self.scaling.factor
        return replace(
            self,
            scaling=Scaling(median, LINEARIZATION_FACTOR * width, LINEARIZATION_FACTOR * factor),
        )

    def limit_range(self, limit: float) -> FeatureMap:
        """Return a map that also clips each numeric coordinate at a magnitude of `limit`."""
        assert self.scaling is not None
        with np.errstate(divide="ignore", over="ignore"):
            extent = self.scaling.width * np.sinh(limit / self.scaling.factor)
        median = self.scaling.median
        return replace(
            self,
            low=np.maximum(self.low, median - extent),
            high=np.minimum(self.high, median + extent),
        )

    def erase_inactive_columns(self, coarse: Scaling) -> FeatureMap:
        """Return a map that holds no value of any column on which no coordinate depends."""
        is_active = self.active_columns
        columns = {index: replace(column, timezone=None) for index, column in self.columns.items()}
        for column_index, column in self.categorical.items():
            if not is_active[column_index]:
                columns[column_index] = Column("category", was_text=column.is_text)
        # An inactive lookup stays only where the neurons would otherwise have no coordinate.
        lookups = tuple(
            lookup if is_active[lookup.column] else replace(lookup, table=lookup.table[-1:])
            for lookup in self.lookups
        )
        assert self.scaling is not None
        is_retained = is_active[self.numeric_columns]
        low, high, median = (
            np.where(is_retained, values, coarse.median)
            for values in (self.low, self.high, self.fill)
        )
        scaling = Scaling(
            median, np.where(is_retained, self.scaling.width, coarse.width), self.scaling.factor
        )
        return FeatureMap(low, high, median, self.indicator_values, scaling, columns, lookups)

    def _transform_sparse(self, X: Matrix) -> Points:
        def replace_data(data: Array) -> Matrix:
            return sparse.csr_array((data, X.indices, X.indptr), shape=X.shape)

        values = replace_data(self._scale_values(X.data, X.indices) - self._origin[X.indices])
        if len(self.indicator_columns):
            indicators = replace_data(np.isnan(X.data) * self.indicator_values[X.indices])[
                :, self.indicator_columns
            ]
            values = sparse.hstack((values, indicators), format="csr")
        return Points(values, np.append(self._origin, np.zeros(len(self.indicator_columns))))

    @cached_property
    def _origin(self) -> Array:
        """The point to which a row of zeros is mapped."""
        return self._scale_values(np.zeros_like(self.low), slice(None))

    def _scale_values(self, values: Array, columns: Array | slice, dtype: type = float) -> Array:
        def select_columns(array: Array) -> Array:
            return array[columns].astype(dtype, copy=False)

        # Column-major order makes each step below run along a long axis, which is much faster.
        values = np.array(values, dtype, order="F")
        np.maximum(values, select_columns(self.low), out=values)
        np.copyto(values, select_columns(self.fill), where=np.isnan(values))
        np.minimum(values, select_columns(self.high), out=values)
        if self.scaling is None:
            return values
        values -= select_columns(self.scaling.median)
        values /= select_columns(self.scaling.width)
        scaled = compute_asinh(values)
        scaled *= select_columns(self.scaling.factor)
        return scaled


def compute_asinh(values: Array) -> Array:
    """Return np.arcsinh(values) in a third of its time, which would dominate `predict`."""
    result = values * values
    result += 1
    np.sqrt(result, out=result)
    result += np.abs(values)
    return np.copysign(np.log(result, out=result), values, out=result)
