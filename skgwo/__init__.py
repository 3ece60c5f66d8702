"""Tiny RBF networks for scikit-learn, trained by swarm optimizers."""

import importlib
from types import ModuleType

from ._estimators import GWORBFClassifier, GWORBFRegressor
from ._model import Network
from ._persistence import load, save

__version__ = "0.4.0"
__all__ = ["GWORBFClassifier", "GWORBFRegressor", "Network", "load", "save"]

_LAZY_MODULES = (
    "comparison",
    "datasets",
    "export",
    "functions",
    "inspection",
    "model_selection",
    "plotting",
    "preprocessing",
)


def __getattr__(name: str) -> ModuleType:
    if name not in _LAZY_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.{name}")
