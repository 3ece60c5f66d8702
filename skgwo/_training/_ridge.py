"""Ridge regression tuned by generalized cross-validation (Golub, Heath and Wahba, 1979).

It is the auxiliary model of screening, target encoding and outlier detection.
"""

import numpy as np
from sklearn.utils import gen_batches

from .._checks import Array
from .._features import BATCH_VALUES

RIDGES = np.logspace(-8, 2, 21)  # relative to the variance of an input
# At 1, generalized cross-validation often overfits (Kim and Gu, 2004).
GCV_DOF_INFLATION = 1.4
MAX_OUTPUTS = 8
MAX_INPUTS = 128  # of an auxiliary model
TINY = 1e-100  # added to a divisor that can be zero


class RidgeGCV:
    """Weighted ridge regression, with its penalty from generalized cross-validation.

    `inputs` has shape (n_inputs, n_rows), and is standardized in place.
    """

    def __init__(self, inputs: Array, weights: Array, counts: Array) -> None:
        self.inputs = inputs
        self.normalized_weights = weights / weights.sum()
        self.n_observations = 1 / (self.normalized_weights @ (self.normalized_weights / counts))
        self._means, self._scales = standardize_inputs(inputs, weights)
        gram = np.zeros((len(inputs), len(inputs)))
        for rows in gen_batches(len(weights), BATCH_VALUES // 4):
            part = inputs[:, rows] * np.sqrt(self.normalized_weights[rows])
            gram += part @ part.T
        variances, self._axes = np.linalg.eigh(gram)
        self._variances = variances.clip(min=0)

    def fit(self, targets: Array) -> tuple[Array, Array]:
        """Return the residuals of (n_outputs, n_rows) targets, and the penalised inverse Gram."""
        centered = targets - (targets @ self.normalized_weights)[:, None]
        moments = self.inputs @ (centered * self.normalized_weights).T
        inverse = self._choose_inverse(targets, moments)
        return centered - (inverse @ moments).T @ self.inputs, inverse

    def predict(self, targets: Array, new_inputs: Array) -> Array:
        """Fit `targets`, and return the predictions for inputs that are not standardized."""
        means = targets @ self.normalized_weights
        moments = self.inputs @ ((targets - means[:, None]) * self.normalized_weights).T
        coefficients = (self._choose_inverse(targets, moments) @ moments).T * self._scales
        return coefficients @ new_inputs + (means - coefficients @ self._means)[:, None]

    def compute_loo_residuals(self, targets: Array) -> Array:
        """Return the residual that each row would have if it were left out of the fit."""
        residuals, inverse = self.fit(targets)
        leverages = self.normalized_weights * (
            1 + np.einsum("ij,ij->j", inverse @ self.inputs, self.inputs)
        )
        return residuals / (1 - leverages).clip(min=1e-9)

    def _choose_inverse(self, targets: Array, moments: Array) -> Array:
        """Return the penalized inverse Gram matrix that minimizes the GCV error."""
        variances = (
            np.square(targets - (targets @ self.normalized_weights)[:, None])
            @ self.normalized_weights
        )
        inverses = 1 / (self._variances + RIDGES[:, None])
        explained = inverses * (2 - inverses * self._variances) @ np.square(self._axes.T @ moments)
        errors = (variances - explained).sum(axis=1).clip(min=1e-12)
        residual_dof_fraction = (
            1 - GCV_DOF_INFLATION * (inverses @ self._variances) / self.n_observations
        )
        best = np.argmin(errors / residual_dof_fraction.clip(min=1e-9) ** 2)
        return (self._axes * inverses[best]) @ self._axes.T


def standardize_inputs(inputs: Array, weights: Array) -> tuple[Array, Array]:
    """Standardise (n_inputs, n_rows) inputs in place, and return their means and scale factors."""
    means = inputs @ weights / weights.sum()
    inputs -= means[:, None]
    deviations = np.sqrt(np.einsum("ij,ij,j->i", inputs, inputs, weights) / weights.sum())
    scales = np.divide(1, deviations, out=np.zeros(len(inputs)), where=deviations > 1e-12)
    inputs *= scales[:, None]
    return means, scales


def compute_principal_outputs(targets: Array, weights: Array) -> Array:
    """Return the principal components of the targets, at most `MAX_OUTPUTS` of them."""
    centered = targets - np.average(targets, axis=1, weights=weights)[:, None]
    variances, axes = np.linalg.eigh((centered * weights) @ centered.T)
    n_axes = np.count_nonzero(variances > 1e-9 * variances[-1])
    axes = axes[:, ::-1][:, : max(n_axes, 1)]
    if n_axes > MAX_OUTPUTS:  # unlike the leading axes, a random projection separates all classes
        axes = axes @ np.linalg.qr(np.random.default_rng(0).normal(size=(n_axes, MAX_OUTPUTS)))[0]
    return axes.T @ centered


def select_top_correlated(inputs: Array, targets: Array, max_count: int = MAX_INPUTS) -> Array:
    """Return the sorted indices of the inputs that correlate most with the targets."""
    centered = inputs - inputs.mean(axis=1, keepdims=True)
    strengths = np.square(centered @ targets.T).sum(axis=1) / (np.vecdot(centered, centered) + TINY)
    return np.sort((-strengths).argsort(kind="stable")[:max_count])
