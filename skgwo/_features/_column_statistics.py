"""Robust location, scale and range of each column, from one pass over its histogram."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils import gen_batches

from .._checks import Array
from .._parsing import Column
from ._feature_map import INDICATOR_VALUE, FeatureMap, Scaling, compute_asinh
from ._matrix import BATCH_VALUES, Matrix, convert_storage, is_mostly_zero

LINEAR_RANGE = 3.0  # in robust deviations; asinh is logarithmic beyond it
MIN_DEVIATION = 0.15  # about that of a balanced indicator, after compression
MAX_SCALED_VALUE = 1e15  # in widths: the square still fits in float32
N_TRIMMED_SAMPLES = 10
CONSTANT_WIDTH = 0.01  # of a constant column, relative to its value
MIN_IDS = 8  # neurons separate fewer values without an encoding
MAX_IDS = 64  # more integer columns than this are pixels or counts
MAX_CODES = 256  # a column with more distinct values is continuous


class ColumnStatistics(NamedTuple):
    features: FeatureMap
    is_sparse: bool  # how to store the points
    has_missing: Array  # per numeric column
    steps: Array  # per numeric column, the grid step of its values, or 0
    ids: dict[int, Array]  # the distinct values of each numeric column that may hold ids


def compute_column_statistics(
    X: Matrix, index: Array, columns: dict[int, Column] | None = None, classes: Array | None = None
) -> tuple[ColumnStatistics, Array]:
    """Fit a map that gives the numeric columns of ``X[index]`` a mean variance of about 1.

    Also return, for each row, the count of its rarest bin.
    """
    columns = columns or {}
    non_number_columns = {index for index, column in columns.items() if column.kind != "number"}
    is_sparse = not non_number_columns and is_mostly_zero(X, index)
    is_numeric = np.ones(X.shape[1], bool)
    is_numeric[[index for index, column in columns.items() if column.kind == "category"]] = False
    n_rows = len(index)
    order = index.argsort()  # for sequential memory access
    min_bin_counts = np.full(n_rows + 1, n_rows)
    blocks = [np.zeros((7, 0))]
    id_keys: list[Array | None] = []
    numeric_columns = np.flatnonzero(is_numeric)
    classes = None if classes is None else classes[order]
    for histogram in (
        iter_histograms(X, index[order], numeric_columns, is_sparse) if len(numeric_columns) else ()
    ):
        block, bin_counts = _summarize_histogram(histogram, n_rows, classes)
        blocks.append(block)
        np.minimum.at(min_bin_counts, histogram.element_rows, bin_counts)
        id_keys += [] if is_sparse else _find_id_keys(histogram, n_rows)
        del histogram, bin_counts  # bounds the peak memory
    min_bin_counts = min_bin_counts[order.argsort()]
    for column_index in np.flatnonzero(~is_numeric):
        counts = np.bincount(indices := X[index, column_index].astype(int))
        if len(counts) <= MAX_CODES:
            min_bin_counts = np.minimum(min_bin_counts, counts[indices])

    low, high, median, width, variance, n_missing, steps = np.concatenate(blocks, axis=1)
    # The lower bound limits the scaled magnitude of a rare indicator.
    factor = (high > low) / np.maximum(np.sqrt(variance), MIN_DEVIATION)
    factor *= np.sqrt(np.count_nonzero(factor) / (variance @ factor**2 or 1))
    indicator_values = INDICATOR_VALUE * ((n_missing > 0) & (n_missing < n_rows))
    features = FeatureMap(
        low, high, median, indicator_values, Scaling(median, width, factor), columns
    )
    ids = {
        int(index): keys
        for index, keys in zip(numeric_columns, id_keys, strict=False)
        if keys is not None and index not in non_number_columns
    }
    ids = ids if len(ids) <= MAX_IDS else {}
    return ColumnStatistics(features, is_sparse, n_missing > 0, steps, ids), min_bin_counts


def estimate_collision_probability(X: Matrix, index: Array, counts: Array) -> float:
    """Return the probability that two observations are equal, if the columns are independent.

    A column whose values lie on no grid, and differ in every row, is continuous and never collides.
    """
    sample = np.sort(index.repeat(counts)[:: counts.sum() // 10_000 + 1])
    probability = 1.0
    row_count = len(np.unique(sample))
    for histogram in iter_histograms(X, sample, np.arange(X.shape[1]), is_mostly_zero(X, sample)):
        fractions = histogram.counts / len(sample)
        by_column = (
            histogram.sum_by_column(fractions**2) + (1 - histogram.sum_by_column(fractions)) ** 2
        )
        is_discrete = (_find_grid_steps(histogram) > 0) | (histogram.sizes < row_count)
        probability *= np.prod(by_column * is_discrete)
    return probability


def _find_grid_steps(histogram: Histogram) -> Array:
    """Return 1 for integers, else the minimum difference if it divides all others, else 0."""
    values = histogram.values
    starts = histogram.starts
    with np.errstate(all="ignore"):
        differences = np.diff(values, prepend=0)
        differences[starts] = np.inf
        min_difference = np.minimum.reduceat(differences, starts)
        differences[starts] = 0
        multiples = differences / histogram.repeat_by_entry(min_difference)
        is_on_grid = np.maximum.reduceat(abs(multiples - multiples.round()), starts) < 1e-6
    is_integer = histogram.sum_by_column(values != np.floor(values)) == 0
    return np.where(
        is_integer, 1, np.where(is_on_grid & np.isfinite(min_difference), min_difference, 0)
    )


def _find_id_keys(histogram: Histogram, n_rows: int) -> list[Array | None]:
    """Return the distinct values of each column that may hold ids, and None for the others."""
    columns = np.split(histogram.values, histogram.starts[1:])
    keys: list[Array | None] = []
    for values, is_integer in zip(
        columns, histogram.sum_by_column(histogram.values % 1) == 0, strict=True
    ):
        is_candidate = len(values) >= MIN_IDS and (is_integer or len(values) <= n_rows / 2)
        keys.append(values.copy() if is_candidate else None)
    return keys


def _summarize_histogram(
    histogram: Histogram, n_rows: int, classes: Array | None
) -> tuple[Array, Array]:
    """Return seven statistics of each column, and the count of each element's bin."""
    median, width = _estimate_location_and_width(histogram)
    low, high = _compute_clipping_range(histogram, median, width)
    if classes is not None:
        low, high = _trim_pure_tails(histogram, classes, low, high)
    width = np.where(width > 0, width, CONSTANT_WIDTH * abs(median).clip(min=CONSTANT_WIDTH))
    values = histogram.values.clip(histogram.repeat_by_entry(low), histogram.repeat_by_entry(high))
    compressed = compute_asinh(
        (values - histogram.repeat_by_entry(median)) / histogram.repeat_by_entry(width)
    )
    n_missing = n_rows - histogram.sum_by_column(histogram.counts)
    variance = _compute_variance(histogram, compressed, n_rows)

    bin_counts = _count_bins(histogram, compressed)[histogram.element_entries]
    missing_columns = histogram.columns[histogram.element_entries[histogram.missing_elements]]
    bin_counts[histogram.missing_elements] = n_missing[missing_columns]
    return np.array(
        [low, high, median, width, variance, n_missing, _find_grid_steps(histogram)]
    ), bin_counts


