"""Convergence curves, and the fraction of targets reached."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .._checks import Array
from .._wrappers import unwrap_model
from ..comparison._results import compute_optimum_errors, read_curve
from ._base import Display, add_legend, escape_math, get_value_label, group_runs_by_method


class ConvergenceDisplay(Display):
    """The best value so far against evaluations: the median run, in its interquartile band.

    Parameters
    ----------
    curves : dict
        For each method, a list of runs, each a pair of arrays ``(n_evals, values)``.
    ylabel : str, default="Best value"
        Label of the vertical axis.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes drawn on.
    figure_ : matplotlib Figure
        Their figure.
    lines_ : list of Line2D
        Each method's median.
    """

    def __init__(
        self, curves: Mapping[str, Sequence[tuple[Any, Any]]], ylabel: str = "Best value"
    ) -> None:
        self.curves = curves
        self.ylabel = ylabel

    @classmethod
    def from_results(
        cls, results: pd.DataFrame, problem: str | None = None, *, ax: Any = None
    ) -> Self:
        """Plot one problem of a comparison, as the error to its optimum if that is known.

        Parameters
        ----------
        results : DataFrame
            From either function of :mod:`skgwo.comparison`. Of estimators, it shows the
            networks' training losses.
        problem : str, default=None
            Which problem, if there are several.
        ax : matplotlib Axes, default=None
            Where to draw; a new figure by default.

        Returns
        -------
        ConvergenceDisplay
            The drawn display.
        """
        methods = group_runs_by_method(results, problem, "history")
        curves = {
            method: [
                (read_curve(n_evals), compute_optimum_errors(runs, read_curve(values)))
                for n_evals, values in zip(runs["history_nfev"], runs["history"], strict=True)
            ]
            for method, runs in methods.items()
        }
        ylabel = "Training loss" if "score" in results.columns else get_value_label(methods)
        return cls(curves, ylabel).plot(ax)

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Any = None) -> Self:
        """Plot the training loss of fitted networks.

        Parameters
        ----------
        estimator : estimator or dict
            A fitted network, or a dict from names to a network or to a list of runs.
        ax : matplotlib Axes, default=None
            Where to draw; a new figure by default.

        Returns
        -------
        ConvergenceDisplay
            The drawn display.
        """

        def get_network(model: Any) -> Any:
            return unwrap_model(model, "ConvergenceDisplay").estimator

        named = estimator
        if not isinstance(estimator, Mapping):
            named = {get_network(estimator).optimizer: estimator}
        curves = {}
        for name, item in named.items():
            models = map(get_network, item if isinstance(item, list | tuple) else [item])
            curves[str(name)] = [(model.evaluation_curve_, model.loss_curve_) for model in models]
        return cls(curves, "Training loss").plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw the curves, on a log scale if they are not negative and span a factor of 20.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; a new figure by default.

        Returns
        -------
        ConvergenceDisplay
            This display.
        """
        ax = self._use_axes(ax)
        self.lines_ = []
        for runs in self.curves.values():
            n_evals, (low, median, high) = _compute_quartiles(runs)
            (line,) = ax.plot(n_evals, median, marker="o" if len(n_evals) == 1 else None)
            ax.fill_between(n_evals, low, high, color=line.get_color(), alpha=0.2, linewidth=0)
            self.lines_.append(line)
        medians = np.concatenate([line.get_ydata() for line in self.lines_])
        if np.nanmin(medians) >= 0 and np.nanmax(medians) > 20 * np.nanmin(medians):
            ax.set_yscale("log")
        ax.locator_params(axis="x", nbins=4)
        ax.set(xlabel="Evaluations", ylabel=escape_math(self.ylabel))
        add_legend(ax, self.lines_, list(self.curves))
        return self


def _compute_quartiles(runs: Sequence[tuple[Any, Any]]) -> tuple[Array, Array]:
    """Put the runs on one grid, where each holds its last value until its next."""
    curves = [pd.Series(values, index=n_evals).groupby(level=0).last() for n_evals, values in runs]
    table = pd.concat(curves, axis=1)
    table = table.sort_index().ffill().replace(np.inf, np.nan)
    return table.index.to_numpy(), np.quantile(table, (0.25, 0.5, 0.75), axis=1)


class TargetDisplay(Display):
    """The fraction of all (run, target) pairs that each method has reached, as in COCO.

    Parameters
    ----------
    curves : dict
        For each method, a pair of arrays ``(n_evals, fractions)``.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes drawn on.
    figure_ : matplotlib Figure
        Their figure.
    lines_ : list of Line2D
        Each method's curve.
    """

    def __init__(self, curves: Mapping[str, tuple[Array, Array]]) -> None:
        self.curves = curves

    @classmethod
    def from_results(
        cls, results: pd.DataFrame, *, targets: ArrayLike | None = None, ax: Any = None
    ) -> Self:
        """Plot all problems of a comparison together. A failed run reaches no target.

        Parameters
        ----------
        results : DataFrame
            From :func:`~skgwo.comparison.compare_optimizers`, on problems with known optima.
        targets : array-like, default=None
            Errors to the optimum. By default 51, evenly from 1e2 to 1e-8 on a log scale.
        ax : matplotlib Axes, default=None
            Where to draw; a new figure by default.

        Returns
        -------
        TargetDisplay
            The drawn display.
        """
        if "optimum" not in results.columns or results["optimum"].isna().any():
            raise ValueError("Targets need each problem's optimum: pass (fun, bounds, optimum).")
        errors = np.logspace(2, -8, 51) if targets is None else np.ravel(targets)
        curves = {}
        for method, runs in results.groupby("method", sort=False, observed=True):
            hit_times = [np.empty(0)]
            for run in runs[runs["history"].notna()].itertuples():
                reached = read_curve(run.history)[:, None] - run.optimum <= errors
                hit_times.append(
                    read_curve(run.history_nfev)[reached.argmax(axis=0)[reached.any(axis=0)]]
                )
            times = np.sort(np.concatenate(hit_times))
            n_evals = np.unique(np.append(times, results["n_evals"].max()))
            fractions = np.searchsorted(times, n_evals, side="right") / (len(runs) * len(errors))
            curves[str(method)] = n_evals, fractions
        return cls(curves).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw the curves against evaluations on a log scale.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; a new figure by default.

        Returns
        -------
        TargetDisplay
            This display.
        """
        ax = self._use_axes(ax)
        self.lines_ = [ax.step(*curve, where="post")[0] for curve in self.curves.values()]
        ax.set(
            xscale="log", ylim=(0, None), xlabel="Evaluations", ylabel="Fraction of targets reached"
        )
        add_legend(ax, self.lines_, list(self.curves))
        return self
