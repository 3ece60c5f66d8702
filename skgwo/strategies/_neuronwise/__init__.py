"""Neuron-wise training: block coordinate descent, with the optimizer as the block solver."""

from collections.abc import Iterator
from dataclasses import replace
from statistics import fmean

import numpy as np

from ..._checks import check_array_size, check_integer
from ..._model import Network
from ..._training import TrainingData
from .._base import DataShape, RequestedParams, Strategy, TrainingConfig, TrainingResult
from ._neuron_search import check_search_size
from ._selection import select_hyperparameters
from ._solver import refit_on_all_rows
from ._trainer import Trainer

AUTO_SIZE_COST = 512  # in neurons: choosing the size holds several networks at once


class Neuronwise(Strategy):
    """Let the optimizer search one neuron at a time, with the output layer solved.

    Centers start from k-means within each class. Each update of a neuron is a new search
    over offsets to its center and width, and its result is kept only if the penalized loss
    falls. The least salient neurons may restart their search from a few screened features. No
    gradient step is ever taken on the hidden layer.

    Parameters
    ----------
    n_sweeps : int, default=4
        How often each neuron is updated. The estimator's ``max_iter`` generations are split
        evenly over the updates.
    """

    def __init__(self, n_sweeps: int = 4) -> None:
        self.n_sweeps = n_sweeps

    def check_request(self, request: RequestedParams, shape: DataShape) -> None:
        check_integer("n_sweeps", self.n_sweeps, 1)
        n_centers = min(request.n_centers, shape.n_rows) if request.n_centers else AUTO_SIZE_COST
        check_array_size(
            f"n_centers={request.n_centers or 'auto'!r} on {shape.n_features:,} features",
            n_centers * shape.n_features,
            "Use fewer neurons or features.",
        )
        check_search_size(request.optimizer, shape)

    def select_config(
        self, data: TrainingData, request: RequestedParams, rng: np.random.Generator
    ) -> tuple[TrainingConfig, TrainingData]:
        return select_hyperparameters(data, request, rng)

    def count_steps(self, config: TrainingConfig) -> int:
        return config.n_estimators * config.n_centers * min(self.n_sweeps, config.max_iter)

    def run_training(
        self, config: TrainingConfig, rng: np.random.Generator
    ) -> Iterator[TrainingResult]:
        trainers = [Trainer.start(config, rng) for _ in range(config.n_estimators)]
        networks = [t.build_network() for t in trainers]
        values = [t.compute_objective() for t in trainers]
        losses = [fmean(values)]
        n_evals = [0]
        n_iter = 0
        n_sweeps = min(self.n_sweeps, config.max_iter)
        for sweep in range(n_sweeps):
            n_generations = config.count_moves((config.max_iter + sweep) // n_sweeps)
            n_iter += n_generations
            may_restart = sweep < n_sweeps - 1  # a restarted neuron needs a later sweep to converge
            for member, trainer in enumerate(trainers):
                for n_new_evals in trainer.run_sweep(
                    n_generations, may_restart, is_first=sweep == 0
                ):
                    networks[member] = trainer.build_network()
                    values[member] = trainer.compute_objective()
                    losses.append(fmean(values))
                    n_evals.append(n_evals[-1] + n_new_evals)
                    yield TrainingResult(_average_networks(networks), losses, n_evals, n_iter)

    def finalize_network(
        self, result: TrainingResult, config: TrainingConfig, data: TrainingData
    ) -> Network:
        if not data.is_sampled:
            return result.network
        return refit_on_all_rows(result.network, config, data)


def _average_networks(networks: list[Network]) -> Network:
    """Return one network, with all of their neurons, whose outputs are the mean of theirs."""
    first = networks[0]
    gammas = [network.gamma for network in networks]
    if len(networks) == 1:
        return first
    if any(gamma.ndim == 2 for gamma in gammas):
        gammas = [network.gamma_by_coordinate for network in networks]
    linears = [network.linear for network in networks if network.linear is not None]
    return replace(
        first,
        centers=np.concatenate([network.centers for network in networks]),
        gamma=np.concatenate(gammas),
        weights=np.concatenate([network.weights for network in networks]) / len(networks),
        intercept=np.mean([network.intercept for network in networks], axis=0),
        linear=np.mean(linears, axis=0) if linears else None,
    )
