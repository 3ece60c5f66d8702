"""Local search: unit steps on the integer variables, and SLSQP on the continuous ones."""

import warnings
from contextlib import suppress
from typing import Any

import numpy as np
from scipy import linalg, optimize

from ..._checks import Array
from ._repair import repair_points
from ._search import Search

# Finite-difference steps, as fractions of the bounds. Constraint tolerances need a longer one.
STEP = 1e-11
CONSTRAINED_STEP = 1e-7
CENTRAL_STEP = 1e-6
FIRST_MOVE = 0.1  # as a fraction of the bounds
MAX_DENSE = 100  # variables; above this, SLSQP's linear algebra outweighs most objectives
MAX_PAIRS = 2000  # of integer steps tried from one point
MAX_IDLE_EVALUATIONS = 15  # evaluations without improvement, beyond two gradients' worth


class _Stalled(Exception):
    pass


class Polish:
    """Holds the best point, `x`, and its `value`. Only feasible points are evaluated."""

    def __init__(self, search: Search, x: Array, value: float, rng: np.random.Generator) -> None:
        self._search = search
        self._rng = rng
        self.x = x.copy()
        self.value = value
        self._free = search.free
        self._constraint_set = search.constraint_set
        self._lower = search.lower[self._free]
        self._upper = search.upper[self._free]
        self._spans = self._upper - self._lower
        self._n_idle = 0

    def run(self) -> None:
        while True:
            for is_central in (False, True) if len(self._free) else ():
                with suppress(_Stalled):
                    self._run_quasi_newton(is_central)
            if not self._search_integer_neighbors():
                return

    def _evaluate_repaired(self, points: Array) -> tuple[Array, Array]:
        """Return the nearest feasible points, and their values: infinite where none was found."""
        values = np.full(len(points), np.inf)
        is_feasible = np.ones(len(points), bool)
        if self._constraint_set is not None:
            points, violations = repair_points(self._constraint_set, points, self._rng)
            is_feasible = violations == 0
        values[is_feasible] = self._search.evaluate_points(points[is_feasible])
        self._n_idle += len(points)
        if values.min(initial=np.inf) < self.value:
            self._n_idle *= self.value - values.min() < 1e-13 * abs(self.value)
            self.x = points[values.argmin()].copy()
            self.value = values.min()
        return points, values

    def _search_integer_neighbors(self) -> bool:
        """Take single steps and then pairs, as long as any helps. Return whether one did."""
        search = self._search
        start = self.value
        integer_indices = np.flatnonzero(search.is_integer)
        variables = np.tile(integer_indices, 2)
        signs = np.repeat([1, -1], len(integer_indices))
        while True:
            x = self.x
            before = self.value
            targets = x[variables] + signs
            is_allowed = (targets >= search.lower[variables]) & (targets <= search.upper[variables])
            allowed_steps = self._rng.permutation(np.flatnonzero(is_allowed))
            pairs = allowed_steps[: int((2 * MAX_PAIRS) ** 0.5)]
            pairs = pairs[self._rng.permutation(np.column_stack(np.triu_indices(len(pairs), 1)))]
            pairs = pairs[variables[pairs[:, 0]] != variables[pairs[:, 1]]]
            moves = [*allowed_steps[:, None], *pairs]
            for first in range(0, len(moves), search.population_size):
                batch = moves[first : first + search.population_size]
                points = np.tile(x, (len(batch), 1))
                for point, move in zip(points, batch, strict=True):
                    point[variables[move]] = targets[move]
                self._evaluate_repaired(points)
                if self.value < before:
                    break
            else:
                return self.value < start

    def _run_quasi_newton(self, is_central: bool) -> None:
        """Run a quasi-Newton method on offsets from `x`, relative to the range of each variable."""
        origin = self.x
        start_value = self.value
        self._n_idle = 0
        last = np.zeros(len(self._free)), origin, start_value
        gradient = self._estimate_gradient(origin, start_value, is_central)
        if not 0 < (value_scale := np.linalg.norm(gradient) / FIRST_MOVE) < np.inf:
            return
        gradient_offset = last[0]

        def to_point(offset: Array) -> Array:
            point = origin.copy()
            point[self._free] = (origin[self._free] + offset * self._spans).clip(
                self._lower, self._upper
            )
            return point

        def compute_value(offset: Array) -> float:
            nonlocal last
            if (
                self._n_idle > MAX_IDLE_EVALUATIONS + 2 * (1 + is_central) * len(offset)
                or np.isnan(offset).any()
            ):
                raise _Stalled
            if not np.array_equal(offset, last[0]):
                (point,), (result,) = self._evaluate_repaired(to_point(offset)[None])
                last = offset.copy(), point, result
            # Outside the feasible set, the objective is extrapolated linearly.
            infeasible_offset = (to_point(offset) - last[1])[self._free] / self._spans
            return min((last[2] - start_value + gradient @ infeasible_offset) / value_scale, 1e10)

        def compute_gradient(offset: Array) -> Array:
            nonlocal gradient, gradient_offset
            if not np.array_equal(offset, gradient_offset):
                compute_value(offset)
                gradient = self._estimate_gradient(*last[1:], is_central)
                gradient_offset = offset.copy()
            return gradient / value_scale

        constraints = self._make_scipy_constraints(to_point)
        bounds = optimize.Bounds(
            *((bound - origin[self._free]) / self._spans for bound in (self._lower, self._upper))
        )
        method = "SLSQP"
        options = {"maxiter": 10**6, "ftol": 1e-30}
        if len(self._free) > MAX_DENSE and not constraints:
            method = "L-BFGS-B"
            options = options | {"gtol": 0, "maxfun": 10**9}
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Values in x were outside bounds")
            optimize.minimize(
                compute_value,
                gradient_offset,
                (),
                method,
                compute_gradient,
                bounds=bounds,
                constraints=constraints,
                options=options,
            )

    def _estimate_gradient(self, x: Array, value: float, is_central: bool) -> Array:
        """Return the slope that fits nearby feasible points. Across an equality, it is 0."""
        if value == np.inf:
            raise _Stalled
        free = self._free
        n = len(self._free)
        length = CENTRAL_STEP if is_central else CONSTRAINED_STEP if self._constraint_set else STEP
        steps = np.maximum(length * self._spans, 4 * np.spacing(abs(x[free])))
        steps *= np.where(x[free] + steps > self._upper, -1, 1)
        points = np.tile(x, (1 + is_central, n, 1))
        for stencil, sign in zip(points, (1, -1), strict=False):
            stencil[np.arange(n), free] = (x[free] + sign * steps).clip(self._lower, self._upper)
        points, values = self._evaluate_repaired(points.reshape(-1, len(x)))
        if (has_failed := values == np.inf).any():  # the other side may have a value
            mirrored = (2 * x - points[has_failed]).clip(self._search.lower, self._search.upper)
            points[has_failed], values[has_failed] = self._evaluate_repaired(mirrored)
        is_finite = values < np.inf
        offsets = (points[is_finite] - x)[:, free] / self._spans
        changes = values[is_finite] - value
        if self._constraint_set is None:  # then each offset has one entry
            return changes @ offsets / (np.square(offsets).sum(axis=0) + 1e-300)
        return np.linalg.lstsq(offsets, changes, rcond=0.01)[0]

    def _make_scipy_constraints(self, to_point: Any) -> list[dict[str, Any]]:
        if (constraint_set := self._constraint_set) is None:
            return []

        # Scale each constraint by its largest linearized change across the bounds.
        slopes = constraint_set.compute_jacobians(self.x[None])[0][:, self._free] * self._spans
        scales = abs(slopes).max(axis=1)
        scales[scales == 0] = 1

        def make_constraint(kind: str, rows: Array, limits: Array, sign: int) -> dict[str, Any]:
            factors = sign / scales[rows]

            def compute_slack(offset: Array) -> Array:
                values = constraint_set.compute_values(to_point(offset)[None])[0]
                return (values[rows] - limits[rows]) * factors

            def compute_jacobian(offset: Array) -> Array:
                jacobian = constraint_set.compute_jacobians(to_point(offset)[None])[0]
                return jacobian[rows][:, self._free] * factors[:, None] * self._spans

            return {"type": kind, "fun": compute_slack, "jac": compute_jacobian}

        # SLSQP fails on a linearly dependent equality, and on one of integer variables only.
        is_equality = constraint_set.is_equality
        is_needed = ~constraint_set.is_equality
        _, triangle, order = linalg.qr((slopes / scales[:, None])[is_equality].T, pivoting=True)
        rank = np.count_nonzero(abs(triangle.diagonal()) > 1e-6)
        is_needed[np.flatnonzero(is_equality)[order[:rank]]] = True
        return [
            make_constraint(kind, rows & is_needed, limits, sign)
            for kind, rows, limits, sign in (
                ("eq", is_equality, constraint_set.low, 1),
                ("ineq", ~is_equality & (constraint_set.low > -np.inf), constraint_set.low, 1),
                ("ineq", ~is_equality & (constraint_set.high < np.inf), constraint_set.high, -1),
            )
            if (rows & is_needed).any()
        ]
