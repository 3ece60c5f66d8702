"""Exact interventional Shapley values.

For a product with the factors a at a row and b at a background row, column i's value is
``(a_i - b_i)`` times the integral over t in [0, 1] of the others' ``t a + (1 - t) b``, multiplied
together. That is a polynomial, which Gauss-Legendre quadrature integrates exactly.
"""

import numpy as np
from scipy import sparse
from scipy.special import roots_sh_legendre
from sklearn.utils import gen_batches

from .._checks import Array
from .._features import Points
from .._model import Network

MAX_EXPONENT = 200.0  # a factor must stay above zero, to be divided out of its product
CACHED_VALUES = 2**16


def compute_shapley_values(
    network: Network, points: Points, background: Points
) -> tuple[Array, Array]:
    """Return (n_outputs, n_columns, n_points) values, and the background's mean outputs.

    Both are of the outputs before shrinkage and clipping.
    """
    sources = network.features.sources
    active_mask = network.features.active_mask
    by_column = sparse.csr_array(
        (np.ones(len(sources)), (sources, np.arange(len(sources)))),
        shape=(network.features.n_columns, len(sources)),
    )
    sample_values = points.toarray().T
    background_values = background.toarray().T
    values = np.zeros((len(network.prior), by_column.shape[0], len(points)))
    baseline = network.intercept + network.compute_hidden(background).mean(axis=1) @ network.weights
    if network.linear is not None:
        background_mean = background_values.mean(axis=1)
        baseline += background_mean @ network.linear
        for output, slopes in zip(values, network.linear.T, strict=True):
            output += by_column @ (
                (slopes * active_mask)[:, None] * (sample_values - background_mean[:, None])
            )
    neurons = network.centers, network.gamma_by_coordinate, network.weights
    for center, gamma, weights in zip(*neurons, strict=True):
        a, b = (
            np.exp(-np.fmin(by_column @ (gamma * (z.T - center) ** 2).T, MAX_EXPONENT))
            for z in (sample_values, background_values)
        )
        is_used = by_column @ (gamma * active_mask) > 0
        if is_used.any():
            constant_factor = a[~is_used].prod(axis=0)
            attributions = _compute_product_values(a[is_used], b[is_used]) * constant_factor
            values[:, is_used] += weights[:, None, None] * attributions
    return values, baseline


def _compute_product_values(a: Array, b: Array) -> Array:
    """Return the values of the factors `a`, (n_columns, n_rows), against the mean of those `b`."""
    # Many factors near 1 make a smooth integrand, which fewer nodes integrate to the last digit.
    steepness = sum((1 - factors).sum(axis=0).max() for factors in (a, b))
    n_nodes = min((len(a) + 1) // 2, int(6 + 3 * np.sqrt(steepness)))
    values = np.zeros(a.shape[::-1])
    for t, weight in zip(*roots_sh_legendre(n_nodes), strict=True):
        sample_values = t * a.T
        background_values = (1 - t) * b
        for rows in gen_batches(len(sample_values), CACHED_VALUES // b.size + 1):
            interpolants = sample_values[rows, :, None] + background_values
            products = interpolants.prod(axis=1)
            leave_one_out = np.reciprocal(interpolants, out=interpolants) @ products[:, :, None]
            # As a - b = (a - interpolant) / (1 - t), the background's factors are not needed again.
            differences = a.T[rows] * leave_one_out[:, :, 0] - products.sum(axis=1, keepdims=True)
            values[rows] += weight / (1 - t) * differences
    return values.T / b.shape[1]
