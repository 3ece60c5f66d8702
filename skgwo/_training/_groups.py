"""Inference of groups, such as the rows of one customer, when `groups` is not passed.

This is record linkage on rare values (Fellegi and Sunter, 1969): rows are linked if they agree on
several such values much more often than independent columns would.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from .._checks import Array
from .._features import ColumnStatistics, convert_storage, hash_rows
from ._deduplication import UniqueSamples
from ._ridge import MAX_INPUTS
from ._sampling import MAX_SUBSAMPLE_SIZE

MAX_COLLISION_RATE = 0.05  # the probability that two rows have the same value in a column
MIN_AGREEMENT = 0.9  # of a column, among the samples that share a key
# The fraction of an id column's ties that must lie within groups.
MIN_KEY_UNIQUENESS = 0.98
MIN_LIFT = 5  # observed over expected agreements


class LinkageKey(NamedTuple):
    """A pair of columns that links rows. Keys compare by quality, and the greater is better."""

    covers_majority: bool
    n_shared: int
    lift: float
    pair: list[int]
    shared: list[int]  # all columns in which linked rows agree


class InferredGroups(NamedTuple):
    labels: Array  # by row of X
    has_id_column: bool  # one column identifies the groups, so its encoding can model their effects

    def assign_to(self, rows: UniqueSamples) -> UniqueSamples:
        return rows.assign_groups(self.labels[rows.index])


def infer_groups(rows: UniqueSamples, statistics: ColumnStatistics) -> InferredGroups | None:
    """Return the groups that record linkage finds, or None."""
    if rows.has_groups or statistics.is_sparse:
        return None
    sample = slice(MAX_SUBSAMPLE_SIZE)
    values = convert_storage(rows.read_rows(sample)[:, :MAX_INPUTS], False).T
    codes = np.array([pd.factorize(column, use_na_sentinel=False)[0] for column in values])
    collision_rates = np.array([_compute_collision_probability(column) for column in codes])
    rare = np.flatnonzero((collision_rates > 0) & (collision_rates < MAX_COLLISION_RATE))
    rare_codes = codes[rare]
    rare_rates = collision_rates[rare]
    keys = [
        key
        for index in range(len(rare))
        if (key := _find_linkage_key(rare_codes, rare_rates, index))
    ]
    if not keys:
        return None

    best = max(keys)
    pair = rare[best.pair]
    shared = rare[best.shared]
    groups = pd.factorize(hash_rows(np.column_stack([rows.get_column(index) for index in pair])))[0]
    group_collision_rate = _compute_collision_probability(groups[sample])
    id_columns = [*statistics.features.categorical, *statistics.ids]
    has_id_column = any(
        MIN_KEY_UNIQUENESS * collision_rates[index] <= group_collision_rate
        for index in shared
        if index in id_columns
    )
    # A few large groups, such as the hours of a day, are design points that recur in new data.
    n_groups = groups.max() + 1
    if n_groups < 2 * len(rows) / n_groups:
        return None
    labels = np.zeros(rows.X.shape[0], int)
    labels[rows.index] = groups
    return InferredGroups(labels, has_id_column)


def _compute_collision_probability(codes: Array) -> float:
    counts = np.bincount(codes)
    return float(counts @ (counts - 1) / max(len(codes) * (len(codes) - 1), 1))


def _find_linkage_key(codes: Array, collision_rates: Array, index: int) -> LinkageKey | None:
    """Pair column `index` with the column that has the highest lift of agreement with it."""
    order = codes[index].argsort(kind="stable")
    ties = np.flatnonzero(np.diff(codes[index, order]) == 0)
    agrees = codes[:, order[ties]] == codes[:, order[ties + 1]]
    # A pseudo-count of 1 discounts a single coincidence.
    lifts = agrees.sum(axis=1) / (1 + collision_rates * len(ties))
    lifts[index] = 0
    partner = int(lifts.argmax())
    if lifts[partner] < MIN_LIFT:
        return None
    shared = np.flatnonzero(agrees[:, agrees[partner]].mean(axis=1) >= MIN_AGREEMENT).tolist()
    # Correlated columns agree pairwise, but do not determine a third one.
    if len(shared) < 3 and agrees[partner].mean() < MIN_AGREEMENT:
        return None
    return LinkageKey(
        len(ties) > len(order) / 3, len(shared), lifts[partner], [index, partner], shared
    )
