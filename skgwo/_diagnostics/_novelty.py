"""Novelty detection by a sparse Gaussian dependency network (Heckerman et al., 2000).

Each coordinate is regressed on two others. The sum of squared standardized residuals is converted
to an empirical p-value, calibrated on held-out folds. Values are not clipped first.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from .._checks import Array
from .._features import FeatureMap, Lookup, Matrix, Points, Scaling, iter_row_batches
from .._training import EncodedDataset, TrainingData, assign_group_folds

MAX_LINKED = 128
N_CALIBRATION_FOLDS = 4
# A lower bound, even between copies of a column.
MIN_RESIDUAL_VARIANCE = 0.003
UNSEEN_Z_SCORE = 15.0  # the standardized residual of a value not seen in training
CALIBRATION_P_VALUES = np.array([0.9, 0.7, 0.5, 0.3, 0.1, 0.03, 0.01, 0.003])
TAIL_POWER = 3  # the exponent of the p-value's decay beyond the training rows


@dataclass(frozen=True)
class NoveltyDetector:
    """The fitted model, whose statistic is a row's sum of squared standardized residuals.

    A coordinate has the mean `center` and unit variance, unless it is among the `linked` ones.
    Those are regressed on two `parents`: the residual is a row of `weights` times the three offsets
    from `center`. `log_p_values` is interpolated in ``log(1 + statistic)`` between `knots`.
    """

    features: FeatureMap
    center: Array
    linked: Array  # (n_linked,)
    parents: Array  # (n_linked, 2)
    weights: Array  # (n_linked, 3)
    knots: Array
    log_p_values: Array

    def score_samples(self, X: Matrix) -> Array:
        batches = iter_row_batches(X, X.shape[0], 3 * len(self.linked))
        squared_sums = np.concatenate(
            [self.sum_squared_residuals(self.features.transform(X[b])) for b in batches]
        )
        return np.exp(np.interp(np.log1p(squared_sums), self.knots, self.log_p_values))

    def sum_squared_residuals(self, points: Points) -> Array:
        is_free = np.ones((1, points.n_dims))
        is_free[0, self.linked] = 0
        total = points.compute_squared_distances(self.center[None], is_free)[0].clip(min=0)
        triples = np.column_stack((self.linked, self.parents))
        used, slots = np.unique(triples, return_inverse=True)
        offsets = (points.select_coordinates(used).toarray() - self.center[used]).T
        residuals = np.einsum("lt,ltn->ln", self.weights, offsets[slots.reshape(triples.shape)])
        return total + np.square(residuals).sum(axis=0)


def fit_novelty_detector(
    data: TrainingData, X: Matrix, rows: EncodedDataset, rng: np.random.Generator
) -> NoveltyDetector:
    weights = rows.weights / rows.weights.sum()
    features = _build_unclipped_map(data)
    points = features.transform(X, rows.points.is_sparse)
    # The last coordinate of a lookup is the level's rarity, with mean 0.
    is_rarity = np.zeros(points.n_dims, bool)
    for lookup, block in zip(features.lookups, features.blocks, strict=True):
        is_rarity[block.stop - 1] = True
        if lookup.n_levels:  # a singleton level is unseen when its row is left out
            is_single = data.count_levels(lookup)[lookup.find_levels(X[:, lookup.column])] <= 1
            points.values[is_single, block.stop - 1] = UNSEEN_Z_SCORE
    # The exact center of a constant column would reveal its value.
    is_fixed = is_rarity.copy()
    is_fixed[: len(features.low)] = data.statistics.features.low == data.statistics.features.high
    center = np.where(is_fixed, 0, points.sum_offsets(np.zeros(points.n_dims), weights))
    linked = np.flatnonzero(~is_fixed).astype(np.int32)[: 0 if points.is_sparse else MAX_LINKED]
    linked = linked if len(linked) >= 3 else linked[:0]
    offsets = points.select_coordinates(linked).toarray() - center[linked]
    offsets = offsets * np.sqrt(weights)[:, None]
    gram = offsets.T @ offsets

    def build_detector(gram: Array) -> NoveltyDetector:
        parents, slopes = _fit_parent_regressions(gram)
        return NoveltyDetector(features, center, linked, linked[parents], slopes, *np.zeros((2, 0)))

    # In-sample residuals are too small, so calibrate on held-out folds.
    squared_sums = np.empty(len(rows))
    folds = assign_group_folds(rows.groups, rows.strata, N_CALIBRATION_FOLDS, rng)
    for fold in np.unique(folds):
        index = np.flatnonzero(folds == fold)
        training_gram = (gram - offsets[index].T @ offsets[index]) / max(
            1 - weights[index].sum(), 1e-9
        )
        squared_sums[index] = build_detector(training_gram).sum_squared_residuals(
            points.take_rows(index)
        )
    knots, log_p_values = _calibrate_p_values(np.log1p(squared_sums), weights, rows.n_observations)
    return replace(build_detector(gram), knots=knots, log_p_values=log_p_values)


def _build_unclipped_map(data: TrainingData) -> FeatureMap:
    """Return a map without feature weights or clipping, with outlying codes for unseen values."""
    features = data.statistics.features
    scaling = data.statistics.features.scaling
    assert scaling is not None
    # Inactive columns are checked too, against a location and a width that reveal no value.
    is_active = data.features.active_columns[features.numeric_columns]
    median = data.features.fill
    width = np.where(is_active, scaling.width, scaling.round_statistics().width)
    factor = np.where(scaling.factor == 0, 1 / np.sqrt(MIN_RESIDUAL_VARIANCE), scaling.factor)
    outlier_offset = width.clip(max=1e290) * np.sinh(np.minimum(UNSEEN_Z_SCORE / factor, 30))
    fill = np.where(data.statistics.has_missing, median, median + outlier_offset)
    low, high = (median + sign * 1e15 * width.clip(max=1e290) for sign in (-1, 1))
    scaling = Scaling(median, width, factor)
    columns = data.features.columns
    lookups = tuple(_iter_rarity_lookups(data))
    if not len(low) and not lookups:  # all rows get the same score
        lookups = (Lookup.make_empty(0, "category", 0, n_dims=1),)
    return FeatureMap(low, high, fill, features.indicator_values, scaling, columns, lookups)


def _iter_rarity_lookups(data: TrainingData) -> Iterator[Lookup]:
    """Yield, for each stored category and id, its first coordinate if any, and its rarity."""
    stored = {
        index: Lookup.make_empty(index, "category", len(column.categories))
        for index, column in data.features.categorical.items()
    }
    stored |= {lookup.column: lookup for lookup in data.features.lookups if lookup.is_closed}
    for _, lookup in sorted(stored.items()):
        if lookup.n_levels:
            counts = data.count_levels(lookup)
            first = lookup.table[:, :1]
            rarity = np.sqrt(2 * np.log(counts.max() / counts.clip(min=1)))
            deviation = np.sqrt(counts @ first**2 / counts.sum()).clip(min=1e-300)
            rarity = np.where(counts, rarity, UNSEEN_Z_SCORE)
            yield replace(lookup, table=np.column_stack((first / deviation, rarity)))


def _fit_parent_regressions(covariance: Array) -> tuple[Array, Array]:
    """Regress each coordinate on the two others that explain most, chosen one after the other."""
    n = len(covariance)
    if not n:
        return np.zeros((0, 2), int), np.zeros((0, 3))
    diagonal = np.arange(n)
    covariance = covariance + MIN_RESIDUAL_VARIANCE * np.eye(n)
    variances = covariance.diagonal()
    explained = np.square(covariance) / variances
    explained[diagonal, diagonal] = -1
    first = explained.argmax(axis=1)
    through_first = covariance[first] / variances[first, None]
    partial = covariance - covariance[diagonal, first, None] * through_first
    explained = np.square(partial) / np.maximum(
        variances - covariance[first] * through_first, MIN_RESIDUAL_VARIANCE
    )
    explained[diagonal, diagonal] = explained[diagonal, first] = -1
    triples = np.column_stack((diagonal, first, explained.argmax(axis=1)))
    # A row of the inverse covariance is the regression's residual over its variance.
    inverses = np.linalg.inv(covariance[triples[:, :, None], triples[:, None]])[:, 0]
    return triples[:, 1:], inverses / np.sqrt(inverses[:, :1])


def _calibrate_p_values(values: Array, weights: Array, n_observations: int) -> tuple[Array, Array]:
    """Return increasing knots, and the log of the fraction of new rows that exceed each."""
    order = values.argsort()
    min_p_value = 1 / (n_observations + 1)
    p_values = (
        np.append(CALIBRATION_P_VALUES[min_p_value < CALIBRATION_P_VALUES], min_p_value)
        if min_p_value >= CALIBRATION_P_VALUES[-1]
        else CALIBRATION_P_VALUES
    )
    ranks = np.searchsorted(weights[order].cumsum()[:-1], (1 - p_values) / (1 - min_p_value) - 1e-9)
    # The margin separates equal knots, so that rows which tie get the higher score.
    knots = np.append(0, values[order[ranks]] + 0.001 * np.arange(1, len(p_values) + 1))
    log_p_values = np.log(np.append(1, p_values))
    tail = log_p_values[-1] - 20 * TAIL_POWER
    return np.append(knots, knots[-1] + 20), np.append(log_p_values, tail)
