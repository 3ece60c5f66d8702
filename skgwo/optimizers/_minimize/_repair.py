"""Gradient-based repair of infeasible points (Takahama and Sakai, 2006).

Real variables take Newton steps, and integers greedy unit steps. Neither evaluates the objective.
"""

import numpy as np

from ..._checks import Array
from ._constraints import ConstraintSet

MAX_STEPS = 60
MAX_SETBACKS = 4  # Newton steps that fail to lower the violation
MAX_PLATEAU_STEPS = 4  # consecutive integer steps that leave it unchanged


def repair_points(
    constraint_set: ConstraintSet, points: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return the repaired points and their violations. One that this does not improve stays."""
    points, violations = _repair_reals(constraint_set, points)
    index = np.flatnonzero((violations > 0) & (violations < np.inf))
    if len(index) and constraint_set.is_integer.any():
        stepped, new_violations = _repair_reals(
            constraint_set, _repair_integers(constraint_set, points[index], rng)
        )
        is_better = new_violations < violations[index]
        points[index[is_better]] = stepped[is_better]
        violations[index[is_better]] = new_violations[is_better]
    return points, violations


def _repair_reals(constraint_set: ConstraintSet, points: Array) -> tuple[Array, Array]:
    best = points.copy()
    values = constraint_set.compute_values(points)
    violations = constraint_set.compute_violations(points, values)
    index: Array = np.flatnonzero((violations > 0) & np.isfinite(values).all(axis=1))
    spans = (constraint_set.upper - constraint_set.lower) * ~constraint_set.is_integer
    if not len(index) or not (spans.any() or constraint_set.is_equality.any()):
        return best, violations

    points = points[index]
    values = values[index]
    jacobians = np.zeros((*values.shape, len(spans)))
    is_stale = np.ones(len(index), bool)
    setbacks = np.zeros(len(index), int)
    is_active = np.zeros(values.shape, bool)
    is_movable = np.tile(spans > 0, (len(index), 1))
    for _ in range(MAX_STEPS):
        if is_stale.any():
            jacobians[is_stale] = constraint_set.compute_jacobians(points[is_stale])
        with np.errstate(all="ignore"):
            # Aim a little inside, so that rounding does not leave a point outside.
            inset = constraint_set.compute_tolerances(points, values, jacobians)
            inset = np.minimum(inset, (constraint_set.high - constraint_set.low) / 2)
            changes = values.clip(constraint_set.low + inset, constraint_set.high - inset) - values
            # What was once violated stays active, and a variable that met a bound stays there.
            # Otherwise both would oscillate.
            is_active |= changes != 0
            scaled = jacobians * (spans * is_movable)[:, None]
            norms = abs(scaled).max(axis=2)
            weights = np.where(norms > 0, is_active / norms, 0)
            steps = _solve_minimum_norm(scaled * weights[:, :, None], changes * weights) * spans
        previous_points = points
        previous_values = values
        points = (points + steps).clip(constraint_set.lower, constraint_set.upper)
        is_movable &= points == previous_points + steps

        values = constraint_set.compute_values(points)
        with np.errstate(all="ignore"):
            new_violations = constraint_set.compute_violations(points, values, jacobians)
            is_better = new_violations < violations[index]
            best[index[is_better]] = points[is_better]
            violations[index[is_better]] = new_violations[is_better]

            steps = points - previous_points
            residuals = values - previous_values - np.vecdot(jacobians, steps[:, None])
            dual = np.where(spans > 0, steps / spans**2, 0)
            dual /= np.vecdot(dual, steps)[:, None] + 1e-300
            jacobians += residuals[:, :, None] * dual[:, None]  # Broyden's update
            before, distances = (
                np.vecdot(constraint_set.compute_excess(array), weights)
                for array in (previous_values, values)
            )
        is_stale = ~(distances < before / 4)
        setbacks += ~(distances < 0.9 * before)
        keep = (
            (new_violations > 0)
            & (setbacks < MAX_SETBACKS)
            & np.isfinite(jacobians).all(axis=(1, 2))
        )
        if not keep.any():
            break
        index = index[keep]
        points = points[keep]
        values = values[keep]
        jacobians = jacobians[keep]
        is_stale = is_stale[keep]
        setbacks = setbacks[keep]
        is_active = is_active[keep]
        is_movable = is_movable[keep]
    return best, violations


def _solve_minimum_norm(matrices: Array, targets: Array) -> Array:
    """Return the shortest steps that come nearest to the targets."""
    inverses = np.linalg.pinv(np.nan_to_num(matrices, posinf=0, neginf=0), rtol=1e-9)
    return np.nan_to_num(np.vecdot(inverses, targets[:, None]))


def _repair_integers(
    constraint_set: ConstraintSet, points: Array, rng: np.random.Generator
) -> Array:
    """Lower the linearized violation by one step of one integer at a time.

    Where no step lowers it, one that leaves it as it is may be taken, as an assignment needs.
    """
    columns = np.flatnonzero(constraint_set.is_integer)
    lower = constraint_set.lower[columns]
    upper = constraint_set.upper[columns]
    for x, values, jacobian in zip(
        points,
        constraint_set.compute_values(points),
        constraint_set.compute_jacobians(points),
        strict=True,
    ):
        effects = np.concatenate((jacobian[:, columns].T, -jacobian[:, columns].T))
        norms = abs(effects).max(axis=0)
        weights = np.divide(1, norms, out=np.zeros(len(norms)), where=norms > 0)
        violation = constraint_set.compute_excess(values) @ weights
        last_move = None
        n_plateau_steps = 0
        for _ in range(MAX_STEPS + 2 * len(columns)):
            is_allowed = np.concatenate((x[columns] < upper, x[columns] > lower)) & effects.any(
                axis=1
            )
            if last_move is not None:
                is_allowed[(last_move + len(columns)) % len(is_allowed)] = False
            predicted = np.where(
                is_allowed, constraint_set.compute_excess(values + effects) @ weights, np.inf
            )
            min_violation = predicted.min()
            n_plateau_steps = 0 if min_violation < violation else n_plateau_steps + 1
            if violation == 0 or min_violation > violation or n_plateau_steps > MAX_PLATEAU_STEPS:
                break
            # Choose randomly among the steps with half of the best gain, to preserve diversity.
            moves = np.flatnonzero(predicted <= (min_violation + violation) / 2)
            last_move = moves[rng.integers(len(moves))]
            x[columns[last_move % len(columns)]] += 1 if last_move < len(columns) else -1
            values = values + effects[last_move]
            violation = predicted[last_move]
    return points
