"""Swarm optimizers with a whole-population ask/tell interface."""

from ._base import Optimizer
from ._gsa import GSA
from ._gwo import GWO
from ._jade import JADE
from ._minimize import minimize
from ._pso import PSO
from ._psogsa import PSOGSA
from ._random_search import RandomSearch
from ._registry import OPTIMIZERS, get_optimizer
from ._run import Run

__all__ = [
    "GSA",
    "GWO",
    "JADE",
    "OPTIMIZERS",
    "PSO",
    "PSOGSA",
    "Optimizer",
    "RandomSearch",
    "Run",
    "get_optimizer",
    "minimize",
]
