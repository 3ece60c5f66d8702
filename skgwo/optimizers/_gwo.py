"""Grey wolf optimizer: Mirjalili, Mirjalili and Lewis (2014).

Equation numbers are the article's.
"""

import numpy as np

from .._checks import Array, check_flag, check_integer
from ._base import Optimizer
from ._run import Run


class GWO(Optimizer):
    """Grey wolf optimizer: every wolf moves around the three best points found so far.

    The leaders are the true best three. The authors' code differs: there a new alpha does
    not demote the old one to beta.

    Parameters
    ----------
    population_size : int, default=12
        Number of wolves, at least 3.
    invariant : bool, default=False
        The published step grows with a leader's distance from the origin, so it converges
        well only on optima near zero. True takes that length from the bounds instead, which
        makes the search independent of the origin. This variant is ours, not a published one.

    References
    ----------
    S. Mirjalili, S. M. Mirjalili and A. Lewis, "Grey Wolf Optimizer", Advances in
    Engineering Software 69 (2014) 46-61.
    """

    def __init__(self, population_size: int = 12, *, invariant: bool = False) -> None:
        self.population_size = population_size
        self.invariant = invariant

    def check_settings(self) -> None:
        check_integer("population_size", self.population_size, 3)
        check_flag("invariant", self.invariant)

    def prepare(self, run: Run) -> None:
        run.memory.leaders = run.positions[:0]
        run.memory.leader_values = run.values[:0]

    def move(self, run: Run) -> Array:
        memory = run.memory
        X = run.positions
        values = np.concatenate((memory.leader_values, run.values))
        best_three = values.argsort(kind="stable")[:3]
        memory.leader_values = values[best_three]
        memory.leaders = np.concatenate((memory.leaders, X)).take(best_three, 0)

        L = memory.leaders[:, None].repeat(len(X), 1)  # alpha, beta and delta, for each wolf
        a = 2 * (1 - run.progress)
        r1, r2 = run.random(2, *L.shape)
        A = 2 * a * r1 - a  # (3.3)
        C = 2 * r2  # (3.4)
        if self.invariant:
            D = abs(L - X + (C - 1) * (0.05 * a * (run.upper - run.lower)))
        else:
            D = abs(C * L - X)  # (3.5)
        X1, X2, X3 = L - A * D  # (3.6)
        return (X1 + X2 + X3) / 3  # (3.7)
