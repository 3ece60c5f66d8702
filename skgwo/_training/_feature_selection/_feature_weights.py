"""Feature weighting by the gradient sensitivity of a kernel ridge model.

A Gaussian kernel ridge model is fitted, each feature is reweighted by the mean squared gradient
along it, and the fit is repeated. This is the diagonal recursive feature machine of Radhakrishnan
et al. (Science, 2024). Unlike univariate scores, it detects interactions. A wild bootstrap gives
the sensitivity under the null, and the weights are used only if they lower the held-out error.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from ..._checks import Array
from .._dataset import N_FOLDS, N_STANDARD_ERRORS, EncodedDataset, FittedEncoding, TrainingData
from .._ridge import RidgeGCV, compute_principal_outputs, select_top_correlated
from .._sampling import draw_sample
from ._score_tests import screen_features

MAX_KERNEL_SAMPLES = 1000
MAX_LINEAR_ERROR_RATIO = 0.9  # linear scaling must reduce a ridge's error to this fraction
MIN_RELATIVE_WEIGHT = 0.2  # of a typical squared weight; a feature below it may be deactivated

N_REWEIGHTING_ROUNDS = 2
KERNEL_RIDGE = 0.3
MIN_SQUARED_WEIGHT = 0.01  # of the mean, so that a feature can come back in the next round
STEP_EXPONENT = 0.7  # damps the update, because full steps overshoot on noisy data
NOISE_MARGIN = 1.5  # residuals understate the noise


def select_features(data: TrainingData, rng: np.random.Generator) -> TrainingData:
    """Return the data with its scaling chosen and its features weighted."""
    # Most sparse columns have too few non-zero values in the kernel's sample.
    if data.statistics.is_sparse:
        return data.apply_encoding(data.encoding)
    linearized_encoding = data.encoding._replace(features=data.features.linearize_scaling())
    data = _select_scaling(data, replace(data, encoding=linearized_encoding))
    return replace(data, unweighted=data.encoding).apply_encoding(fit_feature_weights(data, rng))


def fit_feature_weights(data: TrainingData, rng: np.random.Generator) -> FittedEncoding:
    rows = data.screening_dataset
    sources = data.features.sources
    active_mask = data.features.active_mask
    if np.count_nonzero(active_mask) < 2 or rows.is_small:
        return data.encoding

    fractions = rows.assign_folds(N_FOLDS, rng)
    screening_masks = np.array(
        [screen_features(rows.take_weighted_subset(1 - fraction)) for fraction in fractions]
    )
    sample_indices, weights = _draw_balanced_sample(data, rng)
    sample = replace(rows.take_rows(sample_indices), weights=weights)
    squares = (
        estimate_squared_weights(sample, fractions[:, sample_indices], screening_masks, rng)
        * active_mask
    )

    is_strong = squares > MIN_RELATIVE_WEIGHT * (squares @ squares) / squares.sum()
    squares *= np.isin(sources, sources[is_strong | screen_features(rows)])
    variances = rows.points.compute_moments()[1]
    if total := variances @ squares:  # preserves the total variance
        squares *= variances.sum() / total
    return data.encoding.apply_feature_weights(np.sqrt(squares))


def _select_scaling(compressed: TrainingData, linearized: TrainingData) -> TrainingData:
    """Choose between asinh and linear scaling by the leave-one-out error of a ridge model.

    asinh distorts each column differently, which destroys a small difference between two.
    """
    rows = compressed.screening_dataset
    targets = compute_principal_outputs(rows.targets, rows.weights)
    selected = select_top_correlated(rows.points.values.T, targets)

    def compute_loo_errors(rows: EncodedDataset) -> Array:
        ridge = RidgeGCV(rows.points.values.T[selected], rows.weights, rows.counts)
        return np.square(ridge.compute_loo_residuals(targets)).sum(axis=0)

    gains = MAX_LINEAR_ERROR_RATIO * compute_loo_errors(rows) - compute_loo_errors(linearized.rows)
    return (
        linearized
        if rows.compute_improvement_bound(gains, n_standard_errors=-1 if rows.is_small else 1) > 0
        else compressed
    )


def _draw_balanced_sample(data: TrainingData, rng: np.random.Generator) -> tuple[Array, Array]:
    """Oversample rare classes and values, so that the features they need are retained."""
    strata = data.rows.strata
    min_bin_counts = data.unique_samples.min_bin_counts[data.subsample_indices]
    sample_indices, _ = draw_sample(
        1 / np.bincount(strata)[strata], strata, min_bin_counts, MAX_KERNEL_SAMPLES, rng
    )
    strata = strata[sample_indices]
    weights = data.unique_samples.weights[data.subsample_indices[sample_indices]]
    class_weights = np.bincount(strata, weights)
    return sample_indices, weights * np.bincount(strata)[strata] / class_weights[strata]


class WeightTrial(NamedTuple):
    squares: Array  # (n_folds, n_features): the squared weights of this trial
    errors: Array  # held out, by row
    next_squares: Array  # the squared weights for the next trial


def estimate_squared_weights(
    dataset: EncodedDataset, fractions: Array, screening_masks: Array, rng: np.random.Generator
) -> Array:
    """Return the squared weight of each feature.

    `fractions` gives the held-out rows of each fold, and `screening_masks` the features that pass
    the score tests on its training rows.
    """
    model = KernelRidgeSensitivity(dataset, fractions, rng)
    trials = [model.run_trial(np.ones(screening_masks.shape))]

    def compute_improvement(trial: WeightTrial) -> float:
        return dataset.compute_improvement_bound(trials[0].errors - trial.errors, N_STANDARD_ERRORS)

    # With many irrelevant features the kernel is nearly constant, so also start from the screened
    # ones.
    if screening_masks.any() and not screening_masks.all():
        trials.append(model.run_trial(np.where(screening_masks, 1, MIN_SQUARED_WEIGHT)))
    last = max(trials, key=compute_improvement)
    for _ in range(N_REWEIGHTING_ROUNDS):
        trials.append(last := model.run_trial(last.next_squares))
    return max(trials, key=compute_improvement).squares.mean(axis=0)


class KernelRidgeSensitivity:
    """A cross-validated Gaussian kernel ridge model, and its sensitivity to each feature."""

    def __init__(self, rows: EncodedDataset, fractions: Array, rng: np.random.Generator) -> None:
        self._rows = rows
        self._fractions = fractions
        self._rng = rng
        means, self._variances = rows.points.compute_moments()
        self._values = (rows.points.toarray() - means).astype(np.float32)
        self._targets = compute_principal_outputs(rows.targets, rows.weights).T.astype(np.float32)

    def run_trial(self, squares: Array) -> WeightTrial:
        errors = np.zeros(len(self._rows))
        next_squares = np.empty_like(squares)
        for fold, (fraction, fold_squares) in enumerate(zip(self._fractions, squares, strict=True)):
            points = self._values * np.sqrt(
                fold_squares / (self._variances @ fold_squares or 1), dtype=np.float32
            )
            predictions, sensitivity = self._fit_fold(points, fraction)
            errors += fraction * np.square(predictions - self._targets).sum(axis=1)
            weighted_sensitivity = sensitivity * fold_squares
            next_squares[fold] = (
                weighted_sensitivity / (weighted_sensitivity.mean() or 1) + MIN_SQUARED_WEIGHT
            ) ** STEP_EXPONENT
        return WeightTrial(squares, errors, next_squares)

    def _fit_fold(self, points: Array, held_out: Array) -> tuple[Array, Array]:
        """Return the predictions, and the mean squared gradient along each weighted feature."""
        is_train = held_out < 1
        half_norms = np.vecdot(points, points) / 2
        train = points[is_train]
        kernel = points @ train.T
        kernel -= half_norms[:, None]
        kernel -= half_norms[is_train]
        np.exp(kernel.clip(-60, 0, out=kernel), out=kernel)

        gram = kernel[is_train]
        weights = (self._rows.weights * (1 - held_out))[is_train]
        system = gram.copy()
        ridges = (KERNEL_RIDGE / weights.clip(1e-6, 10)).astype(np.float32)
        system.flat[:: len(gram) + 1] += ridges
        cholesky = cho_factor(system.T, overwrite_a=True, check_finite=False)
        dual = cho_solve(cholesky, self._targets[is_train], check_finite=False)

        # Noise alone gives every feature some gradient. A wild bootstrap, with one sign per group,
        # estimates it.
        signal = dual
        signs = self._rng.choice(np.array([-1, 1], np.float32), (len(points), signal.shape[1]))
        flipped_residuals = ridges[:, None] * signal * signs[self._rows.group_of_row[is_train]]
        noise = cho_solve(cholesky, flipped_residuals, check_finite=False)
        observed_sensitivity, null_sensitivity = (
            _sum_squared_gradients(gram, train, duals) for duals in (signal, noise)
        )
        excess = observed_sensitivity - NOISE_MARGIN * null_sensitivity
        return kernel @ dual, np.maximum(excess, 0.05 * observed_sensitivity)


def _sum_squared_gradients(gram: Array, points: Array, duals: Array) -> Array:
    total = np.zeros(points.shape[1])
    for dual in duals.T:
        slopes = gram @ (dual[:, None] * points) - (gram @ dual)[:, None] * points
        total += np.einsum("ij,ij->j", slopes, slopes)
    return total