def _estimate_location_and_width(histogram: Histogram) -> tuple[Array, Array]:
    """Return the median, and a width from the nearer quartile of the other values."""
    (median,) = histogram.compute_quantiles(histogram.counts, 0.5)
    halves = histogram.repeat_by_entry(median / 2)  # avoids overflow in differences
    # Differences in the last bits are rounding errors, and must not be amplified.
    differs = abs(histogram.values / 2 - halves) > 4 * np.finfo(float).eps * abs(halves)
    quartiles = histogram.compute_quantiles(histogram.counts * differs, 0.25, 0.75)
    deviation = 2 * abs(quartiles / 2 - median / 2).min(axis=0).clip(max=1e290)
    return median, np.where(histogram.sum_by_column(differs), LINEAR_RANGE * deviation, 0)


def _compute_clipping_range(
    histogram: Histogram, median: Array, width: Array
) -> tuple[Array, Array]:
    """Return the clipping limits of each column.

    An isolated extreme value, such as a sentinel, is winsorized toward its neighbor. It stays
    distinct, but within the range in which neurons are active.
    """
    first = histogram.starts
    last = histogram.starts + histogram.sizes - 1
    limits = []
    for sign, extreme, neighbor in (
        (-1, first, np.minimum(first + 1, last)),
        (1, last, np.maximum(last - 1, first)),
    ):
        with np.errstate(over="ignore"):
            max_deviation = np.e * (abs(histogram.values[neighbor] - median) + width)
            limit = sign * median + np.minimum(max_deviation, MAX_SCALED_VALUE * width)
        limits.append(sign * np.minimum(sign * histogram.values[extreme], limit))
    return limits[0], limits[1]


