"""Distributions of scores."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd

from .._checks import Array
from ..comparison._results import compute_optimum_errors, select_metric
from ._base import Display, escape_math, get_value_label, group_runs_by_method


class ScoreDisplay(Display):
    """One box per method, with a dot per run and a diamond at the mean.

    Parameters
    ----------
    scores : dict
        For each method, the results of its runs.
    xlabel : str, default="Score"
        Label of the horizontal axis.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes drawn on.
    figure_ : matplotlib Figure
        Their figure.
    """

    def __init__(self, scores: Mapping[str, Array], xlabel: str = "Score") -> None:
        self.scores = scores
        self.xlabel = xlabel

    @classmethod
    def from_results(
        cls,
        results: pd.DataFrame,
        problem: str | None = None,
        *,
        metric: str | None = None,
        ax: Any = None,
    ) -> Self:
        """Plot one problem of a comparison.

        Parameters
        ----------
        results : DataFrame
            From either function of :mod:`skgwo.comparison`.
        problem : str, default=None
            Which problem, if there are several.
        metric : str, default=None
            A held-out score to use instead: ``"test_score"``, or one of several scorers' names.
        ax : matplotlib Axes, default=None
            Where to draw; a new figure by default.

        Returns
        -------
        ScoreDisplay
            The drawn display.
        """
        results = select_metric(results, metric)
        column = "score" if "score" in results.columns else "value"
        methods = group_runs_by_method(results, problem, column)
        scores = {
            method: compute_optimum_errors(runs).to_numpy() for method, runs in methods.items()
        }
        label = "Held-out score" if column == "score" else get_value_label(methods)
        return cls(scores, label).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw the boxes.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; a new figure by default.

        Returns
        -------
        ScoreDisplay
            This display.
        """
        ax = self._use_axes(ax)
        ax.boxplot(
            list(self.scores.values()),
            tick_labels=[escape_math(name) for name in self.scores],
            orientation="horizontal",
            widths=0.6,
            showfliers=False,
            showmeans=True,
            medianprops={"color": "black"},
            meanprops={"marker": "D", "markerfacecolor": "white", "markeredgecolor": "black"},
        )
        for level, values in enumerate(self.scores.values(), start=1):
            jitter = np.linspace(-0.2, 0.2, len(values) + 2)[1:-1]
            ax.scatter(values, level + jitter, s=14, alpha=0.6)
        ax.set(xlabel=escape_math(self.xlabel), ylim=(len(self.scores) + 0.5, 0.5))
        return self
