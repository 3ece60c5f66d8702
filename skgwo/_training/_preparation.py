"""The preprocessing pipeline, from unique samples to a strategy's training data."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._checks import Array
from .._features import ColumnStatistics, compute_column_statistics
from .._model import Loss, RegressionLoss
from .._parsing import Column
from ._dataset import MIN_SAMPLE_SIZE, TrainingData
from ._deduplication import UniqueSamples
from ._feature_selection import MAX_KERNEL_SAMPLES, compute_design_effect, select_features
from ._groups import infer_groups
from ._outliers import winsorize_target_outliers
from ._sampling import MAX_SUBSAMPLE_SIZE, draw_sample
from ._target_encoding import fit_target_encodings

MAX_UNSCALED_VALUE = 1e100


class PreprocessingOptions(NamedTuple):
    loss: Loss  # not yet fitted
    scale: bool
    winsorizes_targets: bool


def prepare_training_data(
    rows: UniqueSamples,
    columns: dict[int, Column],
    options: PreprocessingOptions,
    rng: np.random.Generator,
) -> TrainingData:
    """Compute statistics, infer groups, winsorize, encode, subsample, and weight the features."""
    rows, statistics = _compute_statistics(rows, columns, options)
    groups = infer_groups(rows, statistics)
    # Groups with an id column may recur in new data, so their effects are encoded first.
    if groups is not None and not groups.has_id_column:
        rows = groups.assign_to(rows)
    rows, loss = _preprocess_targets(rows, statistics, options)
    rows, encoding = fit_target_encodings(rows, statistics, loss, rng)
    if groups is not None and groups.has_id_column:
        rows = groups.assign_to(rows)

    subsample_indices, weights = draw_sample(
        rows.weights, rows.strata, rows.min_bin_counts, MAX_SUBSAMPLE_SIZE, rng
    )
    # Scale the total weight to the subsample's size, which preserves the penalties' strength.
    weights = weights * (len(subsample_indices) / len(rows))
    data = TrainingData(rows, statistics, loss, encoding, subsample_indices, weights)

    if options.scale:
        data = select_features(data, rng)
    else:
        features = replace(data.apply_encoding(encoding).features, scaling=None)
        data = replace(data, encoding=encoding._replace(features=features))
    data = replace(
        data, loss=loss.fit_bandwidth(lambda: data.compute_ridge_residuals(data.rows.targets))
    )
    return (
        replace(data, weights=weights / compute_design_effect(data.rows))
        if rows.has_groups
        else data
    )


def _compute_statistics(
    rows: UniqueSamples, columns: dict[int, Column], options: PreprocessingOptions
) -> tuple[UniqueSamples, ColumnStatistics]:
    statistics, min_bin_counts = compute_column_statistics(
        rows.X, rows.index, columns, rows.y if rows.y.ndim == 1 else None
    )
    limits = np.append(statistics.features.low, statistics.features.high)
    if not options.scale and (abs(limits) > MAX_UNSCALED_VALUE).any():
        raise ValueError(
            f"X has values beyond {MAX_UNSCALED_VALUE:g}, whose distances would overflow. "
            "Use scale=True."
        )
    if rows.y.ndim == 2:
        low, high = _widen_range(limits.reshape(2, -1), rows.counts.sum())
        statistics = statistics._replace(features=replace(statistics.features, low=low, high=high))
    if rows.y.ndim == 2 and len(rows) > MAX_KERNEL_SAMPLES:  # a rare target matters too
        min_bin_counts = np.minimum(
            min_bin_counts, compute_column_statistics(rows.y, np.arange(len(rows)))[1]
        )
    return replace(rows, min_bin_counts=min_bin_counts), statistics


def _preprocess_targets(
    rows: UniqueSamples, statistics: ColumnStatistics, options: PreprocessingOptions
) -> tuple[UniqueSamples, Loss]:
    if not isinstance(loss := options.loss, RegressionLoss):
        return rows, loss
    loss.check_targets(rows.y)
    extremes = np.array([rows.y.min(axis=0), rows.y.max(axis=0)])
    extremes = _widen_range(extremes, rows.counts.sum())
    if options.winsorizes_targets:
        rows = replace(rows, y=winsorize_target_outliers(rows, statistics, loss.is_mean_preserving))
    return rows, loss.fit_scaling(rows.y, rows.weights, extremes)


def _widen_range(extremes: Array, n_samples: int) -> Array:
    """Return a small sample's minima and maxima with a margin, which changes the sign of neither.

    A new value lies outside of the range of n others with probability 2 / (n + 1).
    """
    if n_samples >= MIN_SAMPLE_SIZE:
        return extremes
    low, high = extremes
    margin = (high / 2 - low / 2) * min(12 / n_samples - 12 / MIN_SAMPLE_SIZE, 1)
    return np.array(
        [
            np.maximum(low - margin, np.where(low >= 0, 0, -np.inf)),
            np.minimum(high + margin, np.where(high <= 0, 0, np.inf)),
        ]
    )