def _trim_pure_tails(
    histogram: Histogram, classes: Array, low: Array, high: Array
) -> tuple[Array, Array]:
    """Winsorize a tail at `N_TRIMMED_SAMPLES` rows if twice as many are all of one class.

    A limit determines the prediction for all values beyond it, so it should not rest on one row.
    """
    fraction = min(N_TRIMMED_SAMPLES / len(classes), 0.25)
    new_low, low_tail, high_tail, new_high = histogram.compute_quantiles(
        histogram.counts, fraction, 2 * fraction, 1 - 2 * fraction, 1 - fraction
    )
    is_low_pure = _is_pure(
        histogram, classes, histogram.values <= histogram.repeat_by_entry(low_tail)
    )
    is_high_pure = _is_pure(
        histogram, classes, histogram.values >= histogram.repeat_by_entry(high_tail)
    )
    return (
        np.where(is_low_pure, new_low.clip(low, high), low),
        np.where(is_high_pure, new_high.clip(low, high), high),
    )


def _is_pure(histogram: Histogram, classes: Array, in_tail: Array) -> Array:
    """Mark the columns in which the rows of some entries are all of one class."""
    elements = np.flatnonzero(in_tail[histogram.element_entries])
    rows = histogram.element_rows[elements]
    columns = histogram.columns[histogram.element_entries[elements]]
    # The implicit zeros of a sparse column have no known class, and count as another run.
    runs = mark_run_starts(columns, classes[rows]) + 1.0 * (rows < 0)
    return np.bincount(columns, runs, len(histogram.starts)) == 1


def _compute_variance(histogram: Histogram, compressed: Array, n_rows: int) -> Array:
    # Clipping, for this estimate only, stops outliers from shrinking their column.
    clipped = compressed.clip(-3, 3)
    mean, mean_square = (
        histogram.sum_by_column(histogram.counts * clipped**n) / n_rows for n in (1, 2)
    )
    return np.maximum(mean_square - mean**2, 0)


def _count_bins(histogram: Histogram, compressed: Array) -> Array:
    """Return the row count of each entry's bin: its code, or an interval of a continuous value."""
    is_code = histogram.repeat_by_entry(histogram.sizes <= MAX_CODES)
    bins = np.where(is_code, histogram.values, np.ceil(2 * compressed))
    run_starts = np.flatnonzero(mark_run_starts(histogram.columns, bins))
    return np.add.reduceat(histogram.counts, run_starts).repeat(
        np.diff(run_starts, append=len(bins))
    )


