"""Accuracy against size, for the candidates of a flash budget search."""

from typing import Any, Self

from sklearn.utils.validation import check_is_fitted

from .._checks import Array
from ._base import Display, escape_math


class FlashBudgetDisplay(Display):
    """The cross-validated accuracy and the size of each candidate of a search.

    Parameters
    ----------
    sizes : ndarray of shape (n_candidates,)
        The bytes of flash.
    scores : ndarray of shape (n_candidates,)
        The held-out scores.
    best_index : int
        The candidate to mark.
    max_bytes : int
        The budget.
    ylabel : str, default="Score"
        Label of the vertical axis.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes drawn on.
    figure_ : matplotlib Figure
        Their figure.
    """

    def __init__(
        self, sizes: Array, scores: Array, best_index: int, max_bytes: int, ylabel: str = "Score"
    ) -> None:
        self.sizes = sizes
        self.scores = scores
        self.best_index = best_index
        self.max_bytes = max_bytes
        self.ylabel = ylabel

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Any = None) -> Self:
        """Plot the accuracy, or a regressor's R2, of a search's candidates.

        The search selects by its `scoring`, so its choice need not be the highest point.

        Parameters
        ----------
        estimator : FlashBudgetSearchCV
            The fitted search.
        ax : matplotlib Axes, default=None
            Where to draw; a new figure by default.

        Returns
        -------
        FlashBudgetDisplay
            The drawn display.
        """
        check_is_fitted(estimator, "flash_bytes_")
        results = estimator.cv_results_
        metric = "accuracy" if "mean_test_accuracy" in results else "R2"
        return cls(
            results["mean_flash_bytes"],
            results[f"mean_test_{metric.lower()}"],
            estimator.best_index_,
            estimator.max_bytes,
            f"Cross-validated {metric}",
        ).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw the candidates as dots, the selected one in a ring, and the budget as a line.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; a new figure by default.

        Returns
        -------
        FlashBudgetDisplay
            This display.
        """
        ax = self._use_axes(ax)
        ax.plot(self.sizes, self.scores, "o", label="Candidates")
        best = self.sizes[self.best_index], self.scores[self.best_index]
        ax.plot(*best, "ko", markersize=14, fillstyle="none", label="Selected")
        ax.axvline(self.max_bytes, color="0.4", linestyle="--", label="Budget")
        ax.set(xlabel="Flash on an AVR, code included (bytes)", ylabel=escape_math(self.ylabel))
        ax.legend()
        return self
