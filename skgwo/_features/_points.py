"""Dense or sparse samples in the coordinates of the hidden layer."""

import warnings
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from .._checks import Array
from ._matrix import Matrix


@dataclass(frozen=True)
class Points:
    """The points ``values + origin``.

    Scaling shifts zero, so sparse rows are stored relative to the image of zero, `origin`. All
    methods take and return absolute coordinates.
    """

    values: Matrix
    origin: Array

    def __len__(self) -> int:
        return self.values.shape[0]

    @property
    def n_dims(self) -> int:
        return self.values.shape[1]

    @property
    def is_sparse(self) -> bool:
        return sparse.issparse(self.values)

    def take_rows(self, index: Array) -> Points:
        return Points(self.values[index], self.origin)

    def select_coordinates(self, coordinates: Array) -> Points:
        return Points(self.values[:, coordinates], self.origin[coordinates])

    def toarray(self) -> Array:
        return self.values + self.origin

    def divide_by_length(self, length: float) -> Points:
        """Divide by a length. Dense results are in column-major order."""
        values = self.values if self.is_sparse else np.asfortranarray(self.values)
        return Points(values / length, self.origin / length)

    def compute_squared_distances(self, centers: Array, gamma: Array) -> Array:
        """Return ``sum(gamma * (point - center)**2)``, of shape (n_centers, n_points).

        `gamma` has shape (n_centers,), or (n_centers, n_dims).
        """
        values = self.values
        centers = centers - self.origin
        if gamma.ndim == 1:
            scaled_centers = gamma[:, None] * centers
            distances = np.multiply.outer(gamma, self._squared_norms)
        else:
            scaled_centers = gamma * centers
            distances = gamma @ (values * values).T
        distances -= (2 * scaled_centers) @ values.T
        distances += np.vecdot(scaled_centers, centers)[:, None]
        return distances

    def compute_offsets(self, center: Array, directions: Array | None = None) -> Array:
        """Return ``point - center`` along some directions, of shape (n_directions, n_points)."""
        if directions is None:
            return self.values.T - (center - self.origin)[:, None]
        return directions @ self.values.T - (directions @ (center - self.origin))[:, None]

    def apply_slopes(self, slopes: Array) -> Array:
        """Return (n_outputs, n_points), from slopes with a row per coordinate."""
        return self.compute_offsets(np.zeros_like(self.origin), slopes.T)

    def sum_offsets(self, center: Array, weights: Array) -> Array:
        """Return ``weights @ (points - center)``."""
        return weights @ self.values - np.multiply.outer(weights.sum(axis=-1), center - self.origin)

    def find_cluster_centers(
        self, weights: Array, n_clusters: int, rng: np.random.Generator
    ) -> Array:
        """Return the centers of weighted k-means."""
        values = self.values
        if n_clusters == 1:
            return (weights @ values)[None] / weights.sum() + self.origin
        if self.is_sparse:  # KMeans takes no 64-bit indices
            indices = (array.astype(np.int32) for array in (values.indices, values.indptr))
            values = sparse.csr_array((values.data, *indices), values.shape)
        kmeans = KMeans(n_clusters, n_init=1, max_iter=20, tol=0, random_state=rng.integers(2**31))
        with warnings.catch_warnings():
            # Coincident centers are harmless: the optimizer separates them.
            warnings.simplefilter("ignore", ConvergenceWarning)
            kmeans.fit(values, sample_weight=weights / weights.mean())
        return kmeans.cluster_centers_ + self.origin

    def compute_moments(self) -> tuple[Array, Array]:
        """Return the mean and variance of each coordinate."""
        values = self.values
        mean = values.mean(axis=0)
        if self.is_sparse:
            return mean + self.origin, np.maximum(values.power(2).mean(axis=0) - mean**2, 0)
        return mean + self.origin, values.var(axis=0)

    @cached_property
    def _squared_norms(self) -> Array:
        values = self.values
        return (
            values.power(2).sum(axis=1) if self.is_sparse else np.einsum("ij,ij->i", *[values] * 2)
        )
