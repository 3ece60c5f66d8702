"""The optimizer's objective and search space for one neuron.

A candidate is a vector of offsets to the neuron's center, to its log gamma and, with diagonal
widths, to each feature's log gamma. Its value is twice the penalized loss, up to a constant, under
the IRLS quadratic model with the output weights eliminated by variable projection (Golub and
Pereyra, 1973).
"""

from typing import NamedTuple

import numpy as np

from ..._checks import Array, check_array_size
from ..._features import Points
from ..._model import Loss
from ..._training import EncodedDataset
from ...optimizers import Optimizer, Run
from .._base import DataShape
from ._design_matrix import DesignMatrix
from ._penalties import uses_diagonal_widths

SEARCH_DTYPE = np.float32
MIN_CURVATURE = 1e-9  # a neuron's output weights can be zero
DAMPING = 0.003  # added to each row's curvature, which vanishes for confident predictions

MAX_OFFSET = 2.0
SMALLEST_STEP = 0.02
LARGEST_STEP = 0.5
MAX_SEARCHED_FEATURES = 64
N_DIRECTIONS = 16


class NeuronOffsets(NamedTuple):
    """The rows relative to the neuron that is being updated."""

    displacements: Array  # (n_directions, n_rows), from the center along each search direction
    squares: Array  # (1, n_rows) squared distances, or one row per feature
    gamma: Array  # one per row of `squares`


class PartialledLeastSquares:
    """Weighted least squares for one neuron, with the other inputs partialled out.

    `other_coef` holds the output weights of `other_inputs` along the neuron's output direction.
    `ridges` holds the neuron's penalty, then theirs.
    """

    def __init__(
        self,
        working_response: Array,
        weights: Array,
        other_inputs: Array,
        other_coef: Array,
        ridges: Array,
    ) -> None:
        self.root_weights = np.sqrt(weights)
        self.ridge = ridges[0] + MIN_CURVATURE
        other_inputs = other_inputs * self.root_weights
        gram = other_inputs @ other_inputs.T
        diagonal = gram.ravel()[:: len(gram) + 1]
        diagonal += ridges[1:] + MIN_CURVATURE + 1e-12 * diagonal
        self._whitener = np.linalg.inv(np.linalg.cholesky(gram))
        self.basis = self._whitener @ other_inputs
        working_response = working_response * self.root_weights
        self._basis_coefficients = self.basis @ working_response - self._whitener @ (
            ridges[1:] * other_coef
        )
        self.residual = working_response - self._basis_coefficients @ self.basis

    def compute_gain(self, activation: Array) -> float:
        """Return twice the loss that a neuron removes beyond what the other inputs can."""
        return self.compute_weight_changes(activation)[0] * (
            (activation * self.root_weights) @ self.residual
        )

    def compute_weight_changes(self, activation: Array) -> Array:
        """Return the neuron's best weight, then the others' changes, along one direction."""
        weighted = activation * self.root_weights
        projection = self.basis @ weighted
        weight = (
            weighted
            @ self.residual
            / (max(weighted @ weighted - projection @ projection, 0) + self.ridge)
        )
        return np.concatenate(
            ([weight], (self._basis_coefficients - weight * projection) @ self._whitener)
        )


def build_quadratic_model(
    loss: Loss, rows: EncodedDataset, predictions: Array, inputs: DesignMatrix, coef: Array
) -> tuple[PartialledLeastSquares, Array, Array]:
    """Return the quadratic model of the loss in the first input, along one output direction.

    Also return that direction, and each row's weight in the gradient of the neuron.
    """
    direction = coef[:, 0]
    activation_factor = 1.0
    residuals = -loss.compute_gradient(predictions, rows.targets)
    if direction @ direction < 1e-6:  # without output weights, use the largest residual
        direction = residuals[:, (np.square(residuals).sum(axis=0) * rows.weights).argmax()]
        activation_factor = 0.0
    size = direction @ direction
    hessian_vector_product = loss.multiply_hessian(predictions, rows.targets, direction[:, None])
    curvature = np.maximum(direction @ hessian_vector_product, 0)
    curvature += DAMPING * size + MIN_CURVATURE
    slope = direction @ residuals
    quadratic_model = PartialledLeastSquares(
        working_response=activation_factor * inputs.dense[0] + slope / curvature,
        weights=curvature * rows.weights,
        other_inputs=inputs.dense[1:],
        other_coef=direction @ coef[:, 1:] / (size + MIN_CURVATURE),
        ridges=size * inputs.ridge,
    )
    return quadratic_model, direction, slope * rows.weights * inputs.dense[0]


