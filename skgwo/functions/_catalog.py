"""The catalog of test functions, with their bounds and minima."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize_scalar

from .._checks import Array, Seed, check_integer, make_generator
from . import _formulas as f

DEFAULT_DIMS = 30


@dataclass(frozen=True, eq=False)
class BenchmarkFunction:
    """A test function, as returned by :func:`get_function`.

    Call it on one point of shape (n_dims,) or on rows of shape (n_points, n_dims).

    Attributes
    ----------
    id : str
        "F1" to "F23", or "X1" to "X3".
    name : str
        Its usual name.
    bounds : ndarray of shape (n_dims, 2)
        The bounds, as :func:`~skgwo.optimizers.minimize` takes it.
    minimum : float
        The lowest value within the bounds, without noise.
    minimizer : ndarray of shape (n_dims,)
        A point that attains it.
    offset : ndarray of shape (n_dims,) or None
        How far the optimum has been shifted.
    """

    id: str
    name: str
    bounds: Array = field(repr=False)
    minimum: float
    minimizer: Array = field(repr=False)
    offset: Array | None = field(repr=False)
    _formula: Callable[[Array], Array] = field(repr=False)
    _noise: np.random.Generator | None = field(repr=False)

    @property
    def n_dims(self) -> int:
        """Number of dimensions."""
        return len(self.bounds)

    def with_seed(self, random_state: Seed) -> BenchmarkFunction:
        """Return the function with a new source of noise. Only F7 has any.

        Parameters
        ----------
        random_state : int, Generator, RandomState or None
            Seed of the noise.

        Returns
        -------
        BenchmarkFunction
            The same function.
        """
        return self if self._noise is None else replace(self, _noise=make_generator(random_state))

    def __call__(self, x: ArrayLike) -> Array | float:
        points = np.asarray(x, dtype=float)
        if points.ndim not in (1, 2) or points.shape[-1] != self.n_dims:
            raise ValueError(
                f"{self.id} takes points of {self.n_dims} coordinates, as rows; "
                f"got shape {points.shape}."
            )
        rows = np.atleast_2d(points)
        if self.offset is not None:
            rows = rows - self.offset
        # Poles and overflow give inf or NaN, which optimizers treat as failed evaluations.
        with np.errstate(all="ignore"):
            values = self._formula(rows)
        if self._noise is not None:
            values = values + self._noise.random(len(values))
        return values if points.ndim == 2 else float(values[0])


class _Entry(NamedTuple):
    name: str
    formula: Callable[[Array], Array]
    low: float
    high: float
    # A tuple fixes the dimension; a number is repeated; a function is given the dimension.
    minimizer: tuple[float, ...] | float | Callable[[int], list[float]]
    minimum: float | None = None  # None: the value at the minimizer


def _find_michalewicz_minimizer(n_dims: int) -> list[float]:
    """Each term is lowest near one of its two dips that lie closest to pi / 2."""
    best = []
    for index in range(1, n_dims + 1):
        dips = {min(max(index // 4 + step, 0), index - 1) for step in (-1, 0, 1)}
        searches = [
            minimize_scalar(
                f.michalewicz_terms,
                args=(index,),
                bounds=np.pi * np.sqrt(np.array([dip + 0.25, dip + 0.75]) / index),
                options={"xatol": 1e-10},
            )
            for dip in dips
        ]
        best.append(min(searches, key=lambda search: search.fun).x)
    return best


def _evaluate_periodically(entry: _Entry, x: Array) -> Array:
    """Extend a function periodically, if it falls below its minimum outside its bounds."""
    return entry.formula(entry.low + (x - entry.low) % (entry.high - entry.low))


# fmt: off
_ENTRIES = {
    "F1": _Entry("Sphere", f.sphere, -100, 100, 0, 0),
    "F2": _Entry("Schwefel 2.22", f.schwefel_2_22, -10, 10, 0, 0),
    "F3": _Entry("Schwefel 1.2", f.schwefel_1_2, -100, 100, 0, 0),
    "F4": _Entry("Schwefel 2.21", f.schwefel_2_21, -100, 100, 0, 0),
    "F5": _Entry("Rosenbrock", f.rosenbrock, -30, 30, 1, 0),
    "F6": _Entry("Offset sphere", f.offset_sphere, -100, 100, -0.5, 0),
    "F7": _Entry("Noisy quartic", f.quartic, -1.28, 1.28, 0, 0),
    "F8": _Entry("Schwefel 2.26", f.schwefel_2_26, -500, 500, 420.968746),
    "F9": _Entry("Rastrigin", f.rastrigin, -5.12, 5.12, 0, 0),
    "F10": _Entry("Ackley", f.ackley, -32, 32, 0, 0),
    "F11": _Entry("Griewank", f.griewank, -600, 600, 0, 0),
    "F12": _Entry("Penalised 1", f.penalised_1, -50, 50, -1, 0),
    "F13": _Entry("Penalised 2", f.penalised_2, -50, 50, 1, 0),
    "F14": _Entry("Foxholes", f.foxholes, -65.536, 65.536, (-31.9783, -31.9783)),
    "F15": _Entry("Kowalik", f.kowalik, -5, 5, (0.192833, 0.190836, 0.123117, 0.135766)),
    "F16": _Entry("Six-hump camel", f.six_hump_camel, -5, 5, (-0.089842, 0.712656)),
    "F17": _Entry("Branin", f.branin, -5, 5, (np.pi, 2.275)),
    "F18": _Entry("Goldstein-Price", f.goldstein_price, -2, 2, (0, -1), 3),
    "F19": _Entry("Hartmann 3", f.hartmann, 0, 1, (0.114614, 0.555649, 0.852547)),
    "F20": _Entry("Hartmann 6", f.hartmann, 0, 1,
                  (0.201690, 0.150011, 0.476874, 0.275332, 0.311652, 0.657301)),
    "F21": _Entry("Shekel 5", partial(f.shekel, 5), 0, 10,
                  (4.000037, 4.000133, 4.000037, 4.000133)),
    "F22": _Entry("Shekel 7", partial(f.shekel, 7), 0, 10,
                  (4.000573, 4.000689, 3.999490, 3.999606)),
    "F23": _Entry("Shekel 10", partial(f.shekel, 10), 0, 10,
                  (4.000747, 4.000593, 3.999663, 3.999510)),
    "X1": _Entry("Michalewicz", f.michalewicz, 0, np.pi, _find_michalewicz_minimizer),
    "X2": _Entry("Xin-She Yang 3", f.xin_she_yang_3, -20, 20, 0, -1),
    "X3": _Entry("Xin-She Yang 4", f.xin_she_yang_4, -10, 10, 0, -1),
}
# fmt: on

FUNCTION_IDS = tuple(_ENTRIES)


def get_function(
    name: str, n_dims: int | None = None, *, shift: int | None = None, random_state: Seed = 0
) -> BenchmarkFunction:
    """Return a test function by id or by name.

    Parameters
    ----------
    name : str
        An id from ``FUNCTION_IDS``, such as "F9", or a name such as "Rastrigin". Letter case,
        spaces and punctuation do not matter.
    n_dims : int, default=None
        Dimension, for the functions that scale (F1-F13 and X1-X3, where it defaults to 30).
    shift : int, default=None
        A seed that moves the optimum to a random point in the central 80% of the bounds. The
        bounds and the minimum stay as they are. Most of these functions have their optimum at or
        near the origin, which favors GWO.
    random_state : int, Generator, RandomState or None, default=0
        Seed of F7's noise.

    Returns
    -------
    BenchmarkFunction
        A callable with ``bounds``, ``n_dims``, ``minimum`` and ``minimizer``.

    Examples
    --------
    >>> from skgwo.functions import get_function
    >>> rastrigin = get_function("F9", 2, shift=0)
    >>> rastrigin(rastrigin.minimizer)
    0.0
    """
    identifier = _resolve_identifier(name)
    entry = _ENTRIES[identifier]
    minimizer = _get_minimizer(identifier, n_dims)
    minimum = entry.formula(minimizer[None])[0] if entry.minimum is None else entry.minimum
    formula = entry.formula
    offset = None
    if shift is not None:
        check_integer("shift, which is a seed,", shift, 0)
        # The id joins the seed, so that no optimizer with the same seed starts on the optimum.
        rng = np.random.default_rng([shift, *identifier.encode()])
        moved = entry.low + (entry.high - entry.low) * rng.uniform(0.1, 0.9, len(minimizer))
        offset = moved - minimizer
        minimizer = moved
        if identifier in ("F8", "X1"):
            formula = partial(_evaluate_periodically, entry)
    return BenchmarkFunction(
        id=identifier,
        name=entry.name,
        bounds=np.full((len(minimizer), 2), (entry.low, entry.high), dtype=float),
        minimum=float(minimum),
        minimizer=minimizer,
        offset=offset,
        _formula=formula,
        _noise=make_generator(random_state) if identifier == "F7" else None,
    )


def _resolve_identifier(name: str) -> str:
    def normalize_name(text: str) -> str:
        return re.sub("[^a-z0-9]", "", str(text).lower()).replace("penalized", "penalised")

    for identifier, entry in _ENTRIES.items():
        if normalize_name(name) in (normalize_name(identifier), normalize_name(entry.name)):
            return identifier
    available = ", ".join(f"{identifier} ({entry.name})" for identifier, entry in _ENTRIES.items())
    raise ValueError(f"There is no test function {name!r}. Choose from {available}.")


def _get_minimizer(identifier: str, n_dims: int | None) -> Array:
    point = _ENTRIES[identifier].minimizer
    if isinstance(point, tuple):
        if n_dims not in (None, len(point)):
            raise ValueError(f"{identifier} exists in {len(point)} dimensions only, not {n_dims}.")
        return np.array(point, dtype=float)
    n_dims = DEFAULT_DIMS if n_dims is None else n_dims
    check_integer("n_dims", n_dims, 2 if identifier == "F5" else 1)
    return np.array(point(n_dims)) if callable(point) else np.full(n_dims, point, dtype=float)
