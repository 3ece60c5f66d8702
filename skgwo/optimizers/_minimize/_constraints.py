"""SciPy's constraint objects as one vector-valued constraint."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, NonlinearConstraint

from ..._checks import Array

type Constraint = LinearConstraint | NonlinearConstraint | Bounds

LIMIT_TOLERANCE = 1e-10  # of an equality, relative to its limit
TERM_TOLERANCE = 4 * np.finfo(float).eps  # the same, relative to the sum of its absolute terms
RELATIVE_STEP = 1e-7  # of a finite difference


def read_constraints(constraints: Constraint | Sequence[Constraint]) -> list[Constraint]:
    constraint_list = list(constraints) if isinstance(constraints, list | tuple) else [constraints]
    for constraint in constraint_list:
        if not isinstance(constraint, Constraint.__value__):
            raise ValueError(
                "constraints must be SciPy's LinearConstraint, NonlinearConstraint or Bounds "
                f"objects; got {constraint!r}."
            )
    return constraint_list


class ConstraintSet:
    """Each of the `values` must lie from `low` to `high`. Only an equality has a tolerance."""

    def __init__(
        self, constraints: list[Constraint], lower: Array, upper: Array, is_integer: Array
    ):
        self._constraints = constraints
        self.is_integer = is_integer
        self.lower = np.where(is_integer, np.ceil(lower), lower)
        self.upper = np.where(is_integer, np.floor(upper), upper)
        point = np.where(is_integer, self.lower, lower / 2 + upper / 2)
        limits = [_read_limits(constraint, point) for constraint in constraints]
        self.low, self.high = np.concatenate(limits, axis=1)
        self.is_equality = self.high - self.low <= LIMIT_TOLERANCE * np.nan_to_num(
            abs(self.low), posinf=0
        )

    def compute_values(self, points: Array) -> Array:
        return np.hstack(
            [_evaluate_constraint(constraint, points) for constraint in self._constraints]
        )

    def compute_excess(self, values: Array) -> Array:
        """Return the amount by which each value violates its limits."""
        with np.errstate(invalid="ignore"):  # an infinite value may meet an infinite limit
            excess = np.fmax(np.fmax(self.low - values, values - self.high), 0)
        return np.where(np.isnan(values), np.inf, excess)

    def compute_tolerances(self, points: Array, values: Array, jacobians: Array) -> Array:
        """Return the error that each value's nearest limit and the rounding of its terms allow."""
        terms = np.vecdot(abs(jacobians), abs(points)[:, None])
        return LIMIT_TOLERANCE * abs(values.clip(self.low, self.high)) + TERM_TOLERANCE * terms

    def compute_violations(
        self, points: Array, values: Array, estimates: Array | None = None
    ) -> Array:
        """Return each point's total excess, which is 0 if it is feasible.

        `estimates` of the Jacobians tell which points are near enough to an equality that its
        rounding matters. They only select: the tolerance comes from the true Jacobian.
        """
        excess = self.compute_excess(values)
        excess[self.is_equality & (excess <= LIMIT_TOLERANCE * abs(self.low))] = 0
        is_near = ~excess[:, ~self.is_equality].any(axis=1) & excess.any(axis=1)
        if estimates is not None:
            is_near &= (excess <= 2 * self.compute_tolerances(points, values, estimates)).all(
                axis=1
            )
            if is_near.any():
                near = points[is_near]
                tolerances = self.compute_tolerances(
                    near, values[is_near], self.compute_jacobians(near)
                )
                excess[is_near] *= excess[is_near] > tolerances
        return excess.sum(axis=1)

    def compute_jacobians(self, points: Array) -> Array:
        """Return the Jacobians, of shape (n_points, n_values, n_variables)."""
        parts = []
        for constraint in self._constraints:
            if isinstance(constraint, NonlinearConstraint):
                parts.append(np.array([self._compute_jacobian(constraint, x) for x in points]))
            else:
                matrix = _convert_matrix(getattr(constraint, "A", None), points.shape[1])
                parts.append(np.broadcast_to(matrix, (len(points), *matrix.shape)))
        return np.nan_to_num(np.concatenate(parts, axis=1), posinf=0, neginf=0)

    def _compute_jacobian(self, constraint: NonlinearConstraint, x: Array) -> Array:
        if callable(constraint.jac):
            return _convert_matrix(constraint.jac(x.copy()), len(x))
        spans = self.upper - self.lower
        # A step suits the size of x, unless the bounds are narrower or x is next to zero.
        steps = np.maximum(
            RELATIVE_STEP * abs(x).clip(1e-4 * spans, spans), 1e3 * np.spacing(abs(x))
        )
        steps *= np.where(2 * x > self.lower + self.upper, -1, 1)
        steps = np.where(self.is_integer, np.sign(steps), steps)
        steps = (x + steps).clip(self.lower, self.upper) - x
        moved = np.flatnonzero(steps)
        points = np.tile(x, (len(moved) + 1, 1))
        points[np.arange(len(moved)), moved] += steps[moved]
        values = _evaluate_constraint(constraint, points)
        jacobian = np.zeros((values.shape[1], len(x)))
        with np.errstate(invalid="ignore", over="ignore"):
            jacobian[:, moved] = (values[:-1] - values[-1]).T / steps[moved]
        return jacobian


def _convert_matrix(matrix: Array | None, n_variables: int) -> Array:
    if matrix is None:
        return np.eye(n_variables)
    dense = sparse.csr_array(matrix).toarray() if sparse.issparse(matrix) else np.asarray(matrix)
    if dense.ndim and dense.shape[-1] != n_variables:
        raise ValueError(
            f"A constraint's A or jac must have a column for each of the {n_variables} variables; "
            f"got shape {dense.shape}."
        )
    return dense.reshape(-1, n_variables).astype(float)


def _read_limits(constraint: Constraint, point: Array) -> Array:
    """Return a constraint's `lb` and `ub` for each of its values."""
    _convert_matrix(getattr(constraint, "A", point), len(point))
    n_values = _evaluate_constraint(constraint, point[None]).shape[1]
    limits = np.empty((2, n_values))
    for row, name in enumerate(("lb", "ub")):
        if (shape := np.shape(getattr(constraint, name))) not in ((), (1,), (n_values,)):
            raise ValueError(
                f"{type(constraint).__name__}'s {name} must be a number or have shape "
                f"({n_values},), like its values; got shape {shape}."
            )
        limits[row] = getattr(constraint, name)
    if not (limits[0] <= limits[1]).all():
        raise ValueError(f"A constraint's lb must not exceed its ub; got {limits.T.tolist()}.")
    return limits


def _evaluate_constraint(constraint: Constraint, points: Array) -> Array:
    if isinstance(constraint, LinearConstraint):
        return np.asarray(constraint.A @ points.T).T
    if isinstance(constraint, NonlinearConstraint):
        return np.array([constraint.fun(x) for x in points.copy()], float).reshape(len(points), -1)
    return points
