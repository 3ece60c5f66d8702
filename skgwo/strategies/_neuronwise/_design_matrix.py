"""The inputs of the output layer, in named blocks."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ..._checks import Array
from ..._features import Matrix, Points

BIAS_RIDGE = 1e-8  # without it, the Hessian of a softmax is singular
MAX_DENSE_INPUTS = 128
MAX_DENSE_WEIGHTS = 400  # of a linear term


class LinearTerm:
    """The coordinates of points as inputs: `dense`, or `wide` if too many for a dense Hessian."""

    def __init__(self, points: Points, n_outputs: int) -> None:
        self.origin = points.origin
        self.dense = points.values.T
        self.wide = None
        if points.is_sparse or points.n_dims > min(MAX_DENSE_INPUTS, MAX_DENSE_WEIGHTS / n_outputs):
            self.dense = np.empty((0, len(points)))
            self.wide = WideFeatureBlock(points.values.T)


class WideFeatureBlock:
    """Inputs that are excluded from the dense Hessian, so that their cost is linear."""

    def __init__(self, by_input: Matrix) -> None:
        # Transposing a small sparse matrix takes longer than multiplying by it.
        self.by_input = by_input
        self.by_row = by_input.T

    @cached_property
    def squares(self) -> Matrix:
        return self.by_input * self.by_input


@dataclass(frozen=True)
class DesignMatrix:
    """The inputs of the output layer: the `neurons`, the `bias`, and the `linear` term.

    Coefficients have shape (n_outputs, n_inputs): first the rows of `dense`, then any of `wide`.
    """

    dense: Array
    wide: WideFeatureBlock | None
    ridge: Array
    n_neurons: int

    @classmethod
    def from_activations(
        cls, activations: Array, term: LinearTerm | None, l2: float, linear_l2: Array | None
    ) -> Self:
        dense = [activations, np.ones((1, activations.shape[1]))]
        ridge = [np.full(len(activations), l2), np.array([BIAS_RIDGE])]
        if term is not None and linear_l2 is not None:
            dense.append(term.dense)
            ridge.append(linear_l2)
        wide = None if term is None else term.wide
        return cls(np.concatenate(dense), wide, np.concatenate(ridge), len(activations))

    @property
    def neurons(self) -> slice:
        return slice(self.n_neurons)

    @property
    def bias(self) -> int:
        return self.n_neurons

    @property
    def linear(self) -> slice:
        return slice(self.n_neurons + 1, None)

    def split_coefficients(
        self, coef: Array, term: LinearTerm | None
    ) -> tuple[Array, Array, Array | None]:
        """Return output weights, intercept and slopes."""
        weights = coef[:, self.neurons].T.copy()
        intercept = coef[:, self.bias].copy()
        if term is None:
            return weights, intercept, None
        slopes = coef[:, self.linear].T.copy()
        return weights, intercept - term.origin @ slopes, slopes

    def take_block(self, block: Array) -> DesignMatrix:
        """Return a copy of some dense inputs."""
        return DesignMatrix(self.dense[block], None, self.ridge[block], 0)

    def compute_penalty(self, coef: Array) -> float:
        return np.vdot(coef * self.ridge, coef) / 2

    def multiply_coefficients(self, coef: Array) -> Array:
        """Return ``coef @ inputs``."""
        if self.wide is None:
            return coef @ self.dense
        dense = coef[:, : len(self.dense)]
        wide = coef[:, len(self.dense) :]
        return dense @ self.dense + (self.wide.by_row @ wide.T).T

    def multiply_transposed(self, by_row: Array) -> Array:
        """Return ``by_row @ inputs.T``."""
        if self.wide is None:
            return by_row @ self.dense.T
        return np.hstack((by_row @ self.dense.T, (self.wide.by_input @ by_row.T).T))
