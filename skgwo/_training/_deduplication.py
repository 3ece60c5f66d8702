"""Deduplication of the training samples, in a canonical order.

Random draws depend on the order and the number of rows. After this step the model is invariant to
row order, and integer weights are equivalent to repeated rows.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from .._checks import Array
from .._features import (
    Matrix,
    convert_storage,
    count_differences,
    estimate_collision_probability,
    hash_rows,
    iter_row_batches,
)

MAX_FREQUENCY_WEIGHT = 10  # integer weights up to this equal repeated samples
N_CAPPED_WEIGHTS = 10  # the largest, which count as equal in the effective sample size
MIN_EXPLAINED_FRACTION = 0.2  # of the duplicates, for them to count as independent observations


@dataclass(frozen=True)
class UniqueSamples:
    """The distinct rows of `X`. The other arrays have an entry for each of them."""

    X: Matrix
    index: Array  # into X, which is never copied in full
    y: Array  # class indices, or a column per target
    weights: Array
    counts: Array  # independent observations per row
    groups: Array
    # The count of each row's rarest bin, from `compute_column_statistics`.
    min_bin_counts: Array
    has_groups: bool = False  # otherwise each row is its own group
    class_factors: Array | float = 1.0  # the class weights already applied to `weights`

    def __len__(self) -> int:
        return len(self.index)

    @property
    def strata(self) -> Array:
        return self.y if self.y.ndim == 1 else np.zeros(len(self), int)

    def read_rows(self, rows: Array | slice) -> Matrix:
        return self.X[self.index[rows]]

    def get_column(self, column_index: int) -> Array:
        return convert_storage(self.X[:, [column_index]], False)[self.index, 0]

    def assign_groups(self, groups: Array) -> UniqueSamples:
        """Return the rows with `groups`. Within a group, duplicates are not independent."""
        if (groups == groups[0]).all():  # nothing could be held out
            return self
        return replace(self.discard_counts(), groups=groups, has_groups=True)

    def discard_counts(self) -> UniqueSamples:
        """Return the rows as one observation each. Duplicates then act as relative weights."""
        counts = np.ones(len(self), int)
        return replace(self, weights=self.weights / self.counts.mean(), counts=counts)

    @property
    def observed_weights(self) -> Array:
        """The weights without `class_weight`."""
        return self.weights / np.take(self.class_factors, self.strata, mode="clip")

    def apply_class_factors(self, factors: Array) -> UniqueSamples:
        """Multiply the weights by class, and drop the rows that are left with none."""
        weights = self.weights * factors[self.y]
        return replace(self, weights=weights, class_factors=factors)._take_rows(
            np.flatnonzero(weights)
        )

    def split_counts(self, rows: Array, fractions: Array) -> UniqueSamples:
        """Return the given rows, each with a fraction of its observations."""
        parts = self._take_rows(rows)
        groups = parts.groups if self.has_groups else np.arange(len(rows))
        counts = np.rint(parts.counts * fractions).astype(int)
        return replace(parts, weights=parts.weights * fractions, counts=counts, groups=groups)

    def _take_rows(self, rows: Array) -> UniqueSamples:
        return replace(
            self,
            index=self.index[rows],
            y=self.y[rows],
            weights=self.weights[rows],
            counts=self.counts[rows],
            groups=self.groups[rows],
            min_bin_counts=self.min_bin_counts[rows],
        )


def deduplicate_samples(X: Matrix, y: Array, weights: Array, groups: Array | None) -> UniqueSamples:
    """Drop rows without weight, sort the others by a hash, and merge those that are equal."""
    if weights.max() <= MAX_FREQUENCY_WEIGHT and not (weights % 1).any():
        counts = weights.astype(int)
    else:
        counts = (weights > 0).astype(int)
        weights = _normalize_weights(weights)
    labels = y.reshape(len(y), -1) if groups is None else np.column_stack((y, groups))
    keys = hash_rows(X) + hash_rows(labels) * np.uint64(3)
    order = np.flatnonzero(weights)
    order = order[keys[order].argsort()]

    keys = keys[order]
    is_first = np.ones(len(order), dtype=bool)
    ties = np.flatnonzero(keys[1:] == keys[:-1]) + 1
    for batch in iter_row_batches(X, len(ties)):
        this = order[ties[batch]]
        previous = order[ties[batch] - 1]
        differs = count_differences(X, this, previous) > 0
        is_first[ties[batch]] = differs | (labels[this] != labels[previous]).any(axis=1)
    firsts = np.flatnonzero(is_first)
    index = order[firsts]
    weights, counts = (np.add.reduceat(by_row[order], firsts) for by_row in (weights, counts))
    rows = UniqueSamples(
        X, index, y[index], weights, counts, np.arange(len(index)), np.full(len(index), len(index))
    )
    rows = rows if groups is None else rows.assign_groups(groups[index])
    return rows.discard_counts() if _are_duplicates_copies(rows) else rows


def _normalize_weights(weights: Array) -> Array:
    """Scale relative weights to sum to Kish's effective sample size."""
    ascending = np.sort(weights[weights > 0])
    cap = ascending[-min(N_CAPPED_WEIGHTS, (len(ascending) + 1) // 2)]
    capped = np.minimum(ascending, cap) / cap
    return weights / cap * (capped.sum() / (capped @ capped))


def _are_duplicates_copies(rows: UniqueSamples) -> bool:
    """Return whether duplicates come from weights, a join or oversampling, and not from chance.

    Independent observations can be equal only if their features collide. That shows as a small
    feature space, or as features that recur with another target, and copying causes neither.
    """
    counts = rows.counts
    # Frequency weights are small, and replicating a data set leaves a common divisor.
    if counts.max() == 1 or np.median(counts / np.gcd.reduce(counts)) > MAX_FREQUENCY_WEIGHT:
        return False
    feature_codes = pd.factorize(hash_rows(rows.X)[rows.index])[0]
    has_other_target = np.bincount(feature_codes)[feature_codes] > 1
    totals = np.bincount(feature_codes, counts)
    collision_rate = totals @ (totals - 1) / counts.sum() ** 2
    targets = pd.factorize(hash_rows(rows.y.reshape(len(rows), -1)))[0]
    fractions = np.bincount(targets, counts) / counts.sum()
    explained_fraction = max(
        # A collision shows only if the targets happen to differ.
        np.average(has_other_target, weights=counts - 1) / (1 - fractions @ fractions + 1e-9),
        estimate_collision_probability(rows.X, rows.index, counts) / collision_rate,
    )
    return explained_fraction < MIN_EXPLAINED_FRACTION