@dataclass(frozen=True)
class Histogram:
    """The distinct values of dense or sparse columns, sorted by column and then by value."""

    columns: Array
    values: Array
    counts: Array
    element_rows: Array  # the row of each element, or -1 for implicit zeros
    element_entries: Array
    missing_elements: Array  # the missing elements, which no entry counts

    @cached_property
    def starts(self) -> Array:
        """The first entry of each column."""
        return np.searchsorted(self.columns, np.arange(self.columns[-1] + 1))

    @cached_property
    def sizes(self) -> Array:
        """The number of entries of each column."""
        return np.diff(self.starts, append=len(self.values))

    def repeat_by_entry(self, by_column: Array) -> Array:
        """Repeat a number per column for each of its entries."""
        return by_column.repeat(self.sizes)

    def sum_by_column(self, by_entry: Array) -> Array:
        return np.add.reduceat(by_entry, self.starts)

    def compute_quantiles(self, counts: Array, *probabilities: float) -> Array:
        """Return each column's lower quantiles, of shape (n_probabilities, n_columns)."""
        totals = self.sum_by_column(counts)
        ranks = totals.cumsum() - totals + (np.c_[list(probabilities)] * (totals - 1)).astype(int)
        indices = np.searchsorted(counts.cumsum(), ranks, side="right")
        return self.values[indices.clip(self.starts, self.starts + self.sizes - 1)]


def iter_histograms(
    X: Matrix, index: Array, columns: Array, is_sparse: bool
) -> Iterator[Histogram]:
    """Yield histograms of a few columns at a time, so that X is never copied in full."""
    n_rows = len(index)
    n_columns = len(columns)
    elements_per_column = n_rows
    if sparse.issparse(X):
        X = sparse.csc_array(X)
        elements_per_column = X.nnz // X.shape[1] + 1 if is_sparse else n_rows
    for block in gen_batches(n_columns, max(1, BATCH_VALUES // elements_per_column)):
        part = convert_storage(X[:, columns[block]][index], is_sparse)
        yield _build_histogram(
            *(_sort_sparse_elements(part) if is_sparse else _sort_dense_elements(part))
        )


def _sort_dense_elements(X: Array) -> tuple[Array, Array, Array, Array]:
    by_column = np.ascontiguousarray(X.T)
    rows = by_column.argsort(axis=1)
    values = np.take_along_axis(by_column, rows, axis=1).ravel()
    return np.arange(len(rows)).repeat(len(X)), values, np.ones(X.size, int), rows.ravel()


def _sort_sparse_elements(X: Matrix) -> tuple[Array, Array, Array, Array]:
    elements = X.tocoo()
    n_zeros = X.shape[0] - np.bincount(elements.col, minlength=X.shape[1])
    columns_with_zeros = np.flatnonzero(n_zeros)
    columns = np.concatenate((elements.col, columns_with_zeros))
    values = np.concatenate((elements.data, np.zeros(len(columns_with_zeros))))
    counts = np.concatenate((np.ones(elements.nnz, int), n_zeros[columns_with_zeros]))
    rows = np.concatenate((elements.row, np.full(len(columns_with_zeros), -1)))
    order = np.lexsort((values, columns))
    return columns[order], values[order], counts[order], rows[order]


def _build_histogram(columns: Array, values: Array, counts: Array, rows: Array) -> Histogram:
    missing = np.flatnonzero(np.isnan(values))
    if len(missing):  # NaN sorts last; assign it to its column's largest value
        is_source = ~np.isnan(values) | mark_run_starts(columns, columns)
        values = np.nan_to_num(values[np.flatnonzero(is_source)[is_source.cumsum() - 1]])
        counts[missing] = 0
    is_first = mark_run_starts(columns, values)
    run_starts = np.flatnonzero(is_first)
    counts = np.add.reduceat(counts, run_starts)
    entries = is_first.cumsum() - 1
    return Histogram(columns[run_starts], values[run_starts] + 0.0, counts, rows, entries, missing)


def mark_run_starts(columns: Array, values: Array) -> Array:
    """Mark the positions at which the column or the value changes."""
    return np.concatenate(([True], (values[1:] != values[:-1]) | (columns[1:] != columns[:-1])))