class NeuronObjective:
    """Evaluate a generation with two matrix products and one `exp`.

    Let a be a candidate's activations, r the quadratic model's residual and B its basis, all times
    the root of the row weights. The value of the candidate is

        sum(strengths * (offsets + current_offsets)**2) - (a . r)**2 / (a . a - |B a|**2 + ridge)

    The second term is the squared error that it removes beyond what the other inputs can.
    """

    def __init__(
        self,
        neuron_offsets: NeuronOffsets,
        quadratic_model: PartialledLeastSquares,
        strengths: Array,
        current_offsets: Array,
        population_size: int,
    ) -> None:
        displacements, squares, gamma = neuron_offsets
        m, n_rows = displacements.shape
        self.n_dims = len(current_offsets)
        self._is_isotropic = self.n_dims == m + 1
        # Dividing out the largest weight keeps everything within the range of float32.
        largest = quadratic_model.root_weights.max()
        log_weights = np.log(quadratic_model.root_weights / largest)[None]

        # The exponent -gamma (displacement - shift)**2 is linear in these terms, once expanded.
        gamma = gamma[:, None]
        terms = (2 * gamma * displacements, -gamma * squares, np.ones((1, n_rows)), log_weights)
        self._terms = np.concatenate(terms, dtype=SEARCH_DTYPE)
        self._coefficients = np.ones((len(self._terms), population_size), SEARCH_DTYPE)
        self._linear_terms = self._coefficients[:m]
        self._new_gamma = self._coefficients[m:-2]
        self._constant_terms = self._coefficients[-2]
        self._constant_weights = np.full(m, -gamma[:, 0], SEARCH_DTYPE)

        basis_vectors = np.concatenate(
            (quadratic_model.residual[None], quadratic_model.basis), dtype=SEARCH_DTYPE
        )
        self._basis_vectors = np.ascontiguousarray(basis_vectors.T)
        # The margin covers rounding where the other neurons explain nearly all of a candidate.
        self._signs = np.full(len(basis_vectors), -(1 - 1e-5), SEARCH_DTYPE)
        self._signs[0] = 0
        self._ridge = np.full(population_size, quadratic_model.ridge / largest**2, SEARCH_DTYPE)
        self._strengths = strengths.astype(SEARCH_DTYPE)
        self._current_offsets = np.full(
            (len(current_offsets), population_size), current_offsets[:, None], SEARCH_DTYPE
        )

    def __call__(self, offsets: Array) -> Array:
        # With candidates as columns, each kind of offset is one contiguous block.
        offsets = offsets.T.copy()
        m = len(self._linear_terms)
        gamma = self._new_gamma
        linear_terms = self._linear_terms
        shift = offsets[:m]
        log_gamma_offsets = offsets[m : m + 1]
        np.exp(
            log_gamma_offsets if self._is_isotropic else log_gamma_offsets + offsets[m + 1 :],
            out=gamma,
        )
        np.multiply(gamma, shift, out=linear_terms)
        self._constant_weights.dot(linear_terms * shift, out=self._constant_terms)

        activation = self._coefficients.T.dot(self._terms)
        np.exp(activation, out=activation)
        inner_products = activation.dot(self._basis_vectors)
        inner_products *= inner_products
        residual_squared_norm = np.vecdot(activation, activation)
        residual_squared_norm += inner_products.dot(self._signs)
        residual_squared_norm += self._ridge
        offsets += self._current_offsets
        offsets *= offsets
        return self._strengths.dot(offsets) - inner_products[:, 0] / residual_squared_norm


def check_search_size(optimizer: Optimizer, shape: DataShape) -> None:
    """Reject early what the largest search of this fit would reject."""
    check_array_size(
        f"A population of {optimizer.population_size:,} on {shape.n_rows:,} rows",
        optimizer.population_size * shape.n_rows,
        "Use a smaller population_size.",
    )
    n_features = shape.n_features
    n_shifts = n_features if n_features <= MAX_SEARCHED_FEATURES else N_DIRECTIONS
    optimizer._check_size(n_shifts + 1 + n_features * uses_diagonal_widths(0, n_features))


def compute_neuron_offsets(
    points: Points, center: Array, gamma: Array, gradient_weights: Array, rng: np.random.Generator
) -> tuple[Array | None, NeuronOffsets]:
    """Return the search directions (None for the feature axes) and the offsets along them."""
    gamma = gamma.ravel()
    is_wide = points.n_dims > MAX_SEARCHED_FEATURES
    directions = (
        _compute_search_directions(points, center, gradient_weights, rng) if is_wide else None
    )
    displacements = points.compute_offsets(center, directions)
    if len(gamma) == 1:
        squares = points.compute_squared_distances(center[None], np.ones(1))
    else:
        squares = np.square(displacements)
    return directions, NeuronOffsets(displacements, squares, gamma)


def search_neuron(
    optimizer: Optimizer, objective: NeuronObjective, n_generations: int, rng: np.random.Generator
) -> Run:
    """Search offsets to a neuron. The zero offset is among the first candidates."""
    run = optimizer.start(
        np.full((objective.n_dims, 2), (-MAX_OFFSET, MAX_OFFSET)),
        n_generations,
        x0=np.zeros(objective.n_dims),
        sampler=_sample_normal_offsets,
        dtype=SEARCH_DTYPE,
        random_state=rng,
    )
    with np.errstate(all="ignore"):  # a candidate that overflows is a failed evaluation
        while not run.done:
            run.tell(objective(run.ask()))
    return run


def _sample_normal_offsets(rng: np.random.Generator, shape: tuple[int, int]) -> Array:
    """Mix step sizes: no single one suits every penalty and dimension."""
    fractions = np.arange(1, shape[0] + 1)[:, None] / shape[0]
    steps = SMALLEST_STEP * (LARGEST_STEP / SMALLEST_STEP) ** fractions
    return steps * rng.standard_normal(shape, dtype=SEARCH_DTYPE)


def _compute_search_directions(
    points: Points, center: Array, gradient_weights: Array, rng: np.random.Generator
) -> Array:
    """Return an orthonormal basis of the center's gradients over random subsets of rows.

    A small population cannot search thousands of coordinates, and only directions in the span of
    the rows affect the loss.
    """
    n_rows = len(gradient_weights)
    grouping = np.zeros((N_DIRECTIONS, n_rows))
    grouping[rng.permutation(n_rows) % N_DIRECTIONS, np.arange(n_rows)] = gradient_weights
    spans = points.sum_offsets(center, grouping)
    variances, axes = np.linalg.eigh(spans @ spans.T)
    is_nonzero = variances > 1e-10 * variances[-1] + 1e-300
    return (axes[:, is_nonzero] / np.sqrt(variances[is_nonzero])).T @ spans
