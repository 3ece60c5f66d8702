"""The hybrid of PSO and GSA: Mirjalili and Hashim (2010). Equation numbers are the article's."""

from .._checks import Array, check_number
from ._bounds import reflect_velocities
from ._gsa import Gravitational
from ._run import Run


class PSOGSA(Gravitational):
    """Gravitational search with a particle swarm's pull toward the best point.

    This follows the article where the authors' code differs from it. It gives no rule for the
    bounds; here a velocity that crosses one is reversed and halved. Time and memory grow
    with the square of the population.

    Parameters
    ----------
    population_size : int, default=12
        Number of candidates.
    c1 : float, default=0.5
        Weight of gravity.
    c2 : float, default=1.5
        Coefficient of attraction to the best point.
    g0 : float, default=None
        Initial gravity. A number is a length in the units of the bounds, as published. None
        scales the bounds to a unit cube and takes a quarter of its diagonal.
    decay : float, default=None
        Gravity falls by ``exp(-decay)`` over the run. The article has 20 for 1,000 moves;
        None takes ``0.7 * sqrt(max_iter)``.

    References
    ----------
    S. Mirjalili and S. Z. M. Hashim, "A New Hybrid PSOGSA Algorithm for Function
    Optimization", Proc. ICCIA (2010) 374-377.
    """

    def __init__(
        self,
        population_size: int = 12,
        *,
        c1: float = 0.5,
        c2: float = 1.5,
        g0: float | None = None,
        decay: float | None = None,
    ) -> None:
        self.population_size = population_size
        self.c1 = c1
        self.c2 = c2
        self.g0 = g0
        self.decay = decay

    def check_settings(self) -> None:
        super().check_settings()
        check_number("c1", self.c1)
        check_number("c2", self.c2)

    def move(self, run: Run) -> Array:
        x = run.positions
        v = run.memory.velocities
        g = run.best_position
        ac = self._compute_accelerations(run, len(x))
        w, r1, r2 = run.random(3, *x.shape)
        v = w * v + self.c1 * r1 * ac + self.c2 * r2 * (g - x)  # (9)
        x = x + v  # (10)
        run.memory.velocities = reflect_velocities(v, x, run.lower, run.upper)
        return x
