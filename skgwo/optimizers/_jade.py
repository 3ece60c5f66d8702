"""JADE: Zhang and Sanderson (2009). Equation numbers are the article's."""

import math
from typing import Literal

import numpy as np

from .._checks import Array, check_integer, check_number
from ._base import Optimizer
from ._run import Run


class JADE(Optimizer):
    """Differential evolution that learns its own step size and crossover rate.

    It uses only differences of positions, so it works within any bounds. The article has 30 or more
    members, ``p=0.05`` and ``c=0.1``; the defaults here suit smaller budgets. As in SHADE, and
    unlike in the article, a winning trial counts in proportion to its improvement. The archive
    holds twice the population, not once, and the crossover rate starts at 0.9, not 0.5, because
    real variables interact.

    Parameters
    ----------
    population_size : int or "auto", default="auto"
        Number of members, at least 4. "auto" is ``sqrt(max_evals) / 4``, from 10 to 100, and 12
        where no `max_evals` is given. More members find more local minima, but converge later.
    p : float, default=0.25
        Fraction of the members that count as the best ones.
    c : float, default=0.15
        Rate at which the mean step size and crossover rate adapt.

    References
    ----------
    J. Zhang and A. C. Sanderson, "JADE: Adaptive Differential Evolution with Optional External
    Archive", IEEE Transactions on Evolutionary Computation 13 (2009) 945-958.

    R. Tanabe and A. Fukunaga, "Success-History Based Parameter Adaptation for Differential
    Evolution", Proc. IEEE CEC (2013).
    """

    def __init__(
        self, population_size: int | Literal["auto"] = "auto", *, p: float = 0.25, c: float = 0.15
    ) -> None:
        self.population_size = population_size  # type: ignore[assignment]
        self.p = p
        self.c = c

    def check_settings(self) -> None:
        check_integer("population_size, if not 'auto',", self._get_population_size(None), 4)
        for name, fraction in (("p", self.p), ("c", self.c)):
            check_number(name, fraction)
            if fraction > 1:
                raise ValueError(f"{name} must be a fraction from 0 to 1; got {fraction!r}.")

    def prepare(self, run: Run) -> None:
        memory = run.memory
        memory.parents = run.positions.copy()
        memory.values = run.values.copy()
        memory.archive = run.positions[:0]
        memory.mu_F = 0.5
        memory.mu_CR = 0.9

    def move(self, run: Run) -> Array:
        self._select_survivors(run)
        memory = run.memory
        x = run.memory.parents
        n, n_dims = x.shape
        i = np.arange(n)
        u = run.rng.random((5, n))

        CR = run.rng.normal(memory.mu_CR, 0.1, n).clip(0, 1)  # each member's crossover rate
        # Its step size, from the truncated Cauchy distribution, which avoids the article's redraws.
        min_angle = math.atan(-memory.mu_F / 0.1)
        F = np.minimum(memory.mu_F + 0.1 * np.tan(np.pi / 2 - (np.pi / 2 - min_angle) * u[0]), 1)
        memory.F = F
        memory.CR = CR

        pool = np.concatenate((x, memory.archive))
        n_choices = np.array((max(1, round(self.p * n)), n - 1, len(pool) - 2, n_dims))
        rank, r1, r2, j_rand = (u[1:] * n_choices[:, None]).astype(int)
        r1 += r1 >= i  # skipping over what is taken makes i, r1 and r2 all differ
        r2 += r2 >= np.minimum(i, r1)
        r2 += r2 >= np.maximum(i, r1)
        x_pbest = x[memory.values.argsort(kind="stable")[rank]]
        v = x + F[:, None] * (x_pbest - x + x[r1] - pool[r2])  # current-to-pbest mutation

        clipped = np.minimum(np.maximum(v, run.lower), run.upper)
        v = np.where(clipped == v, v, (x + clipped) / 2)
        crosses = run.random(n, n_dims) < CR[:, None]
        crosses[i, j_rand] = True
        return np.where(crosses, v, x)  # (4)

    def _get_population_size(self, max_evals: int | None) -> int:
        if self.population_size != "auto":
            return self.population_size
        return 12 if max_evals is None else min(max(round(math.sqrt(max_evals) / 4), 10), 100)

    def _select_survivors(self, run: Run) -> None:
        """Let better trials replace their parents (5), and learn from them."""
        memory = run.memory
        improved = (run.values < memory.values).nonzero()[0]
        if not len(improved):
            return
        gains = np.minimum(memory.values[improved] / 2 - run.values[improved] / 2, 1e300) + 1e-300
        weights = gains / gains.sum()
        F = memory.F[improved]
        CR = memory.CR[improved]
        memory.mu_CR += self.c * (weights @ CR - memory.mu_CR)  # the arithmetic mean
        memory.mu_F += self.c * (weights @ F**2 / (weights @ F) - memory.mu_F)  # the Lehmer mean

        archive = np.concatenate((memory.archive, memory.parents[improved]))
        memory.archive = archive[run.rng.permutation(len(archive))[: 2 * len(run.values)]]
        memory.parents[improved] = run.positions[improved]
        memory.values[improved] = run.values[improved]
