"""The base class of all optimizers."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from scipy.optimize import Bounds
from sklearn.base import BaseEstimator, clone

from .._checks import Array, Seed, check_array_size, check_integer, make_generator
from ._bounds import read_bounds, widen_for_integers
from ._run import Run, Sampler


class Optimizer(BaseEstimator, ABC):
    """Base class for population optimizers: subclass it and write :meth:`move`.

    An optimizer holds settings only, stored unchanged by ``__init__`` as in any
    scikit-learn estimator. Everything that changes during a search lives in a :class:`Run`.

    Parameters
    ----------
    population_size : int, default=12
        Candidates per generation.

    Examples
    --------
    >>> from skgwo.optimizers import GWO
    >>> run = GWO().start([(-5, 5)] * 2, max_iter=100, random_state=0)
    >>> while not run.done:
    ...     candidates = run.ask()
    ...     run.tell((candidates**2).sum(axis=1))
    >>> run.best_value < 1e-9
    True
    """

    def __init__(self, population_size: int = 12) -> None:
        self.population_size = population_size

    def start(
        self,
        bounds: ArrayLike | Bounds,
        max_iter: int = 250,
        *,
        x0: ArrayLike | None = None,
        integrality: ArrayLike | None = None,
        sampler: Sampler | None = None,
        dtype: DTypeLike = np.float64,
        random_state: Seed = None,
    ) -> Run:
        """Open a search.

        Parameters
        ----------
        bounds : sequence of (low, high) pairs or scipy.optimize.Bounds
            The finite bounds of the search.
        max_iter : int, default=250
            Number of moves. With the starting population, the run has one generation more.
        x0 : array-like of shape (n_dims,) or (n_candidates, n_dims), default=None
            The first starting candidate, or all of them, which then set the population size.
        integrality : array-like of bool, default=None
            Which variables are integers. The run rounds them in all that it returns.
        sampler : callable, default=None
            ``sampler(rng, shape)`` draws the starting population. Uniform by default.
        dtype : dtype, default=numpy.float64
            Precision of the positions.
        random_state : int, Generator, RandomState or None, default=None
            Source of all draws.

        Returns
        -------
        Run
            The search, ready for its first :meth:`~Run.ask`.
        """
        check_integer("max_iter", max_iter, 0)
        lower, upper = (bound.astype(dtype) for bound in read_bounds(bounds, x0))
        optimizer = self._resolve_population_size(x0)
        is_integer = None
        optimizer.check_settings()
        optimizer._check_size(len(lower))
        if integrality is not None:
            lower, upper, is_integer = widen_for_integers(lower, upper, integrality)
        rng = make_generator(random_state)
        return Run(optimizer, lower, upper, max_iter, rng, x0, sampler, is_integer)

    def check_settings(self) -> None:
        """Raise ValueError for invalid settings. Extend it to check your own."""
        check_integer("population_size", self.population_size, 1)

    def prepare(self, run: Run) -> None:
        """Fill ``run.memory`` once, after the first generation with a finite value.

        Parameters
        ----------
        run : Run
            The search.
        """

    @abstractmethod
    def move(self, run: Run) -> Array:
        """Return the next generation. The run clips it to the bounds.

        Parameters
        ----------
        run : Run
            The search, with the last generation's ``positions`` and ``values``.

        Returns
        -------
        ndarray of shape (population_size, n_dims)
            The new positions.
        """

    def _get_population_size(self, max_evals: int | None) -> int:
        return self.population_size

    def _resolve_population_size(
        self, x0: ArrayLike | None = None, max_evals: int | None = None
    ) -> Optimizer:
        """Return this optimizer with the population that a run will have."""
        shape = np.shape(x0)  # type: ignore[arg-type]
        size = shape[0] if len(shape) == 2 else self._get_population_size(max_evals)
        return (
            self if size is self.population_size else clone(self).set_params(population_size=size)
        )

    def _check_size(self, n_dims: int) -> None:
        check_array_size(
            f"{self.__class__.__name__} with population_size={self.population_size:,} "
            f"in {n_dims:,} dimensions",
            self._count_values_per_dimension() * n_dims,
            "Use a smaller population_size.",
        )

    def _count_values_per_dimension(self) -> int:
        """Return the size of the largest array in a move, per dimension."""
        return 6 * int(self.population_size)
