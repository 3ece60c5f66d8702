"""The state of one search: population, best so far and counts."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from .._checks import Array

type Sampler = Callable[[np.random.Generator, tuple[int, int]], Array]

# Optimizers keep and compare plain numbers. So that feasible points beat infeasible ones in all
# of them, an infeasible point gets a value above any feasible one, in proportion to its violation.
INFEASIBLE = 1e200
VIOLATION_RANGE = 1e50  # violations from its inverse up to it are distinguished
# If all variables are integers and all have converged.
MUTATIONS_PER_CANDIDATE = 1.5


class UpdateRule(Protocol):
    """What a run needs of its optimizer."""

    population_size: int

    def prepare(self, run: Run) -> None: ...

    def move(self, run: Run) -> Array: ...


def rank_by_feasibility(values: Array, violations: Array) -> Array:
    """Return values in which each infeasible candidate lies above INFEASIBLE, and NaN is worst."""
    feasible = np.where(abs(values) < INFEASIBLE, values, np.inf)
    ranks = VIOLATION_RANGE * violations.clip(10 / VIOLATION_RANGE, VIOLATION_RANGE)
    infeasible = np.where(violations < np.inf, INFEASIBLE * ranks, np.inf)
    return np.where(violations <= 0, feasible, infeasible)


class Run:
    """One search in progress, opened by :meth:`Optimizer.start`.

    Attributes
    ----------
    positions : ndarray of shape (population_size, n_dims)
        The latest generation.
    values : ndarray of shape (population_size,)
        The latest values told. NaN and infinities are failed evaluations, stored as ``inf``.
        An infeasible candidate has a value above 1e200, which grows with its violation.
    best_position : ndarray of shape (n_dims,)
        The best point ever evaluated. Only a strictly lower value replaces it.
    best_value : float
        Its value, on the same scale as `values`.
    history : list of float
        ``best_value`` after each generation.
    lower, upper : ndarray of shape (n_dims,)
        The bounds.
    max_iter : int
        Number of moves that the run will make.
    rng : numpy.random.Generator
        Source of all draws.
    memory : types.SimpleNamespace
        Storage for the optimizer's state, such as velocities.
    """

    def __init__(
        self,
        optimizer: UpdateRule,
        lower: Array,
        upper: Array,
        max_iter: int,
        rng: np.random.Generator,
        x0: ArrayLike | None,
        sampler: Sampler | None,
        is_integer: Array | None,
    ) -> None:
        self.lower = lower
        self.upper = upper
        self.max_iter = max_iter
        self.rng = rng
        self.memory = SimpleNamespace()
        self.history: list[float] = []
        self._optimizer = optimizer
        self._sampler = sampler
        self._shape = (int(optimizer.population_size), len(lower))
        # Clipping against full-size bounds is twice as fast as broadcasting.
        self._floor, self._ceiling = (np.full(self._shape, bound) for bound in (lower, upper))
        self._awaits_values = True
        self._is_integer = is_integer

        self.positions = self._clip_to_bounds(self.sample())
        if x0 is not None:
            self.positions[: len(np.atleast_2d(x0))] = x0
            # rounding may have crossed a bound
            self.positions = self._clip_to_bounds(self.positions)
        self.values = np.full(self._shape[0], np.inf)
        self.best_position = self._round_integers(self.positions[0])
        self.best_value = np.inf

    @property
    def n_iter(self) -> int:
        """Moves evaluated so far."""
        return max(len(self.history) - 1, 0)

    @property
    def n_evals(self) -> int:
        """Candidates evaluated so far."""
        return len(self.history) * self._shape[0]

    @property
    def progress(self) -> float:
        """Fraction of the moves already made, from 0 to 1."""
        return ((len(self.history) or 1) - 1) / (self.max_iter or 1)

    @property
    def done(self) -> bool:
        """Whether the last generation has been evaluated."""
        return len(self.history) > self.max_iter

    def ask(self) -> Array:
        """Return the candidates to evaluate. Until :meth:`tell`, it repeats them.

        Returns
        -------
        ndarray of shape (population_size, n_dims)
            A copy of the positions, one candidate per row.
        """
        if not self._awaits_values:
            if self.done:
                raise RuntimeError(f"This run has made all of its {self.max_iter} moves.")
            has_finite_best = self.best_value < np.inf
            moved = self._optimizer.move(self) if has_finite_best else self.sample()
            self.positions = self._clip_to_bounds(moved)
            if self._is_integer is not None:
                self._mutate_converged_integers(self._is_integer)
            self._awaits_values = True
        return self._round_integers(self.positions)

    def tell(self, values: ArrayLike, violations: ArrayLike | None = None) -> None:
        """Record the values of the candidates from :meth:`ask`.

        Parameters
        ----------
        values : array-like of shape (population_size,)
            Lower is better. NaN and infinities rank worst.
        violations : array-like of shape (population_size,), default=None
            By how much each candidate breaks the constraints. Those with 0 beat all others,
            whose `values` are ignored, and then less violation is better.
        """
        if not self._awaits_values:
            raise RuntimeError("tell() needs a new ask() first.")
        new_values = np.array(values, dtype=float)
        if new_values.shape != self.values.shape:
            raise ValueError(
                f"Expected one value per candidate, shape {self.values.shape}; "
                f"got {new_values.shape}."
            )
        if violations is not None:
            new_values = rank_by_feasibility(new_values, np.asarray(violations, dtype=float))
        is_first_finite = self.best_value == np.inf
        best = new_values.argmin()
        if not new_values.item(best) > -np.inf:  # argmin finds any NaN or -inf
            new_values[~np.isfinite(new_values)] = np.inf
            best = new_values.argmin()
        if (min_value := new_values.item(best)) < self.best_value:
            self.best_value = min_value
            self.best_position = self._round_integers(self.positions[best])
        self.values = new_values
        self._awaits_values = False
        self.history.append(self.best_value)
        if is_first_finite and min_value < np.inf:
            self._optimizer.prepare(self)

    def random(self, *shape: int) -> Array:
        """Return uniform draws from [0, 1), in the precision of the positions.

        Parameters
        ----------
        *shape : int
            Shape of the result.

        Returns
        -------
        ndarray
            Fresh draws, which the caller may overwrite.
        """
        return self.rng.random(shape, self.lower.dtype)

    def sample(self) -> Array:
        """Draw a population from the starting distribution.

        Returns
        -------
        ndarray of shape (population_size, n_dims)
            New positions.
        """
        if self._sampler is not None:
            return self._sampler(self.rng, self._shape)
        return self.lower + self.random(*self._shape) * (self.upper - self.lower)

    def _mutate_converged_integers(self, is_integer: Array) -> None:
        """Mutate, with a small probability, each integer variable on which all candidates agree.

        Otherwise it would never change again. This is the margin of Hamano et al. (2022).
        """
        is_converged = is_integer & (np.ptp(self.positions.round(), axis=0) == 0)
        probability = min(MUTATIONS_PER_CANDIDATE * is_integer.mean() / len(is_integer), 0.5)
        draws = self.random(*self._shape)
        steps = is_converged * ((draws < probability / 2) * 2 - (draws < probability))
        is_out = (self.positions + steps < self.lower) | (self.positions + steps > self.upper)
        self.positions = self._clip_to_bounds(self.positions + np.where(is_out, -steps, steps))

    def _round_integers(self, positions: Array) -> Array:
        if self._is_integer is None:
            return positions.copy()
        return np.where(self._is_integer, positions.round() + 0.0, positions)

    def _clip_to_bounds(self, positions: Array) -> Array:
        positions = np.asarray(positions, self._floor.dtype)
        if positions.shape != self._shape:
            raise ValueError(
                f"{type(self._optimizer).__name__} must produce positions of shape "
                f"{self._shape}; got {positions.shape}."
            )
        # Unlike clip, fmax also replaces a NaN coordinate.
        clipped = np.fmax(positions, self._floor)
        return np.minimum(clipped, self._ceiling, out=clipped)
