"""The parameters of the hidden layer, their penalties, and their k-means initialization."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..._checks import Array
from ..._features import Points
from ..._model import compute_activations
from ..._training import EncodedDataset
from ._penalties import Penalties


@dataclass(frozen=True)
class Neuron:
    """A neuron as its initial parameters plus offsets.

    Its gamma is ``start_gamma * exp(log_scale + log_anisotropy)``. An isotropic neuron has no
    `log_anisotropy`. A sparse neuron uses only `features`, to which all of its arrays then refer.
    """

    start_center: Array
    start_gamma: Array  # one number for all features, or one for each
    shift: Array
    log_scale: float = 0.0
    log_anisotropy: Array | None = None
    features: Array | None = None

    @classmethod
    def from_center(cls, center: Array, gamma: Array, features: Array | None = None) -> Self:
        log_anisotropy = None if features is None else np.zeros(len(features))
        return cls(center, gamma, np.zeros(len(center)), 0.0, log_anisotropy, features)

    @property
    def center(self) -> Array:
        return self.start_center + self.shift

    @property
    def gamma(self) -> Array:
        return self.start_gamma * np.exp(
            self.log_scale + (0 if self.log_anisotropy is None else self.log_anisotropy)
        )

    def select_points(self, points: Points) -> Points:
        return points if self.features is None else points.select_coordinates(self.features)

    def compute_activation(self, points: Points) -> Array:
        gamma = self.gamma if self.log_anisotropy is None else self.gamma[None]
        return compute_activations(self.select_points(points), self.center[None], gamma)[0]

    def make_diagonal(self) -> Self:
        return (
            replace(self, log_anisotropy=np.zeros(len(self.shift)))
            if self.log_anisotropy is None
            else self
        )

    def apply_offsets(self, shift: Array, log_gamma_offsets: Array) -> Self:
        log_anisotropy = (
            None if self.log_anisotropy is None else self.log_anisotropy + log_gamma_offsets[1:]
        )
        return replace(
            self,
            shift=self.shift + shift,
            log_scale=self.log_scale + log_gamma_offsets[0],
            log_anisotropy=log_anisotropy,
        )

    def compute_penalty(self, penalties: Penalties, mean_log_scale: float) -> float:
        squares = penalties.centers * (self.shift @ self.shift)
        squares += penalties.widths * self._compute_scale_deviation(mean_log_scale) ** 2
        if self.log_anisotropy is not None:
            squares += penalties.widths * (self.log_anisotropy @ self.log_anisotropy)
        n_features = 0 if self.features is None else len(self.features)
        return squares / 2 + penalties.features * n_features

    def get_penalty_terms(
        self, directions: Array | None, penalties: Penalties, mean_log_scale: float
    ) -> tuple[Array, Array]:
        """Return the penalty strength and the current offset of each search coordinate."""
        shift = self.shift if directions is None else directions @ self.shift
        log_anisotropy = np.empty(0) if self.log_anisotropy is None else self.log_anisotropy
        deviations = (
            shift,
            np.array([self._compute_scale_deviation(mean_log_scale)]),
            log_anisotropy,
        )
        strengths = np.array([penalties.centers, penalties.widths, penalties.widths])
        return strengths.repeat(list(map(len, deviations))), np.concatenate(deviations)

    def _compute_scale_deviation(self, mean_log_scale: float) -> float:
        return self.log_scale - (mean_log_scale if self.features is None else 0)


class HiddenLayer:
    """The neurons, with array copies of their parameters that are updated incrementally.

    In the features that a sparse neuron does not use, its center is `default_center`.
    """

    def __init__(self, neurons: list[Neuron], default_center: Array, penalties: Penalties) -> None:
        self.neurons = list(neurons)
        self._default_center = default_center
        self._penalties = penalties
        self.centers = np.empty((len(neurons), len(default_center)))
        self.gamma: Array = np.zeros(len(neurons))
        self._costs, self._log_scales = np.empty((2, len(neurons)))
        self._is_dense = np.empty(len(neurons), bool)
        for index, neuron in enumerate(neurons):
            self.set_neuron(index, neuron)

    def set_neuron(self, index: int, neuron: Neuron) -> None:
        self.neurons[index] = neuron
        self._is_dense[index] = neuron.features is None
        self._log_scales[index] = neuron.log_scale
        self._costs[index] = neuron.compute_penalty(
            self._penalties, mean_log_scale=neuron.log_scale
        )
        used = slice(None) if neuron.features is None else neuron.features
        self.centers[index] = self._default_center
        self.centers[index, used] = neuron.center
        if self.gamma.ndim == 1 and neuron.log_anisotropy is None:
            self.gamma[index] = neuron.gamma[0]
            return
        if self.gamma.ndim == 1:
            self.gamma = self.gamma[:, None].repeat(len(self._default_center), axis=1)
        self.gamma[index] = 0
        self.gamma[index, used] = neuron.gamma

    @property
    def mean_log_scale(self) -> float:
        return float(self._log_scales @ self._is_dense / (np.count_nonzero(self._is_dense) or 1))

    @property
    def penalty(self) -> float:
        deviations = self._log_scales[self._is_dense] - self.mean_log_scale
        return self._costs.sum() + self._penalties.widths * (deviations @ deviations) / 2


def initialize_centers(
    rows: EncodedDataset, weights: Array, n_centers: int, rng: np.random.Generator
) -> Array:
    """Allocate the centers to the classes by weight, and run k-means in each class."""
    members = [np.flatnonzero(rows.strata == stratum) for stratum in np.unique(rows.strata)]
    totals = np.array([weights[index].sum() for index in members])
    if len(members) > n_centers:
        means = [
            rows.points.take_rows(index).find_cluster_centers(weights[index], 1, rng)
            for index in members
        ]
        return Points(np.concatenate(means), np.zeros(1)).find_cluster_centers(
            totals, n_centers, rng
        )

    sizes = np.array([len(index) for index in members])
    counts = np.ones(len(members), dtype=int)
    for _ in range(min(n_centers, len(rows)) - len(members)):
        counts[np.argmax(np.where(counts < sizes, totals / (counts + 0.5), -1))] += 1
    return np.concatenate(
        [
            rows.points.take_rows(index).find_cluster_centers(weights[index], count, rng)
            for index, count in zip(members, counts, strict=True)
        ]
    )
