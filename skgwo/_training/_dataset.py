"""The encoded, weighted training samples that strategies and diagnostics read."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._checks import Array
from .._features import (
    ColumnStatistics,
    FeatureMap,
    Lookup,
    Matrix,
    Points,
    convert_storage,
    iter_row_batches,
)
from .._model import Loss
from ._deduplication import UniqueSamples
from ._ridge import RidgeGCV, select_top_correlated
from ._sampling import compute_fold_fractions, draw_sample

# Below this, features are not weighted, and the range of a column is uncertain.
MIN_SAMPLE_SIZE = 30
N_FOLDS = 3  # of any validation
N_STANDARD_ERRORS = 0.5  # the standard errors by which a choice must lower the validation error


@dataclass(frozen=True)
class EncodedDataset:
    """Unique samples in the coordinates of the hidden layer, with their targets and weights.

    Arrays with one entry per output or neuron have the rows on their last axis, here and throughout
    training: NumPy is several times faster along a long, contiguous axis.
    """

    points: Points
    targets: Array  # (n_outputs, n_rows): one-hot classes, or standardized values
    weights: Array
    strata: Array  # class indices; all zero for regression
    groups: Array  # dependent rows have the same group
    counts: Array  # independent observations per row; 1 if there are groups

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def n_observations(self) -> int:
        return int(self.counts.sum())

    @property
    def is_small(self) -> bool:
        return self.n_observations < MIN_SAMPLE_SIZE

    @cached_property
    def group_of_row(self) -> Array:
        """The groups, numbered from 0."""
        return np.unique(self.groups, return_inverse=True)[1]

    @property
    def has_groups(self) -> bool:
        return bool(self.group_of_row.max() < len(self) - 1)

    def take_rows(self, index: Array) -> EncodedDataset:
        by_row = (array[index] for array in (self.weights, self.strata, self.groups, self.counts))
        return EncodedDataset(
            self.points.take_rows(index), self.targets.take(index, axis=1), *by_row
        )

    def assign_folds(self, n_folds: int, rng: np.random.Generator) -> Array:
        """Return the fraction of each row in each fold. Empty and full folds are dropped."""
        fractions = compute_fold_fractions(self.groups, self.strata, self.counts, n_folds, rng)
        return fractions[fractions.any(axis=1) & (fractions < 1).any(axis=1)]

    def iter_splits(
        self, n_folds: int, rng: np.random.Generator
    ) -> Iterator[tuple[EncodedDataset, EncodedDataset]]:
        """Yield the training and the validation rows of each fold."""
        for fraction in self.assign_folds(n_folds, rng):
            yield self.take_weighted_subset(1 - fraction), self.take_weighted_subset(fraction)

    def compute_sum_variance(self, gains: Array) -> float:
        """Return the cluster-robust variance of ``gains @ weights``, for gains with zero mean."""
        by_group = np.bincount(self.group_of_row, gains * self.weights / np.sqrt(self.counts))
        return float(by_group @ by_group)

    def compute_improvement_bound(self, gains: Array, n_standard_errors: float) -> float:
        """Return the weighted sum of gains, less `n_standard_errors` standard errors."""
        return gains @ self.weights - n_standard_errors * np.sqrt(self.compute_sum_variance(gains))

    def take_weighted_subset(self, fractions: Array) -> EncodedDataset:
        return replace(self, weights=self.weights * fractions).take_rows(np.flatnonzero(fractions))


class FittedEncoding(NamedTuple):
    """A feature map, with the encodings that training uses in place of its lookups."""

    features: FeatureMap
    # (n_rows, n_encoded), independent of each row's own target.
    out_of_fold_encodings: Array
    feature_weights: Array  # the factor applied to each coordinate

    def apply_feature_weights(self, feature_weights: Array) -> FittedEncoding:
        encoded = feature_weights[len(feature_weights) - self.out_of_fold_encodings.shape[1] :]
        # A numeric column keeps its coordinate even when it is inactive.
        is_retained = (feature_weights > 0) | (
            np.arange(len(feature_weights)) < len(self.features.low)
        )
        out_of_fold_encodings = (self.out_of_fold_encodings * encoded)[:, encoded > 0]
        return FittedEncoding(
            self.features.scale_features(feature_weights),
            out_of_fold_encodings,
            feature_weights[is_retained],
        )


@dataclass(frozen=True)
class TrainingData:
    unique_samples: UniqueSamples
    statistics: ColumnStatistics
    loss: Loss
    encoding: FittedEncoding
    subsample_indices: Array  # the unique samples that the optimizer evaluates
    weights: Array  # of the subsample
    unweighted: FittedEncoding | None = None  # before feature weighting, if there was any

    @property
    def features(self) -> FeatureMap:
        return self.encoding.features

    def apply_encoding(self, encoding: FittedEncoding) -> TrainingData:
        """Return the data with a final encoding, which stores no value of an inactive column."""
        assert self.statistics.features.scaling is not None
        features = encoding.features.erase_inactive_columns(
            self.statistics.features.scaling.round_statistics()
        )
        return replace(self, encoding=encoding._replace(features=features))

    @property
    def is_sampled(self) -> bool:
        return len(self.subsample_indices) < len(self.unique_samples)

    @cached_property
    def rows(self) -> EncodedDataset:
        return self._encode_rows(self.subsample_indices, self.weights, use_out_of_fold=True)

    @cached_property
    def screening_dataset(self) -> EncodedDataset:
        """The subsample, with the loss's pseudo-targets."""
        targets = self.loss.compute_pseudo_targets(self.rows.targets, self.compute_ridge_residuals)
        return replace(self.rows, targets=targets)

    def compute_ridge_residuals(self, targets: Array) -> Array:
        """Return the residuals of a ridge on the most correlated coordinates and their squares."""
        rows = self.rows
        if rows.points.is_sparse:
            return targets - np.median(targets, axis=1, keepdims=True)
        values = rows.points.values.T[select_top_correlated(rows.points.values.T, targets)]
        return RidgeGCV(np.vstack((values, values**2)), rows.weights, rows.counts).fit(targets)[0]

    def draw_observed_sample(
        self, n_rows: int, rng: np.random.Generator
    ) -> tuple[Matrix, EncodedDataset]:
        """Return a sample without class weights, both parsed and as `predict` encodes it."""
        unique_samples = self.unique_samples
        index, weights = draw_sample(
            unique_samples.observed_weights,
            unique_samples.strata,
            unique_samples.min_bin_counts,
            n_rows,
            rng,
        )
        X = convert_storage(unique_samples.read_rows(index), self.statistics.is_sparse)
        return X, self._encode_rows(index, weights, use_out_of_fold=False)

    def count_levels(self, lookup: Lookup) -> Array:
        rows = self.unique_samples
        return np.bincount(
            lookup.find_levels(rows.get_column(lookup.column)), rows.counts, len(lookup.table)
        )

    def iter_batches(self, width: int) -> Iterator[EncodedDataset]:
        """Yield all unique samples, in batches sized for `width` further values per row."""
        in_memory_order = self.unique_samples.index.argsort()
        for batch in iter_row_batches(self.unique_samples.X, len(self.unique_samples), width):
            index = in_memory_order[batch]
            yield self._encode_rows(index, self.unique_samples.weights[index], use_out_of_fold=True)

    def _encode_rows(self, index: Array, weights: Array, use_out_of_fold: bool) -> EncodedDataset:
        unique_samples = self.unique_samples
        out_of_fold_encodings = (
            self.encoding.out_of_fold_encodings[index] if use_out_of_fold else None
        )
        points = self.features.transform(
            unique_samples.read_rows(index), self.statistics.is_sparse, out_of_fold_encodings
        )
        by_row = (
            array[index]
            for array in (unique_samples.strata, unique_samples.groups, unique_samples.counts)
        )
        return EncodedDataset(
            points, self.loss.encode_targets(unique_samples.y[index]), weights, *by_row
        )
