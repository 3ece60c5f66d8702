"""Subsampling of large data sets, and stratified group k-fold assignment.

Subsamples are drawn by priority sampling (Duffield, Lund and Thorup, 2007).
"""

import numpy as np

from .._checks import Array

MAX_SUBSAMPLE_SIZE = 10_000  # that the optimizer, or any auxiliary model, is fitted to
RARE_VALUE_ROWS = 30
RARE_CLASS_ROWS = 200


def draw_sample(
    weights: Array, strata: Array, min_bin_counts: Array, n_rows: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return the indices of `n_rows` rows, and their inverse-probability weights.

    Rows are drawn in proportion to their weight, except that each class and each rare value has a
    quota. Each class keeps its exact total weight.
    """
    if len(weights) <= n_rows:
        return np.arange(len(weights)), weights
    sizes = weights * (n_rows / weights.sum())
    for quotas in (RARE_VALUE_ROWS / min_bin_counts, RARE_CLASS_ROWS / np.bincount(strata)[strata]):
        # Quotas take at most half of the sample.
        sizes = np.maximum(
            sizes, quotas * min(1, n_rows / 2 / quotas[quotas > sizes].sum(initial=1))
        )
    # Rows whose size exceeds the threshold are selected with probability 1.
    priorities = sizes / (1 - rng.random(len(sizes)))
    threshold = np.partition(priorities, -n_rows - 1)[-n_rows - 1]
    selected_indices = np.flatnonzero(priorities > threshold)
    classes = strata[selected_indices]
    represented = weights[selected_indices] / np.minimum(sizes[selected_indices] / threshold, 1)
    fractions = represented / np.bincount(classes, represented)[classes]
    return selected_indices, fractions * np.bincount(strata, weights)[classes]


def assign_group_folds(
    groups: Array, strata: Array, n_folds: int, rng: np.random.Generator
) -> Array:
    """Return each row's fold. Groups are not split, and classes are stratified."""
    _, first_rows, group_of_row = np.unique(groups, return_index=True, return_inverse=True)
    order = (strata[first_rows] + rng.random(len(first_rows))).argsort()
    return (order.argsort() % n_folds)[group_of_row]


def compute_fold_fractions(
    groups: Array, strata: Array, counts: Array, n_folds: int, rng: np.random.Generator
) -> Array:
    """Return the fraction of each row in each fold, of shape (n_folds, n_rows).

    The observations of a repeated row are assigned independently, as they would recur in new data.
    """
    folds = assign_group_folds(groups, strata, n_folds, rng)
    fractions = (np.arange(n_folds)[:, None] == folds).astype(np.float32)
    repeated = np.flatnonzero(counts > 1)
    fold_counts = rng.multinomial(counts[repeated], np.full(n_folds, 1 / n_folds))
    fractions[:, repeated] = fold_counts.T / counts[repeated]
    return fractions
