"""Restart of a neuron by beam search over products of univariate Gaussians.

The optimizer refines a neuron locally. Where a few features determine the target, the best neuron
is sparse and far from any k-means center. Products are built greedily, as in MARS (Friedman, 1991).
"""

from typing import NamedTuple

import numpy as np

from ..._checks import Array
from ..._features import Points
from ._neuron_search import SEARCH_DTYPE, PartialledLeastSquares
from ._neurons import Neuron

MAX_FEATURES = 32
N_GRID_POINTS = 7
N_CANDIDATES = 24
BEAM_WIDTH = 4
N_ROUNDS = 3
ROWS_PER_FEATURE = 8  # the minimum support, so that a neuron does not fit one outlier


class Beam(NamedTuple):
    """Products of basis functions, and their weighted values on the rows."""

    basis_indices: list[list[int]]
    values: Array


class UnivariateGaussianBasis:
    """Narrow and wide Gaussians on a grid along each of the most relevant features."""

    def __init__(self, points: Points, variances: Array) -> None:
        parts = [np.empty((3, 0))]
        values = np.ascontiguousarray(points.toarray().T)
        for feature in (-variances).argsort(kind="stable")[:MAX_FEATURES]:
            # A grid over the unique values includes the rare ones.
            unique_values = np.unique(values[feature])
            ranks = np.linspace(0, len(unique_values) - 1, N_GRID_POINTS).round().astype(int)
            grid_points = np.unique(unique_values[ranks])
            if len(grid_points) > 1:
                spacing = np.gradient(grid_points)
                wide = np.maximum(1.5 * values[feature].std(), 2 * spacing)
                for widths in (0.7 * spacing, wide)[: 1 + (len(grid_points) > 3)]:
                    indices = np.full(len(grid_points), feature)
                    parts.append(np.array([indices, grid_points, widths.clip(1e-6) ** -2]))
        features, self._centers, self._gammas = np.concatenate(parts, axis=1)
        self._features = features.astype(int)
        self._values = np.empty((len(features), len(points)), SEARCH_DTYPE)
        for feature in np.unique(self._features):
            is_feature = self._features == feature
            distances = (
                self._gammas[is_feature, None]
                * (values[feature] - self._centers[is_feature, None]) ** 2
            )
            self._values[is_feature] = np.exp(-np.minimum(distances, 20), dtype=SEARCH_DTYPE)
        self._squares = np.square(self._values)

    def propose_neuron(
        self,
        quadratic_model: PartialledLeastSquares,
        cost: float,
        min_gain: float,
        rng: np.random.Generator,
    ) -> Neuron | None:
        """Return a sparse neuron whose gain, less `cost` per feature, exceeds `min_gain`.

        The first factors are random, because features may matter only in an interaction.
        """
        if not len(self._features):
            return None
        largest = quadratic_model.root_weights.max()
        basis_vectors = np.vstack(
            (quadratic_model.residual, quadratic_model.basis), dtype=SEARCH_DTYPE
        )
        ridge = float(quadratic_model.ridge / largest**2)
        first_factors = rng.permutation(len(self._features))[:N_CANDIDATES].tolist()
        values = np.vstack((np.ones_like(basis_vectors[0]), self._values[first_factors]))
        values *= quadratic_model.root_weights / largest
        beam = Beam([[], *([basis_index] for basis_index in first_factors)], values)
        best = None
        for _ in range(N_ROUNDS):
            beam = self._extend_beam(beam, basis_vectors[0], ridge)
            gains = self._compute_gains(beam, basis_vectors, ridge, cost)
            survivors = (-gains).argsort()[:BEAM_WIDTH]
            beam = Beam([beam.basis_indices[index] for index in survivors], beam.values[survivors])
            if gains[survivors[0]] > min_gain:
                best = beam.basis_indices[0]
                min_gain = gains[survivors[0]]
        return None if best is None else self._build_neuron(best)

    def _extend_beam(self, beam: Beam, residual: Array, ridge: float) -> Beam:
        """Add one factor, chosen by an approximate gain that ignores the other neurons."""
        bounds = np.square((beam.values * residual) @ self._values.T)
        bounds /= np.square(beam.values) @ self._squares.T + ridge
        n_selected = min(N_CANDIDATES, bounds.size)
        selected = np.argpartition(bounds, -n_selected, axis=None)[-n_selected:]
        parent_indices, basis_indices = np.unravel_index(selected, bounds.shape)
        values = beam.values[parent_indices] * self._values[basis_indices]
        values *= values > 1e-9  # smaller numbers would soon be denormal, and slow
        return Beam(
            [
                [*beam.basis_indices[s], b]
                for s, b in zip(parent_indices, basis_indices, strict=True)
            ],
            values,
        )

    def _compute_gains(self, beam: Beam, basis_vectors: Array, ridge: float, cost: float) -> Array:
        """Return each product's exact gain less its cost, if enough rows support it."""
        inner_products = np.square(beam.values @ basis_vectors.T)
        squares = np.square(beam.values)
        residual_squared_norm = squares.sum(axis=1) - (1 - 1e-5) * inner_products[:, 1:].sum(axis=1)
        n_features = np.array(
            [len(set(self._features[basis_indices])) for basis_indices in beam.basis_indices]
        )
        is_supported = inner_products[:, 0] > ROWS_PER_FEATURE * n_features * (
            squares @ basis_vectors[0] ** 2
        )
        gains = inner_products[:, 0] / (residual_squared_norm + ridge) - 2 * cost * n_features
        return np.where(is_supported, gains, -np.inf)

    def _build_neuron(self, basis_indices: list[int]) -> Neuron:
        features, slots = np.unique(self._features[basis_indices], return_inverse=True)
        gamma = np.bincount(slots, self._gammas[basis_indices])
        center = (
            np.bincount(slots, self._gammas[basis_indices] * self._centers[basis_indices]) / gamma
        )
        return Neuron.from_center(center, gamma, features)
