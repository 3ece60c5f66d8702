"""Argument checks and type aliases that all layers share."""

import importlib
import math
from collections.abc import Mapping
from numbers import Integral, Real
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

type Array = NDArray[Any]
type Seed = int | np.random.RandomState | np.random.Generator | None

MAX_ARRAY_SIZE = 2**26


def check_integer(name: str, value: Any, minimum: int) -> None:
    """Require an integer of at least `minimum`. Booleans are rejected."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise ValueError(f"{name} must be an integer of at least {minimum}; got {value!r}.")


def check_number(name: str, value: Any, *, positive: bool = False) -> None:
    """Require a finite, non-negative number, or a positive one if `positive`."""
    is_finite = isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
    if not is_finite or value < 0 or (positive and value == 0):
        kind = "positive" if positive else "non-negative"
        raise ValueError(f"{name} must be a finite, {kind} number; got {value!r}.")


def check_flag(name: str, value: Any) -> None:
    """Require a boolean, because a string such as "no" is truthy."""
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False; got {value!r}.")


def check_array_size(request: str, n_values: int, hint: str) -> None:
    """Reject a request for an array above `MAX_ARRAY_SIZE`, before it is allocated."""
    if n_values > MAX_ARRAY_SIZE:
        raise ValueError(
            f"{request} needs an array of {n_values:,} numbers, above the limit of "
            f"{MAX_ARRAY_SIZE:,}. {hint}"
        )


def make_generator(random_state: Seed) -> np.random.Generator:
    """Return a generator for any kind of seed. `None` gives fresh entropy."""
    if isinstance(random_state, np.random.Generator):
        return random_state
    if isinstance(random_state, np.random.RandomState):
        random_state = int(random_state.randint(2**31 - 1))
    if random_state is not None:
        check_integer("random_state", random_state, 0)
    # Optimizers spend much of their time on random numbers, and SFC64 is NumPy's fastest source.
    return np.random.Generator(np.random.SFC64(random_state))


def resolve_plugin[Plugin](
    name: str, value: Any, base: type[Plugin], registry: Mapping[str, type]
) -> Plugin:
    """Return a new object for a name in any letter case, or a clone of an instance."""
    if isinstance(value, base):
        return clone(value)
    if isinstance(value, str) and value.lower() in registry:
        return registry[value.lower()]()
    hint = f" Write {value.__name__}() to make an instance." if isinstance(value, type) else ""
    raise ValueError(
        f"{name} must be one of {', '.join(map(repr, registry))} or an instance of "
        f"{base.__name__}; got {value!r}.{hint}"
    )


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or raise an error that names the extra providing it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        package = module.partition(".")[0]
        raise ImportError(
            f'This needs {package}. Run `pip install {package}`, or `pip install ".[{extra}]"` '
            "in a clone of skgwo."
        ) from error
