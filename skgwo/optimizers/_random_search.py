"""Random search, the control for every comparison."""

from .._checks import Array
from ._base import Optimizer
from ._run import Run


class RandomSearch(Optimizer):
    """Redraw every generation from the starting distribution, and keep the best point.

    An optimizer that does not beat this control has learned nothing from its evaluations.

    Parameters
    ----------
    population_size : int, default=12
        Candidates per generation.
    """

    def move(self, run: Run) -> Array:
        return run.sample()
