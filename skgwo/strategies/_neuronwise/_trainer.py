"""Block coordinate descent over the neurons.

The neurons that may restart are chosen by Optimal Brain Surgeon saliency (Hassibi and Stork, 1993).
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np

from ..._checks import Array
from ..._model import Network, compute_activations
from ..._training import EncodedDataset
from .._base import TrainingConfig
from ._design_matrix import DesignMatrix
from ._neuron_search import (
    MIN_CURVATURE,
    NeuronObjective,
    PartialledLeastSquares,
    build_quadratic_model,
    compute_neuron_offsets,
    search_neuron,
)
from ._neurons import HiddenLayer, Neuron, initialize_centers
from ._penalties import BASE_SIZE, make_penalties, uses_diagonal_widths
from ._solver import refine_output_layer
from ._space import NormalizedFeatureSpace

FIRST_GAMMA = 0.25  # over the root of the total variance
LATER_GAMMA = 0.5  # over the mean squared distance from a row to its nearest center
# Only this many other inputs are refitted in an update, which bounds its cost.
MAX_NEIGHBORS = 15
MAX_LINEAR_NEIGHBORS = 32


class Trainer:
    """Holds the neurons, their activations on the training rows and the solved output layer."""

    def __init__(
        self,
        config: TrainingConfig,
        space: NormalizedFeatureSpace,
        neurons: list[Neuron],
        coef: Array,
        rng: np.random.Generator,
    ) -> None:
        self.config = config
        self.space = space
        self.rows = space.rows
        self.rng = rng
        alpha = {"auto": config.alpha, "isotropic": np.inf, "diagonal": 0}[config.widths]
        if uses_diagonal_widths(alpha, self.rows.points.n_dims):
            neurons = [neuron.make_diagonal() for neuron in neurons]
        self.penalties = make_penalties(config.alpha, len(neurons), len(self.rows))
        self.layer = HiddenLayer(neurons, space.default_center, self.penalties)
        self.term = None if config.linear_ridge is None else space.linear_term
        hidden = compute_activations(self.rows.points, self.layer.centers, self.layer.gamma)
        self.inputs = DesignMatrix.from_activations(
            hidden,
            self.term,
            self.penalties.weights,
            space.compute_linear_ridges(config.linear_ridge),
        )
        # A linear term that is new starts at zero.
        coef = np.hstack((coef, np.zeros((len(coef), len(self.inputs.ridge) - coef.shape[1]))))
        self.fit = refine_output_layer(config.loss, self.rows, self.inputs, coef, max_steps=20)

    @classmethod
    def start(
        cls, config: TrainingConfig, rng: np.random.Generator, subset: EncodedDataset | None = None
    ) -> Trainer:
        """Initialize the neurons, with widths that give their exponents a constant variance."""
        space = NormalizedFeatureSpace(config, subset)
        loss = config.loss
        centers = initialize_centers(space.rows, space.rows.weights, config.n_centers, rng)
        bias = loss.center_coefficients(loss.fit_prior(space.rows.targets, space.rows.weights))
        coef = np.column_stack((np.zeros((len(bias), len(centers))), bias))
        # More neurons lie closer together, and the more so the fewer the dimensions.
        density_factor = max(len(centers) / BASE_SIZE, 1) ** (2 / space.total_variance)
        gamma = np.array([density_factor * FIRST_GAMMA / np.sqrt(space.total_variance)])
        return cls(
            config, space, [Neuron.from_center(center, gamma) for center in centers], coef, rng
        )

    def warm_start_with(self, **changes: Any) -> Self:
        """Return a copy with `changes` applied. New neurons start where errors are high."""
        config = replace(self.config, **changes)
        neurons = self.layer.neurons
        coef = self.fit.coef
        if config.n_centers > len(neurons):
            errors = config.loss.compute_validation_loss(self.fit.outputs, self.rows.targets)
            weights = self.rows.weights * (errors + 0.1 * errors.mean() + MIN_CURVATURE)
            centers = initialize_centers(
                self.rows, weights, config.n_centers - len(neurons), self.rng
            )
            gamma = self._compute_new_gamma(np.vstack((self.layer.centers, centers)))
            log_scale = self.layer.mean_log_scale
            neurons = neurons + [
                replace(Neuron.from_center(center, gamma), log_scale=log_scale)
                for center in centers
            ]
            coef = np.insert(coef, [self.inputs.bias] * len(centers), 0, axis=1)
        return type(self)(config, self.space, neurons, coef, self.rng)

    def compute_objective(self) -> float:
        """Return the penalized loss."""
        return float(self.fit.value + self.layer.penalty)

    def build_network(self) -> Network:
        output_layer = self.inputs.split_coefficients(self.fit.coef, self.term)
        return self.space.build_network(self.layer.centers, self.layer.gamma, *output_layer)

    def run_sweep(
        self, n_generations: int, may_restart: bool, is_first: bool = False
    ) -> Iterator[int]:
        """Update each neuron, yielding the number of evaluations used."""
        may_restart &= self.config.widths != "isotropic"
        restartable = (
            self._find_least_salient() if may_restart and not self.rows.points.is_sparse else []
        )
        for index, block in enumerate(self._select_blocks()):
            # In the first sweep no neuron has been trained yet, so all may restart.
            n_evals = self._update_neuron(
                block, n_generations, index in restartable or (is_first and bool(restartable))
            )
            if index == self.inputs.n_neurons - 1:
                self.fit = refine_output_layer(
                    self.config.loss, self.rows, self.inputs, self.fit.coef, 3
                )
            yield n_evals

    def _compute_new_gamma(self, centers: Array) -> Array:
        distances = self.rows.points.compute_squared_distances(centers, np.ones(len(centers)))
        nearest = distances.min(axis=0)
        # The lower bound applies when there is a center on every row.
        return np.array([LATER_GAMMA / max(np.average(nearest, weights=self.rows.weights), 1e-3)])

    def _update_neuron(self, block: Array, n_generations: int, may_restart: bool) -> int:
        """Let the optimizer search for a better neuron than the block's first one."""
        neuron = self.layer.neurons[block[0]]
        log_scale = self.layer.mean_log_scale
        inputs = self.inputs.take_block(block)
        coef = self.fit.coef[:, block]
        quadratic_model, direction, gradient_weights = build_quadratic_model(
            self.config.loss, self.rows, self.fit.predictions, inputs, coef
        )
        if may_restart:
            penalty = neuron.compute_penalty(self.penalties, log_scale)
            min_gain = quadratic_model.compute_gain(inputs.dense[0]) - 2 * penalty
            cost = self.penalties.features
            neuron = (
                self.space.gaussian_basis.propose_neuron(quadratic_model, cost, min_gain, self.rng)
                or neuron
            )

        points = neuron.select_points(self.rows.points)
        optimizer = self.config.optimizer
        directions, neuron_offsets = compute_neuron_offsets(
            points, neuron.center, neuron.gamma, gradient_weights, self.rng
        )
        strengths, current_offsets = neuron.get_penalty_terms(directions, self.penalties, log_scale)
        objective = NeuronObjective(
            neuron_offsets, quadratic_model, strengths, current_offsets, optimizer.population_size
        )
        run = search_neuron(optimizer, objective, n_generations, self.rng)

        shift, log_gamma_offsets = np.split(
            run.best_position.astype(float), [len(neuron_offsets.displacements)]
        )
        if run.best_position.any():
            moved = neuron.apply_offsets(
                shift if directions is None else shift @ directions, log_gamma_offsets
            )
            self._accept_if_improved(moved, block, inputs, quadratic_model, direction)
        return run.n_evals

    def _accept_if_improved(
        self,
        neuron: Neuron,
        block: Array,
        inputs: DesignMatrix,
        quadratic_model: PartialledLeastSquares,
        direction: Array,
    ) -> None:
        """Replace the block's first neuron, if that lowers the exact objective."""
        index = block[0]
        coef = self.fit.coef[:, block]
        log_scale = self.layer.mean_log_scale
        old = self.layer.neurons[index]
        before = (
            self.fit.data_loss
            + inputs.compute_penalty(coef)
            + old.compute_penalty(self.penalties, log_scale)
        )
        frozen_outputs = self.fit.outputs - inputs.multiply_coefficients(coef)
        inputs.dense[0] = neuron.compute_activation(self.rows.points)
        # Start from the output weights of the quadratic model, which are inexact after a restart.
        coef[:, 0] = 0
        coef += np.outer(direction, quadratic_model.compute_weight_changes(inputs.dense[0]))
        n_steps = 1 if neuron.features is old.features else 3
        fit = refine_output_layer(
            self.config.loss, self.rows, inputs, coef, n_steps, frozen_outputs
        )

        if fit.value + neuron.compute_penalty(self.penalties, log_scale) < before:
            self.layer.set_neuron(index, neuron)
            self.inputs.dense[index] = inputs.dense[0]
            coef = self.fit.coef.copy()
            coef[:, block] = fit.coef
            self.fit = fit._replace(coef=coef, penalty=self.inputs.compute_penalty(coef))

    def _find_least_salient(self) -> list[int]:
        """Return the third of the neurons, and at least three, with the lowest saliency."""
        dense = self.inputs.dense[: self.inputs.bias + 1]
        gram = (dense * self.rows.weights) @ dense.T
        gram += np.diag(1e-9 * gram.diagonal() + self.inputs.ridge[: len(dense)])
        saliencies = (
            np.square(self.fit.coef[:, : len(dense)]).sum(axis=0) / np.linalg.inv(gram).diagonal()
        )
        return (
            saliencies[self.inputs.neurons].argsort()[: max(3, self.inputs.n_neurons // 3)].tolist()
        )

    def _select_blocks(self) -> list[Array]:
        """Return each neuron, those that overlap most with it, the bias and a small linear term."""
        hidden = self.inputs.dense[self.inputs.neurons]
        overlaps = hidden @ hidden.T
        overlaps /= np.sqrt(overlaps.diagonal()) + MIN_CURVATURE
        np.fill_diagonal(overlaps, np.inf)
        linear = range(len(self.inputs.dense))[self.inputs.linear]
        shared = [self.inputs.bias, *(linear if len(linear) <= MAX_LINEAR_NEIGHBORS else ())]
        return [np.append(row[: 1 + MAX_NEIGHBORS], shared) for row in (-overlaps).argsort()]
