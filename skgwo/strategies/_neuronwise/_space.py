"""The normalized coordinates of training, and conversion back to the network's."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from ..._checks import Array
from ..._features import Points
from ..._model import Network
from ..._training import EncodedDataset, fit_tree
from .._base import TrainingConfig
from ._beam_search import UnivariateGaussianBasis
from ._design_matrix import LinearTerm
from ._neuron_search import MAX_SEARCHED_FEATURES


class NormalizedFeatureSpace:
    """The active coordinates, divided by a `length_scale` at which useful offsets are about 1.

    It holds the configuration's rows, or a `subset` of them at the same scale.
    """

    def __init__(self, config: TrainingConfig, subset: EncodedDataset | None = None) -> None:
        rows = config.rows
        self._config = config
        active_mask = config.features.active_mask
        self.is_active = active_mask if active_mask.any() else ~active_mask
        self._mean, variances = rows.points.compute_moments()
        total = variances.sum() or 1.0
        # The scale is the standard deviation of a typical relevant feature. In wide data it is
        # larger, or no offset would change a distance noticeably.
        n_effective = 1 / (np.square(variances / total).sum() or 1.0)
        self.total_variance = min(n_effective, MAX_SEARCHED_FEATURES)
        self.length_scale = np.sqrt(total / self.total_variance)
        self.default_center = self._mean[self.is_active] / self.length_scale
        self._variances = variances[self.is_active]
        rows = rows if subset is None else subset
        self.rows = replace(rows, points=self.transform_points(rows.points))
        self._prior = config.loss.fit_prior(rows.targets, rows.weights)

    @cached_property
    def gaussian_basis(self) -> UnivariateGaussianBasis:
        return UnivariateGaussianBasis(self.rows.points, self._variances)

    @cached_property
    def tree(self) -> DecisionTreeRegressor:
        return fit_tree(self.rows)

    @cached_property
    def linear_term(self) -> LinearTerm:
        return LinearTerm(self.rows.points, len(self.rows.targets))

    def compute_linear_ridges(self, strength: float | None) -> Array | None:
        """Return ridges that undo the feature weights, which are meant for distances only."""
        squares = self._config.feature_weights**2
        ridges = squares[self.is_active] * (squares.sum() / (squares @ squares))
        return None if strength is None else strength * ridges

    def transform_points(self, points: Points) -> Points:
        return (
            points if self.is_active.all() else points.select_coordinates(self.is_active)
        ).divide_by_length(self.length_scale)

    def restore_slopes(self, slopes: Array | None) -> Array | None:
        """Return the network's linear weights, given those in this space."""
        return (
            None
            if slopes is None
            else self._insert_inactive_features(slopes.T / self.length_scale, 0).T.copy()
        )

    def build_network(
        self, centers: Array, gamma: Array, weights: Array, intercept: Array, slopes: Array | None
    ) -> Network:
        centers = self._insert_inactive_features(centers * self.length_scale, self._mean)
        gamma = gamma / self.length_scale**2
        gamma = gamma if gamma.ndim == 1 else self._insert_inactive_features(gamma, 0)
        arrays = centers, gamma, weights, intercept, self._prior
        return Network(self._config.features, *arrays, linear=self.restore_slopes(slopes))

    def _insert_inactive_features(
        self, by_coordinate: Array, inactive_value: Array | float
    ) -> Array:
        expanded = np.full((len(by_coordinate), len(self.is_active)), inactive_value, dtype=float)
        expanded[:, self.is_active] = by_coordinate
        return expanded
