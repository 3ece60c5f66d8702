"""Damped Newton steps on the output layer."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._checks import Array
from ..._model import Loss, Network
from ..._training import EncodedDataset, TrainingData
from .._base import TrainingConfig
from ._design_matrix import DesignMatrix, LinearTerm
from ._penalties import make_penalties
from ._space import NormalizedFeatureSpace

STEP_LENGTHS = 0.3 ** np.arange(6)
MAX_CG_STEPS = 8
MAX_PASSES = 5
TOLERANCE = 1e-3  # the relative decrease of the loss at which Newton's method stops


class OutputFit(NamedTuple):
    coef: Array
    outputs: Array
    predictions: Array
    data_loss: float
    penalty: float

    @property
    def value(self) -> float:
        return self.data_loss + self.penalty


def refine_output_layer(
    loss: Loss,
    rows: EncodedDataset,
    inputs: DesignMatrix,
    coef: Array,
    max_steps: int,
    offset: Array | float = 0.0,
) -> OutputFit:
    """Lower the ridge-penalized loss of ``offset + coef @ inputs``, starting from `coef`."""

    def evaluate_coefficients(coef: Array) -> OutputFit:
        outputs = inputs.multiply_coefficients(coef) + offset
        data_loss, predictions = loss.compute_total_loss(outputs, rows.targets, rows.weights)
        return OutputFit(coef, outputs, predictions, data_loss, inputs.compute_penalty(coef))

    fit = evaluate_coefficients(coef)
    for _ in range(max_steps):
        gradient = inputs.multiply_transposed(
            loss.compute_gradient(fit.predictions, rows.targets) * rows.weights
        )
        gradient += inputs.ridge * fit.coef
        step = _solve_newton_step(loss, inputs, fit.predictions, rows, gradient)
        previous = fit.value
        for length in STEP_LENGTHS:
            if (trial := evaluate_coefficients(fit.coef + length * step)).value <= previous:
                fit = trial
                break
        if previous - fit.value <= TOLERANCE * previous:
            break
    return fit


def refit_on_all_rows(network: Network, config: TrainingConfig, data: TrainingData) -> Network:
    """Refit on all rows the output layer of a network that was trained on a subsample.

    The gradient is exact and the Hessian comes from the subsample, so a step costs one pass.
    """

    space = NormalizedFeatureSpace(config)
    loss = config.loss
    sample = config.rows
    ridge = config.linear_ridge
    l2 = make_penalties(config.alpha, len(network.centers), len(sample)).weights

    def build_design_matrix(rows: EncodedDataset) -> DesignMatrix:
        term = (
            None
            if ridge is None
            else LinearTerm(space.transform_points(rows.points), len(rows.targets))
        )
        return DesignMatrix.from_activations(
            network.compute_hidden(rows.points), term, l2, space.compute_linear_ridges(ridge)
        )

    sampled = build_design_matrix(sample)
    term = None if ridge is None else space.linear_term
    best = np.column_stack((network.weights.T, network.intercept))
    best_value = np.inf
    if term is not None and network.linear is not None:
        slopes = network.linear[space.is_active] * space.length_scale
        best[:, -1] += term.origin @ slopes
        best = np.hstack((best, slopes.T))
    step = np.zeros_like(best)
    for _ in range(MAX_PASSES):
        trial = best + step
        gradient = sampled.ridge * trial
        value = sampled.compute_penalty(trial)
        total_weight = 0.0
        for rows in data.iter_batches(max(network.weights.shape)):
            inputs = build_design_matrix(rows)
            batch_loss, predictions = loss.compute_total_loss(
                inputs.multiply_coefficients(trial), rows.targets, rows.weights
            )
            gradient += inputs.multiply_transposed(
                loss.compute_gradient(predictions, rows.targets) * rows.weights
            )
            value += batch_loss
            total_weight += rows.weights.sum()
        if not value < best_value:
            step *= STEP_LENGTHS[1]
            continue
        gain = best_value - value
        best_value = value
        best = trial
        if gain <= TOLERANCE * value:
            break
        # The subsample's Hessian and ridge stand in for those of all rows.
        sample_fraction = sample.weights.sum() / total_weight
        predictions = loss.apply_inverse_link(sampled.multiply_coefficients(best))
        step = _solve_newton_step(loss, sampled, predictions, sample, sample_fraction * gradient)
    weights, intercept, solved = sampled.split_coefficients(best, term)
    return replace(
        network, weights=weights, intercept=intercept, linear=space.restore_slopes(solved)
    )


def _solve_newton_step(
    loss: Loss, inputs: DesignMatrix, predictions: Array, rows: EncodedDataset, gradient: Array
) -> Array:
    """Solve for the Newton step by conjugate gradients, preconditioned output by output.

    The full Hessian would cost the square of the number of classes. For regression and for
    two classes the preconditioner is exact in the dense inputs. For the wide block it is
    diagonal.
    """
    curvatures = loss.approximate_hessian_diagonal(predictions, rows.targets) * rows.weights
    dense = inputs.dense
    ridge = inputs.ridge
    n_dense = len(inputs.dense)
    # NumPy multiplies a matrix by its own transpose in half the time.
    blocks = np.array([part @ part.T for part in (dense * root for root in np.sqrt(curvatures))])
    diagonals = blocks.reshape(len(blocks), -1)[:, :: n_dense + 1]
    diagonals += ridge[:n_dense] + 1e-12 * diagonals
    inverses = np.linalg.inv(blocks)
    if inputs.wide is not None:
        wide_diagonals = (inputs.wide.squares @ curvatures.T).T + ridge[n_dense:]

    def apply_preconditioner(residual: Array) -> Array:
        result = (inverses @ residual[:, :n_dense, None])[:, :, 0]
        if inputs.wide is not None:
            result = np.hstack((result, residual[:, n_dense:] / wide_diagonals))
        return loss.center_coefficients(result)

    residual = -loss.center_coefficients(gradient)
    direction = apply_preconditioner(residual)
    if len(blocks) == 1 and inputs.wide is None:
        return direction
    step = np.zeros_like(direction)
    size = first_size = np.vdot(residual, direction)
    for _ in range(MAX_CG_STEPS):
        change = loss.multiply_hessian(
            predictions, rows.targets, inputs.multiply_coefficients(direction)
        )
        product = inputs.multiply_transposed(change * rows.weights) + ridge * direction
        curvature = np.vdot(direction, product)
        if not curvature > 0:
            break
        step += size / curvature * direction
        residual -= size / curvature * product
        preconditioned = apply_preconditioner(residual)
        previous = size
        size = np.vdot(residual, preconditioned)
        if size <= 0.01 * first_size:
            break
        direction = preconditioned + size / previous * direction
    return step
