"""What all displays share."""

from typing import Any

import pandas as pd

from .._checks import import_extra


class Display:
    """Holds numbers; ``plot`` draws them and keeps the axes and the figure."""

    def _use_axes(self, ax: Any, projection: str | None = None) -> Any:
        pyplot = import_extra("matplotlib.pyplot", "plot")
        if ax is None:
            ax = pyplot.figure(layout="constrained").add_subplot(projection=projection)
        elif projection is not None and ax.name != projection:
            raise ValueError(f"This plot needs axes made with projection={projection!r}.")
        self.ax_ = ax
        self.figure_ = ax.figure
        return ax


def escape_math(text: Any) -> str:
    """Keep matplotlib from reading a user's label as mathematics."""
    return str(text).replace("$", r"\$")


def add_legend(ax: Any, handles: list[Any], labels: list[Any]) -> None:
    """Add a legend that also shows labels with a leading underscore."""
    legend = ax.legend(handles, ["label"] * len(labels), fontsize="small")
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(escape_math(label))


def group_runs_by_method(results: pd.DataFrame, problem: str | None, column: str) -> dict[str, Any]:
    """Split the runs of one problem that did not fail by method."""
    if column not in results.columns:
        raise ValueError(f"These results have no {column!r} column.")
    problems = results["problem"].unique().tolist()
    if problem is None and len(problems) == 1:
        problem = problems[0]
    if problem not in problems:
        raise ValueError(f"Choose a problem from {problems}; got {problem!r}.")
    runs = results[(results["problem"] == problem) & results[column].notna()]
    if runs.empty:
        raise ValueError(f"Every run on {problem!r} failed.")
    return dict(iter(runs.groupby("method", sort=False, observed=True)))


def get_value_label(methods: dict[str, Any]) -> str:
    """Name what `compute_optimum_errors` gives for the runs of one problem."""
    runs = next(iter(methods.values()))
    is_known = "optimum" in runs.columns and runs["optimum"].notna().all()
    return "Error to the optimum" if is_known else "Best value"
