"""Feature screening by score tests.

Each coordinate gets four chi-square score tests: marginal, smooth (Neyman, 1937), conditional on
the others, and in a pairwise product. They are combined by Bonferroni's bound, and the false
discovery rate is controlled as in Benjamini and Hochberg (1995). For grouped samples, the variances
are inflated as in Moulton (1990).
"""

import numpy as np
from scipy.special import chdtrc
from scipy.stats import false_discovery_control, rankdata

from ..._checks import Array
from .._dataset import EncodedDataset
from .._ridge import TINY, RidgeGCV, compute_principal_outputs, select_top_correlated

FALSE_DISCOVERY_RATE = 0.05
N_COSINES = 16


def screen_features(rows: EncodedDataset) -> Array:
    """Mark the coordinates that pass any of four score tests, with few false discoveries."""
    targets = compute_principal_outputs(rows.targets, rows.weights)
    values = rows.points.values.T
    selected = select_top_correlated(values, targets * rows.weights)
    ridge = RidgeGCV(values[selected], rows.weights, rows.counts)
    residuals, inverse = ridge.fit(targets)
    values = _center_values(values, rows)

    p_values = np.ones((4, len(values)))
    p_values[0] = _compute_p_values(values, targets, targets, rows)
    p_values[1] = _compute_smooth_test_p_values(values, residuals, rows)
    p_values[2, selected] = _compute_p_values(inverse @ ridge.inputs, targets, residuals, rows)
    p_values[3, selected] = len(selected) * _compute_interaction_p_values(
        ridge.inputs, residuals, rows
    )
    min_p_values = (len(p_values) * p_values.min(axis=0)).clip(max=1)
    return false_discovery_control(min_p_values) < FALSE_DISCOVERY_RATE


def compute_design_effect(rows: EncodedDataset) -> float:
    """Return the variance inflation that the groups cause for a typical coordinate."""
    if not rows.has_groups or rows.points.is_sparse:
        return 1.0
    targets = compute_principal_outputs(rows.targets, rows.weights)
    values = rows.points.values.T
    ridge = RidgeGCV(
        values[selected := select_top_correlated(values, targets)], rows.weights, rows.counts
    )
    inflation = _compute_moulton_factors(ridge.inputs, ridge.fit(targets)[0], rows)
    return np.exp(np.average(np.log(inflation), weights=values[selected].var(axis=1) + TINY))


def _compute_p_values(
    covariates: Array, targets: Array, noise: Array, rows: EncodedDataset
) -> Array:
    """Return the p-value of each centered covariate's covariance with the targets."""
    weighted = covariates * rows.weights
    deviations = _compute_deviations(noise, rows)
    squares = np.square(weighted @ (targets / deviations).T).sum(axis=1)
    variances = (
        np.square(weighted) @ (1 / rows.counts) * _compute_moulton_factors(covariates, noise, rows)
    )
    return chdtrc(len(targets), squares / (variances + TINY))


def _compute_smooth_test_p_values(values: Array, residuals: Array, rows: EncodedDataset) -> Array:
    """Test for any nonlinear effect, by the square and by cosines of the ranks."""
    min_p_values = _compute_p_values(
        _center_values(np.square(values), rows), residuals, residuals, rows
    )
    first = np.cos(np.pi * (rankdata(values, axis=1) - 0.5) / len(rows))
    previous = np.ones_like(first)
    cosine = first
    for order in range(2, N_COSINES + 1):
        following = 2 * first * cosine - previous  # Chebyshev's recurrence
        previous = cosine
        cosine = following
        p_values = _compute_p_values(_center_values(cosine, rows), residuals, residuals, rows)
        # The weighted Bonferroni bound favors low orders.
        min_p_values = np.minimum(min_p_values, order * p_values)
    return min_p_values


def _compute_interaction_p_values(
    covariates: Array, residuals: Array, rows: EncodedDataset
) -> Array:
    """Return the minimum p-value among each covariate's products with the others."""
    weighted = covariates * rows.weights
    inflation = _compute_moulton_factors(covariates, residuals, rows)
    standardized = residuals / _compute_deviations(residuals, rows)
    squares = sum(np.square((weighted * output) @ covariates.T) for output in standardized)
    variances = (np.square(weighted) / rows.counts) @ np.square(covariates).T
    variances *= np.minimum.outer(inflation, inflation)
    return chdtrc(len(residuals), (squares / (variances + TINY)).max(axis=1))


def _compute_moulton_factors(covariates: Array, noise: Array, rows: EncodedDataset) -> Array:
    """Return Moulton's factor, by which groups inflate the variance of each covariance."""
    if not rows.has_groups:
        return np.ones(len(covariates))

    def compute_excess_variance(values: Array) -> float:
        independent_variance = np.square(values * rows.weights).sum()
        return max(rows.compute_sum_variance(values) / (independent_variance + TINY) - 1, 0)

    correlation = np.mean([compute_excess_variance(output) for output in noise]) / (
        compute_excess_variance(np.ones(len(rows))) + TINY
    )
    return 1 + min(correlation, 1) * np.array(
        [compute_excess_variance(covariate) for covariate in covariates]
    )


def _center_values(values: Array, rows: EncodedDataset) -> Array:
    return values - (values @ rows.weights / rows.weights.sum())[:, None]


def _compute_deviations(noise: Array, rows: EncodedDataset) -> Array:
    return np.sqrt(np.square(noise) @ rows.weights / rows.weights.sum() + TINY)[:, None]
