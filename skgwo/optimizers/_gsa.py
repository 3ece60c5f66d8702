"""Gravitational search: Rashedi, Nezamabadi-pour and Saryazdi (2009).

PSOGSA shares its law of gravity. Equation numbers are the article's.
"""

import math

import numpy as np

from .._checks import Array, check_number
from ._base import Optimizer
from ._run import Run

EPSILON = 2.0**-52


def compute_masses(values: Array) -> Array:
    """Return masses that sum to 1 (15, 16): the worst and the failed weigh nothing."""
    worst = values[values.argmax()]
    if worst == np.inf:
        finite = values < np.inf
        mass = np.zeros(len(values))
        if not finite.any():
            return mass + 1 / len(values)
        mass[finite] = compute_masses(values[finite])
        return mass
    # Dividing first keeps the sum finite for values near the largest float.
    scaled_values = values / (2 * len(values))
    mass = worst / (2 * len(values)) - scaled_values
    total = mass.sum()
    return mass / total if total else mass + 1 / len(values)


class Gravitational(Optimizer):
    """An optimizer whose candidates attract each other."""

    g0: float | None
    decay: float | None

    def check_settings(self) -> None:
        super().check_settings()
        for name in ("g0", "decay"):
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name))

    def prepare(self, run: Run) -> None:
        memory = run.memory
        memory.velocities = np.zeros_like(run.positions)
        # Short runs cannot afford to cool fast, and long ones need to in order to converge.
        memory.decay = 0.7 * math.sqrt(run.max_iter) if self.decay is None else self.decay
        if self.g0 is None:
            # Normalize by the range of each variable, so that a wide one cannot dominate.
            spans = run.upper - run.lower
            memory.unit = np.where(spans > 0, spans, 1)
            memory.g0 = self._get_relative_g0(len(spans))
        else:
            memory.unit = 1
            memory.g0 = self.g0

    def _get_relative_g0(self, n_dims: int) -> float:
        return math.sqrt(n_dims) / 4

    def _compute_accelerations(self, run: Run, n_attractors: int) -> Array:
        """Return the acceleration of every candidate toward the heaviest `n_attractors`."""
        memory = run.memory
        mass = compute_masses(run.values)
        heaviest = (-mass).argsort(kind="stable")[:n_attractors]
        points = run.positions / memory.unit
        differences = points.take(heaviest, axis=0) - points[:, None]
        gravity = memory.g0 * math.exp(-memory.decay * run.progress)  # (28)
        # The force (7) over the pulled candidate's own mass (10), summed with random weights (21).
        attraction = (gravity * mass[heaviest]).astype(differences.dtype)
        attraction = attraction / (np.sqrt(np.vecdot(differences, differences)) + EPSILON)
        differences *= run.random(*differences.shape)
        return (attraction[:, None] @ differences)[:, 0] * memory.unit

    def _count_values_per_dimension(self) -> int:
        return int(self.population_size) ** 2


class GSA(Gravitational):
    """Gravitational search: better candidates are heavier and pull the others.

    As in the authors' code, each pull has one random draw per dimension, and a coordinate
    that leaves the bounds is redrawn. Time and memory grow with the square of the population.

    Parameters
    ----------
    population_size : int, default=12
        Number of candidates.
    g0 : float, default=None
        Initial gravity. A number is a length in the units of the bounds, as published. None
        scales the bounds to a unit cube and takes a quarter of its diagonal.
    decay : float, default=None
        Gravity falls by ``exp(-decay)`` over the run. The article has 20 for 1,000 moves;
        None takes ``0.7 * sqrt(max_iter)``.

    References
    ----------
    E. Rashedi, H. Nezamabadi-pour and S. Saryazdi, "GSA: A Gravitational Search Algorithm",
    Information Sciences 179 (2009) 2232-2248.
    """

    def __init__(
        self, population_size: int = 12, *, g0: float | None = None, decay: float | None = None
    ) -> None:
        self.population_size = population_size
        self.g0 = g0
        self.decay = decay

    def move(self, run: Run) -> Array:
        x = run.positions
        v = run.memory.velocities
        percent_attracting = 2 + 98 * (1 - run.progress)
        k_best = max(1, int(len(x) * percent_attracting / 100 + 0.5))
        a = self._compute_accelerations(run, k_best)
        r, r_bounds = run.random(2, *x.shape)
        run.memory.velocities = v = r * v + a  # (11)
        x = x + v  # (12)
        outside = (x < run.lower) | (x > run.upper)
        return np.where(outside, run.lower + r_bounds * (run.upper - run.lower), x)
