"""Winsorization of the target outliers that the features do not predict.

Candidates lie beyond a fence, as in Tukey (1977). Each is capped at one fence length above its
leave-one-out ridge prediction, so that a few of them cannot dominate the loss.
"""

import numpy as np

from .._checks import Array
from .._features import ColumnStatistics, Matrix
from ._deduplication import UniqueSamples
from ._ridge import RidgeGCV, select_top_correlated
from ._sampling import MAX_SUBSAMPLE_SIZE

FENCE_FACTOR = 1.5  # times the distance from the median to the largest inlier
MAX_REDISTRIBUTED_EXCESS = 5.0  # in fence lengths: the plausible tail of a skewed amount
MAX_OUTLIERS = 10  # at each end
N_ROUNDS = 10


def winsorize_target_outliers(
    rows: UniqueSamples, statistics: ColumnStatistics, is_mean_preserving: bool
) -> Array:
    """Return the targets with their outliers winsorized.

    If `is_mean_preserving`, the removed excess, up to `MAX_REDISTRIBUTED_EXCESS` for each outlier,
    is added to all rows as a constant.
    """
    winsorized = rows.y.copy()
    removed_mean = np.zeros(rows.y.shape[1])
    for target_index, y in enumerate(rows.y.T):
        median = np.median(y)
        for sign in (-1, 1):
            deviations = sign * (winsorized[:, target_index] - median)
            fence = FENCE_FACTOR * _find_largest_inlier(deviations, rows.counts)
            if len(candidate_indices := np.flatnonzero(deviations > fence)):
                excess = deviations[candidate_indices] / fence
                deviations = deviations / fence
                caps = _compute_caps(rows, statistics, deviations, candidate_indices)
                winsorized[candidate_indices, target_index] = median + sign * fence * caps
                redistributed = (
                    np.minimum(excess - caps, MAX_REDISTRIBUTED_EXCESS)
                    @ rows.weights[candidate_indices]
                )
                removed_mean[target_index] += sign * fence * redistributed / rows.weights.sum()
    return winsorized + removed_mean * is_mean_preserving


def _find_largest_inlier(deviations: Array, counts: Array) -> float:
    """Return the largest deviation after the top 1% of the rows, or the top `MAX_OUTLIERS`."""
    above = np.flatnonzero(deviations > 0)
    if not len(above):
        return 0.0
    order = above[(-deviations[above]).argsort()]
    ranks = counts[order].cumsum()
    n_extreme = min(MAX_OUTLIERS, max(counts.sum() // 100, 1), ranks[-1] // 2)
    return deviations[order[np.searchsorted(ranks, n_extreme, side="right")]]


def _compute_caps(
    rows: UniqueSamples, statistics: ColumnStatistics, deviations: Array, candidate_indices: Array
) -> Array:
    """Return the candidates' deviations, capped at 1 above their leave-one-out predictions."""
    sample_indices = np.append(
        candidate_indices,
        np.setdiff1d(np.arange(len(rows))[:MAX_SUBSAMPLE_SIZE], candidate_indices),
    )
    X = rows.read_rows(sample_indices)
    candidates = slice(len(candidate_indices))
    observed = deviations[sample_indices].clip(-1, 1e100)
    inputs = _build_design_matrix(X, candidates, statistics)
    inputs = inputs[select_top_correlated(inputs, observed.clip(max=1)[None])]
    ridge = RidgeGCV(inputs, rows.weights[sample_indices], rows.counts[sample_indices])
    current = observed.copy()
    # Outliers mask each other in the leave-one-out fit, so recompute the caps `N_ROUNDS` times.
    for _ in range(N_ROUNDS):
        predicted = current - ridge.compute_loo_residuals(current[None])[0]
        current[candidates] = np.minimum(
            observed[candidates], np.maximum(predicted[candidates], 0) + 1
        )
    return current[candidates]


def _build_design_matrix(
    X: Matrix, candidate_indices: slice, statistics: ColumnStatistics
) -> Array:
    """Return the numeric columns, asinh and linear, and the candidates' category indicators."""
    features = statistics.features
    inputs = [X[:, index] == X[candidate_indices, index, None] for index in features.categorical]
    for scaled in (features, features.linearize_scaling()):
        values = scaled.transform(X, statistics.is_sparse).values
        if statistics.is_sparse:
            values = values[:, np.unique(values[candidate_indices].indices)].toarray()
        inputs.append(values.T)
    return np.vstack(inputs, dtype=float)
