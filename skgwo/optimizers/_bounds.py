"""Parsing of search bounds, and boundary handling."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import Bounds

from .._checks import Array


def read_bounds(bounds: ArrayLike | Bounds, x0: ArrayLike | None = None) -> tuple[Array, Array]:
    """Return the lower and upper bounds, which must be finite and contain `x0`."""
    if hasattr(bounds, "lb") and hasattr(bounds, "ub"):  # SciPy's Bounds, or those of ioh
        pairs = np.column_stack([bounds.lb, bounds.ub]).astype(float)
        if len(pairs) == 1 and x0 is not None:
            # As in SciPy, scalar Bounds apply to every coordinate of x0.
            pairs = pairs.repeat(np.atleast_1d(x0).shape[-1], axis=0)
    else:
        try:
            pairs = np.array(bounds, dtype=float)
        except (TypeError, ValueError) as error:
            raise ValueError(f"bounds must be (low, high) pairs of numbers: {error}") from error
    if pairs.ndim != 2 or pairs.shape[1] != 2 or not len(pairs):
        raise ValueError(
            "bounds must hold one (low, high) pair per dimension, such as [(-5, 5)] * 3; "
            f"got shape {pairs.shape}."
        )
    lower, upper = pairs.T
    if not (np.abs(pairs) < 1e150).all():
        raise ValueError(
            "bounds must be finite (below 1e150): the population is sampled within them."
        )
    if (lower > upper).any():
        index = np.argmax(lower > upper)
        raise ValueError(f"bounds[{index}] has low > high: {lower[index]} > {upper[index]}.")
    if len(pairs) == 2 and (lower == upper).all():
        raise ValueError(
            f"bounds leave nothing to search. They are one (low, high) pair per dimension, not two "
            f"corners: write {list(map(tuple, pairs.T.tolist()))}."
        )
    if x0 is not None:
        point = np.asarray(x0, dtype=float)
        if point.shape[-1:] != lower.shape or point.ndim > 2:
            raise ValueError(
                f"x0 must have shape {lower.shape}, like bounds, or a row like that for each "
                f"candidate; got {point.shape}."
            )
        if not ((lower <= point) & (point <= upper)).all():
            raise ValueError("x0 must lie within bounds.")
    return lower, upper


def widen_for_integers(lower: Array, upper: Array, integrality: ArrayLike) -> tuple[Array, ...]:
    """Return bounds that give each integer an interval of equal length, and the integer mask."""
    mask = np.asarray(integrality)
    if mask.shape not in ((), (1,), lower.shape) or not np.isin(mask, (0, 1)).all():
        raise ValueError(f"integrality must be {len(lower)} booleans, one per pair of bounds.")
    is_integer = np.broadcast_to(mask.astype(bool), lower.shape)
    first = np.ceil(lower)
    last = np.floor(upper)
    for index in np.flatnonzero(is_integer & (first > last))[:1]:
        raise ValueError(f"bounds[{index}] contains no integer, but integrality requires one.")
    wide = np.nextafter(first - 0.5, first), np.nextafter(last + 0.5, last)
    return np.where(is_integer, wide[0], lower), np.where(is_integer, wide[1], upper), is_integer


def reflect_velocities(velocities: Array, positions: Array, lower: Array, upper: Array) -> Array:
    """Reverse and halve the velocities that left the bounds, where the swarm would stall."""
    return np.where((positions < lower) | (positions > upper), -0.5 * velocities, velocities)
