"""Serialization of constructor parameters."""

from collections.abc import Mapping
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from ..optimizers import OPTIMIZERS, Optimizer
from ..strategies import STRATEGIES

BUILT_IN = {kind.__name__: kind for kind in (*OPTIMIZERS.values(), *STRATEGIES.values())}


class Unsaved(Optimizer):
    """A placeholder for a custom optimizer or loss, which raises an error when it is used."""

    def __init__(self, name: str, parameter: str) -> None:
        self.name = name
        self.parameter = parameter

    def __call__(self, *arguments: Any, **keywords: Any) -> NoReturn:
        route = "strategy__loss" if self.parameter == "loss" else self.parameter
        raise ValueError(
            f"This model was loaded from a file, which records the {self.parameter} {self.name} "
            f"by name only. To refit, set it again with set_params({route}=...)."
        )

    check_settings = move = __call__


def serialize_params(owner: BaseEstimator) -> dict[str, Any]:
    return {name: _serialize_value(value) for name, value in owner.get_params(deep=False).items()}


def build_from_params(name: str, settings: Any, registry: Mapping[str, type]) -> Any:
    """Construct a class of `registry` from serialized parameters."""
    if name not in registry:
        raise ValueError(f"{name!r} is not one of {', '.join(registry)}.")
    if not isinstance(settings, dict):
        raise ValueError(f"the 'settings' of {name} must be an object.")
    return registry[name](
        **{key: _deserialize_value(key, value) for key, value in settings.items()}
    )


def _serialize_value(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray | pd.Index | pd.Series):
        value = value.tolist()
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return None  # its state has changed since the fit
    if isinstance(value, float) and not np.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, tuple | list | range):
        return [_serialize_value(item) for item in value]
    if isinstance(value, dict):  # JSON would turn every key into a string
        return {"pairs": _serialize_value(list(value.items()))}
    if type(value) in BUILT_IN.values():
        return {"class": type(value).__name__, "settings": serialize_params(value)}
    if isinstance(value, Unsaved):
        return {"custom": value.name}
    return {"custom": getattr(value, "__name__", type(value).__name__)}


def _deserialize_value(parameter: str, value: Any) -> Any:
    if isinstance(value, list):
        return tuple(value)
    if not isinstance(value, dict):
        return value
    if "float" in value:
        return float(value["float"])
    if "pairs" in value:
        return dict(value["pairs"])
    if "custom" in value:
        return Unsaved(value["custom"], parameter)
    return build_from_params(value["class"], value["settings"], BUILT_IN)
