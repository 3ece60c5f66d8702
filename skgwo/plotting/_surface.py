"""A function's surface, with a swarm's path over it."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._checks import Array, Seed
from ..functions import BenchmarkFunction, get_function
from ..optimizers import Optimizer, minimize
from ._base import Display

GRID_SIZE = 100


class SurfaceDisplay(Display):
    """A function of two variables as a map or, on 3-D axes, as a landscape.

    Parameters
    ----------
    grid : ndarray of shape (3, n, n)
        The two coordinates and the value at each grid point.
    swarm : ndarray of shape (n_points, 3), default=None
        Coordinates and value of every evaluated candidate.
    path : ndarray of shape (n_generations, 3), default=None
        The same for the best point after each generation.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes drawn on.
    figure_ : matplotlib Figure
        Their figure.
    """

    def __init__(self, grid: Array, swarm: Array | None = None, path: Array | None = None) -> None:
        self.grid = grid
        self.swarm = swarm
        self.path = path

    @classmethod
    def from_function(
        cls,
        function: str | BenchmarkFunction | Callable[[Array], float],
        bounds: ArrayLike | None = None,
        *,
        optimizer: str | Optimizer | None = "gwo",
        max_iter: int = 30,
        random_state: Seed = 0,
        ax: Any = None,
    ) -> Self:
        """Plot a function, and run an optimizer on what is shown.

        A test function of more than two dimensions is cut along its first two, through its
        minimizer.

        Parameters
        ----------
        function : str, BenchmarkFunction or callable
            A test function or its name, or your own function of one point.
        bounds : array-like of shape (2, 2), default=None
            The region to show. Required for your own function.
        optimizer : str, Optimizer or None, default="gwo"
            The swarm to draw; None draws the surface alone.
        max_iter : int, default=30
            Moves of the swarm.
        random_state : int, Generator, RandomState or None, default=0
            Seed of the swarm.
        ax : matplotlib Axes, default=None
            Where to draw; a new figure by default.

        Returns
        -------
        SurfaceDisplay
            The drawn display.
        """
        fun = get_function(function) if isinstance(function, str) else function
        if bounds is None and isinstance(fun, BenchmarkFunction):
            bounds = fun.bounds[:2]
        limits = np.asarray(bounds, dtype=float)
        if limits.shape != (2, 2):
            raise ValueError(f"bounds must be two (low, high) pairs; got {bounds!r}.")

        def evaluate_points(points: Array) -> Array:
            if not isinstance(fun, BenchmarkFunction):
                return np.array([fun(point) for point in points.copy()], dtype=float)
            rest = np.tile(fun.minimizer[2:], (len(points), 1))
            return np.asarray(fun(np.hstack((points, rest))))

        def append_values(points: Array) -> Array:
            return np.column_stack((points, evaluate_points(points)))

        mesh = np.meshgrid(*(np.linspace(low, high, GRID_SIZE) for low, high in limits))
        grid = append_values(np.reshape(mesh, (2, -1)).T).T.reshape(3, GRID_SIZE, GRID_SIZE)
        if optimizer is None:
            return cls(grid).plot(ax)
        bests: list[Array] = []
        result = minimize(
            evaluate_points,
            limits,
            optimizer,
            max_iter=max_iter,
            vectorized=True,
            callback=lambda best: bests.append(np.append(best.x, best.fun)),
            keep_positions=True,
            random_state=random_state,
        )
        return cls(grid, append_values(result.positions.reshape(-1, 2)), np.array(bests)).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw the surface, the candidates as dots and the best point's path as a line.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; a new figure by default.

        Returns
        -------
        SurfaceDisplay
            This display.
        """
        ax = self._use_axes(ax)
        x1, x2, values = self.grid
        values = np.ma.masked_invalid(values)
        n_axes = 3 if ax.name == "3d" else 2
        if n_axes == 3:
            ax.plot_surface(x1, x2, values, cmap="viridis", linewidth=0)
        else:
            ax.figure.colorbar(ax.contourf(x1, x2, values, levels=30), ax=ax, label="Value")
        if self.swarm is not None and self.path is not None:
            swarm = self.swarm.T[:n_axes]
            path = self.path.T[:n_axes]
            ax.plot(*swarm, ".", color="white", mec="gray", mew=0.3, zorder=3, label="Candidates")
            ax.plot(*path, "o-", color="red", markersize=4, zorder=4, label="Best so far")
            ax.legend(fontsize="small", facecolor="lightgray")
        ax.set(xlabel="$x_1$", ylabel="$x_2$")
        return self
