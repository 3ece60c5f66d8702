"""The table of neuron rules."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import is_classifier

from .._checks import Array
from .._diagnostics._neuron_rules import Condition
from .._features import FeatureMap
from .._parsing import Column
from .._wrappers import unwrap_model

# Cycles start with 1970, on a Thursday.
PHASES = {
    "hour": [str(hour) for hour in range(24)],
    "weekday": ["Thursday", "Friday", "Saturday", "Sunday", "Monday", "Tuesday", "Wednesday"],
    "month": ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"],
}


def describe_neurons(model: Any, X: ArrayLike | None = None, *, target: int = 0) -> pd.DataFrame:
    """Say which rows each neuron stands for, and what the model predicts for them.

    Parameters
    ----------
    model : estimator
        A fitted network, which may be :doc:`wrapped </deployment>`. After a step that mixes
        columns, such as PCA, the columns are that step's outputs.
    X : {array-like, DataFrame, sparse matrix}, default=None
        Rows from which to name each neuron's most typical one.
    target : int, default=0
        For a regressor with several targets, the one to describe.

    Returns
    -------
    DataFrame
        One row per neuron, the largest first.

        ``share``
            Its fraction of the training rows, each of which is split by activation.
        ``votes_for``, ``strength``
            What the whole model predicts for *its rows*, against the average row: the class whose
            mean probability rises most, and by how much. For a regressor, "higher" or "lower",
            and by how much in the target's units. Its rows are those that meet ``where`` and are
            predicted like the ones on which it is most active.
        ``its_rows``
            The fraction of that class among them, or their mean target.
        ``where``
            Up to three conditions for the rows on which it is most active, each as wide as the
            model predicts alike.
        ``typical_row``
            With `X`, the label or position of the row on which it is most active.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skgwo import GWORBFClassifier
    >>> from skgwo.inspection import describe_neurons
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> describe_neurons(GWORBFClassifier(3, random_state=0).fit(X, y)).columns.tolist()
    ['share', 'votes_for', 'strength', 'its_rows', 'where']
    """
    unwrapped = unwrap_model(model, "describe_neurons")
    model = unwrapped.estimator
    rules = model._get_summary("describe_neurons").rules
    table = pd.DataFrame({"share": [rule.fraction for rule in rules]}).rename_axis("neuron")
    outcomes = np.array([rule.outcome for rule in rules])
    lifts = np.array([rule.lift for rule in rules])
    if is_classifier(model):
        favored = lifts.argmax(axis=1)
        table["votes_for"] = model.classes_[favored]
        table["strength"] = lifts.max(axis=1)
        fractions = outcomes[np.arange(len(table)), favored]
        table["its_rows"] = list(
            map("{:.0%} {}".format, fractions, model.classes_[favored], strict=True)
        )
    else:
        lift = lifts[:, _check_output(target, lifts)]
        table["votes_for"] = np.where(lift > 0, "higher", "lower")
        table["strength"] = abs(lift)
        means = outcomes[:, target]
        means = np.where(abs(means) > 1e-12 * abs(means).max(), means, 0)  # removes rounding error
        table["its_rows"] = [f"mean {format_number(mean)}" for mean in means]
    _, names, preprocessor = unwrapped.split_at_explained_columns()
    features = model.network_.features

    def format_rule(conditions: list[Condition]) -> str:
        texts = []
        for condition in conditions:
            name = names[preprocessor.sources[condition.column]]
            unscale = partial(preprocessor.invert_scaling, output_index=condition.column)
            texts.append(_format_condition(condition, name, features, unscale))
        return "; ".join(texts) or "no single column"

    table["where"] = [format_rule(rule.conditions) for rule in rules]
    if X is not None:
        best = model.network_.hidden(unwrapped.parse_rows(X)).argmax(axis=0)
        table["typical_row"] = X.index[best].tolist() if isinstance(X, pd.DataFrame) else best
    return table.sort_values("share", ascending=False, kind="stable")


def _check_output(target: Any, lifts: Array) -> int:
    if target not in range(lifts.shape[1]):
        raise ValueError(f"target must be an integer below {lifts.shape[1]}; got {target!r}.")
    return target


def _format_condition(
    condition: Condition,
    name: str,
    features: FeatureMap,
    unscale: Callable[[Array], Array] = np.asarray,
) -> str:
    column = features.columns.get(condition.column, Column())
    if condition.kind != "range":
        if condition.kind == "category":
            labels = ["missing" if value is None else str(value) for value in column.categories]
        elif condition.kind == "id":
            keys = unscale(features.get_lookup(condition.column, "id").keys)
            labels = [format_number(key, 12) for key in keys]
        else:
            cycle = "month" if condition.kind == "twelfth" else condition.kind
            name = f"the {cycle} of {name}"
            labels = PHASES[cycle]
        other = "a rare value" if condition.kind == "category" else "missing"
        selected = [[*labels, other][int(index)] for index in condition.values]
        excluded = [label for index, label in enumerate(labels) if index not in condition.values]
        if 0 < len(excluded) < len(selected):
            return f"{name} is {'neither' if excluded[1:] else 'not'} {' nor '.join(excluded)}"
        return f"{name} is {' or '.join(selected)}"
    values = column.decode_values(unscale(np.array(condition.values, dtype=float)))
    if not values:
        return f"{name} is missing"
    if column.kind == "number":
        digits = next(
            (n for n in range(4, 17) if len({format_number(v, n) for v in values}) > 1), 4
        )
        values = [format_number(value, digits) for value in values]
    low, high = (str(value).removesuffix(" 00:00:00") for value in values)
    return f"{name} is {low}" if low == high else f"{name} is {low} to {high}"


def format_number(value: float, digits: int = 4) -> str:
    """Round to `digits` significant digits, but never round the integer part."""
    return f"{value:.0f}" if 10 ** (digits - 1) <= abs(value) < 1e15 else f"{value:.{digits}g}"
