"""The built-in optimizers by name."""

from .._checks import resolve_plugin
from ._base import Optimizer
from ._gsa import GSA
from ._gwo import GWO
from ._jade import JADE
from ._pso import PSO
from ._psogsa import PSOGSA
from ._random_search import RandomSearch

OPTIMIZERS = {
    "gwo": GWO,
    "pso": PSO,
    "gsa": GSA,
    "psogsa": PSOGSA,
    "jade": JADE,
    "random": RandomSearch,
}


def get_optimizer(optimizer: str | Optimizer) -> Optimizer:
    """Return a checked optimizer for a name or an instance.

    Parameters
    ----------
    optimizer : {"gwo", "pso", "gsa", "psogsa", "jade", "random"} or Optimizer
        A name in any letter case, or an instance, which is cloned.

    Returns
    -------
    Optimizer
        A new object whose settings are valid.
    """
    resolved = resolve_plugin("optimizer", optimizer, Optimizer, OPTIMIZERS)  # type: ignore[type-abstract]
    resolved.check_settings()
    return resolved
