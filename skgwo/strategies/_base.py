"""What the estimators ask of a strategy."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator

from .._checks import Array
from .._features import FeatureMap
from .._model import Loss, Network
from .._training import EncodedDataset, TrainingData
from ..optimizers import Optimizer

REFERENCE_POPULATION = 12


class RequestedParams(NamedTuple):
    """The estimator's parameters. None stands for "auto"."""

    optimizer: Optimizer
    max_iter: int | None
    n_centers: int | None
    alpha: float | None
    linear_term: bool | None


class DataShape(NamedTuple):
    """The size of a fit, as far as it is known before the data are read."""

    n_rows: int  # after subsampling
    n_features: int
    n_outputs: int


@dataclass(frozen=True)
class TrainingConfig:
    """The resolved hyperparameters and data, which all runs of one fit share."""

    rows: EncodedDataset
    features: FeatureMap
    feature_weights: Array
    loss: Loss
    optimizer: Optimizer
    max_iter: int
    n_centers: int
    alpha: float
    linear_ridge: float | None = None  # None for no linear term
    widths: Literal["auto", "isotropic", "diagonal"] = "auto"  # "isotropic" excludes restarts too
    n_estimators: int = 1  # networks of `n_centers` neurons, trained independently and averaged
    has_fixed_evaluations: bool = False  # whether `max_iter` is for `REFERENCE_POPULATION`

    @classmethod
    def from_data(cls, data: TrainingData, request: RequestedParams, *params: Any) -> Self:
        """`params` are `max_iter`, `n_centers` and `alpha`."""
        arrays = data.rows, data.features, data.encoding.feature_weights
        config = cls(*arrays, data.loss, request.optimizer, *params)
        return replace(config, has_fixed_evaluations=request.max_iter is None)

    def count_moves(self, n_generations: int) -> int:
        """Return the optimizer's moves in one search that is allotted `n_generations`."""
        if not self.has_fixed_evaluations:
            return n_generations
        n_evals = REFERENCE_POPULATION * (n_generations + 1)
        return max(round(n_evals / self.optimizer.population_size) - 1, 1)


class TrainingResult(NamedTuple):
    """The state of a run after one step."""

    network: Network
    losses: list[float]
    n_evals: list[int]
    n_iter: int


class Strategy(BaseEstimator, ABC):
    """Common type of :class:`Neuronwise` and :class:`Joint`. Its methods are internal."""

    @property
    def has_custom_loss(self) -> bool:
        """Whether there is a custom loss, which needs targets that are not winsorized."""
        return False

    @abstractmethod
    def check_request(self, request: RequestedParams, shape: DataShape) -> None:
        """Reject invalid parameters, and a request that is too large."""

    @abstractmethod
    def select_config(
        self, data: TrainingData, request: RequestedParams, rng: np.random.Generator
    ) -> tuple[TrainingConfig, TrainingData]:
        """Resolve the "auto" parameters, and choose the encoding of the data."""

    @abstractmethod
    def count_steps(self, config: TrainingConfig) -> int:
        """Return the number of results that `run_training` will yield."""

    @abstractmethod
    def run_training(
        self, config: TrainingConfig, rng: np.random.Generator
    ) -> Iterator[TrainingResult]:
        """Make one run, yielding its result after each step."""

    @abstractmethod
    def finalize_network(
        self, result: TrainingResult, config: TrainingConfig, data: TrainingData
    ) -> Network:
        """Return the result's network with its final output layer."""
