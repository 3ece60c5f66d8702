"""Particle swarm optimization: Kennedy and Eberhart (1995), Shi and Eberhart (1998)."""

import numpy as np

from .._checks import Array, check_number
from ._base import Optimizer
from ._bounds import reflect_velocities
from ._run import Run


class PSO(Optimizer):
    """Particle swarm: each particle is drawn to its own best point and to the swarm's.

    The default inertia and coefficients are the usual constriction values. The articles give no
    rule for the bounds; here a velocity that crosses one is reversed and halved.

    Parameters
    ----------
    population_size : int, default=12
        Number of particles.
    inertia : float, default=0.7298
        Fraction of its velocity that a particle keeps.
    final_inertia : float, default=None
        If given, the inertia moves linearly to this value over the run.
    c1 : float, default=1.496
        Cognitive coefficient: attraction to the particle's personal best.
    c2 : float, default=1.496
        Social coefficient: attraction to the swarm's best point.
    max_velocity : float, default=None
        Limit on each coordinate of a velocity, in the units of the bounds; ``numpy.inf`` for no
        limit. None takes a tenth of each variable's range.

    References
    ----------
    J. Kennedy and R. Eberhart, "Particle Swarm Optimization", Proc. IEEE ICNN (1995).

    Y. Shi and R. Eberhart, "A Modified Particle Swarm Optimizer", Proc. IEEE ICEC (1998).
    """

    def __init__(
        self,
        population_size: int = 12,
        *,
        inertia: float = 0.7298,
        final_inertia: float | None = None,
        c1: float = 1.496,
        c2: float = 1.496,
        max_velocity: float | None = None,
    ) -> None:
        self.population_size = population_size
        self.inertia = inertia
        self.final_inertia = final_inertia
        self.c1 = c1
        self.c2 = c2
        self.max_velocity = max_velocity

    def check_settings(self) -> None:
        super().check_settings()
        for name in ("inertia", "c1", "c2"):
            check_number(name, getattr(self, name))
        if self.final_inertia is not None:
            check_number("final_inertia", self.final_inertia)
        if self.max_velocity not in (None, np.inf):
            check_number("max_velocity", self.max_velocity, positive=True)

    def prepare(self, run: Run) -> None:
        run.memory.velocities = np.zeros_like(run.positions)
        limit = 0.1 * (run.upper - run.lower) if self.max_velocity is None else self.max_velocity
        run.memory.limit = np.full_like(run.positions, limit)
        run.memory.personal_bests = run.positions.copy()
        run.memory.personal_best_values = run.values.copy()

    def move(self, run: Run) -> Array:
        memory = run.memory
        x = run.positions
        improved = run.values < memory.personal_best_values
        np.copyto(memory.personal_bests, x, where=improved[:, None])
        np.copyto(memory.personal_best_values, run.values, where=improved)

        w = self.inertia
        if self.final_inertia is not None:
            w += (self.final_inertia - w) * run.progress
        v = memory.velocities
        p = memory.personal_bests
        g = run.best_position
        r1, r2 = run.random(2, *x.shape)
        v = w * v + self.c1 * r1 * (p - x) + self.c2 * r2 * (g - x)  # the velocity update
        v = np.minimum(np.maximum(v, -memory.limit), memory.limit)
        x = x + v
        memory.velocities = reflect_velocities(v, x, run.lower, run.upper)
        return x
