"""A waterfall plot of the Shapley values of one prediction."""

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.base import is_classifier

from .._checks import check_integer
from .._wrappers import unwrap_model
from ..inspection import contributions
from ..inspection._contributions import to_data_frame
from ..inspection._neuron_table import format_number
from ._base import Display, escape_math

MAX_LABEL = 40  # characters


class WaterfallDisplay(Display):
    """A step for each column, from the baseline to one row's output.

    Parameters
    ----------
    parts : Series
        One row of :func:`~skgwo.inspection.contributions` by column, with the baseline last.
    values : array-like
        The row's own value in each column.
    xlabel : str, default="Output"
        Label of the horizontal axis.
    title : str, default=""
        What the output means.
    threshold : float, default=None
        The output above which the class is predicted, to mark with a line.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes drawn on.
    figure_ : matplotlib Figure
        Their figure.
    bars_ : BarContainer
        The steps, from the top down.
    """

    def __init__(
        self,
        parts: pd.Series,
        values: Any,
        xlabel: str = "Output",
        title: str = "",
        threshold: float | None = None,
    ) -> None:
        self.parts = parts
        self.values = values
        self.xlabel = xlabel
        self.title = title
        self.threshold = threshold

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: ArrayLike,
        *,
        background: ArrayLike,
        output: Any = None,
        max_columns: int = 10,
        ax: Any = None,
    ) -> Self:
        """Explain one row.

        Parameters
        ----------
        estimator : estimator
            A fitted network, which may be :doc:`wrapped </deployment>`.
        X : {array-like, DataFrame, sparse matrix} of shape (1, n_features)
            The row, such as ``X.iloc[[7]]``.
        background : {array-like, DataFrame, sparse matrix}
            The rows to compare with, such as the training rows.
        output : label or int, default=None
            The class or the target to explain. By default the predicted class, or target 0.
        max_columns : int, default=10
            The maximum number of separate columns. The others are summed in one step.
        ax : matplotlib Axes, default=None
            Where to draw; a new figure by default.

        Returns
        -------
        WaterfallDisplay
            The drawn display.
        """
        if len(shape := np.shape(X)) < 2 or shape[0] != 1:
            raise ValueError(f"X must be a table of one row, such as X.iloc[[0]]; got {shape}.")
        parts = contributions(estimator, X, by="column", background=background).iloc[0]
        unwrapped = unwrap_model(estimator, "WaterfallDisplay")
        estimator = unwrapped.estimator
        has_classes = is_classifier(estimator)
        is_log = estimator.network_.link == "log"
        predict = estimator.predict_proba if has_classes else estimator.predict
        predicted = predict(unwrapped.transform_rows(X)).ravel()
        cutoff = unwrapped.rule and unwrapped.rule.cutoff
        outputs = list(estimator.classes_ if has_classes else range(len(predicted)))
        if output is None:
            by_maximum = predicted.argmax() * has_classes
            output = outputs[by_maximum if cutoff is None else int(parts.sum() > cutoff)]
        if output not in outputs:
            raise ValueError(f"output must be one of {list(map(str, outputs))}; got {output!r}.")
        index = outputs.index(output)
        if parts.index.nlevels > 1:
            parts = parts.xs(outputs[index])
        elif has_classes and index == 0:
            parts = -parts
        if has_classes:
            xlabel = f"{'Log odds' if len(outputs) == 2 else 'Logit'} of {output}"
            title = f"Probability of {output}: {predicted[index]:.1%}"
            title += f", from a baseline of {expit(parts.iloc[-1]):.1%}" * (len(outputs) == 2)
        else:
            xlabel = "Logarithm of the prediction" if is_log else "Prediction"
            title = f"Prediction: {format_number(predicted[index])}"
            if is_log:
                title += f", from a baseline of {format_number(np.exp(parts.iloc[-1]))}"
        explained = unwrapped.split_at_explained_columns()[0].transform_rows(X)
        values = to_data_frame(explained).astype(object).iloc[0].tolist()
        threshold = None if cutoff is None else cutoff if index else -cutoff
        return cls(parts, values, xlabel, title, threshold).plot(ax, max_columns=max_columns)

    def plot(self, ax: Any = None, *, max_columns: int = 10) -> Self:
        """Draw the steps, the largest first.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; a new figure by default.
        max_columns : int, default=10
            The maximum number of separate columns. The others are summed in one step.

        Returns
        -------
        WaterfallDisplay
            This display.
        """
        check_integer("max_columns", max_columns, 1)
        parts = self.parts.to_numpy()[:-1]
        baseline = self.parts.iloc[-1]
        order = (-abs(parts)).argsort(kind="stable")
        displayed, rest = np.split(order, [min(max_columns, int(np.count_nonzero(parts)))])
        steps = parts[displayed]
        values = list(self.values)
        labels = [
            f"{self.parts.index[index]} = {_format_value(values[index])}" for index in displayed
        ]
        if len(rest):
            steps = np.append(steps, parts[rest].sum())
            labels.append(f"{len(rest)} other column{'s' * (len(rest) > 1)}")

        is_new_figure = ax is None
        ax = self._use_axes(ax)
        if is_new_figure:
            self.figure_.set_size_inches(8, 1.8 + 0.35 * len(steps))
        ends = baseline + np.append(0, steps).cumsum()
        positions = np.arange(len(steps) + 2)
        colors = np.where(steps > 0, "C3", "C0")
        self.bars_ = ax.barh(positions[1:-1], steps, left=ends[:-1], color=colors, height=0.7)
        notes = [f"{'+' * bool(step > 0)}{format_number(step, 3)}" for step in steps]
        ax.bar_label(self.bars_, notes, padding=3, fontsize="small")
        ax.vlines(ends, positions[:-1], positions[1:], color="gray", linewidth=0.8, zorder=0)
        ax.plot(ends[[0, -1]], positions[[0, -1]], "ko")
        if self.threshold is not None:
            label = f"Threshold: {format_number(self.threshold, 3)} ({expit(self.threshold):.1%})"
            line = ax.axvline(self.threshold, color="black", linestyle="--", label=label)
            ax.legend(handles=[line], fontsize="small")
        labels = [f"Baseline: {format_number(ends[0], 3)}", *labels]
        labels.append(f"This row: {format_number(ends[-1], 3)}")
        ax.set_yticks(positions, list(map(escape_math, labels)))
        ax.use_sticky_edges = False
        ax.margins(x=0.15)
        ax.set(
            xlabel=escape_math(self.xlabel),
            title=escape_math(self.title),
            ylim=(positions[-1] + 0.5, -0.5),
        )
        return self


def _format_value(value: Any) -> str:
    if pd.isna(value):
        return "missing"
    text = f"{value:.10g}" if isinstance(value, float) else str(value).removesuffix(" 00:00:00")
    if isinstance(value, float | np.floating) and len(text) > 8:
        text = format_number(float(value))
    return text if len(text) <= MAX_LABEL else text[: MAX_LABEL - 3] + "..."
