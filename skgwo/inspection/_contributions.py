"""Splitting each row's output by neuron or by column."""

import math
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import is_classifier

from .._checks import Array, check_array_size, import_extra
from .._estimators import Model
from .._features import Matrix, Points, convert_storage, hash_rows
from .._parsing import split_table
from .._wrappers import UnwrappedModel, unwrap_model
from ._shapley import compute_shapley_values

MIN_BACKGROUND = 10
MAX_BACKGROUND = 100  # rows, if they come from X


def contributions(
    model: Any,
    X: ArrayLike,
    *,
    by: Literal["neuron", "column"] = "neuron",
    background: ArrayLike | None = None,
) -> pd.DataFrame:
    """Split each row's output over the neurons, or over the columns.

    Parameters
    ----------
    model : estimator
        A fitted network, which may be :doc:`wrapped </deployment>`. After a step that mixes
        columns, such as PCA, the columns are that step's outputs.
    X : {array-like, DataFrame, sparse matrix} of shape (n_samples, n_features)
        The rows.
    by : {"neuron", "column"}, default="neuron"
        "column" gives each column's exact interventional Shapley value.
    background : {array-like, DataFrame, sparse matrix}, default=None
        For ``by="column"``, the rows to compare with, all of which are used. None is a fixed
        sample of up to 100 rows of `X`, which must then have at least 10.

    Returns
    -------
    DataFrame
        One row per row of `X`. The columns are "neuron 0", "neuron 1", ... and "linear", or those
        of `X`, and last the "baseline". They sum to a classifier's ``decision_function`` or a
        regressor's ``predict``, or to its logarithm for ``loss="poisson"``. Where those have
        several columns, these come once for each class or target, which is the first level of
        the columns: ``contributions(model, X)[label]`` selects one.

    Examples
    --------
    >>> import numpy as np
    >>> from skgwo import GWORBFClassifier
    >>> from skgwo.datasets import load_sonar
    >>> from skgwo.inspection import contributions
    >>> X, y = load_sonar(return_X_y=True)
    >>> model = GWORBFClassifier(random_state=0).fit(X, y)
    >>> parts = contributions(model, X[:5], by="column", background=X)
    >>> np.allclose(parts.sum(axis=1), model.decision_function(X[:5]))
    True
    """
    unwrapped = unwrap_model(model, "contributions")
    model = unwrapped.estimator
    if by not in ("neuron", "column"):
        raise ValueError(f"by must be 'neuron' or 'column'; got {by!r}.")
    rows = unwrapped.parse_rows(X)
    if by == "column":
        leading, names, preprocessor = unwrapped.split_at_explained_columns()
        if isinstance(X, pd.DataFrame) and not leading.steps:
            names = list(X.columns)
        shape = rows.shape[0], len(model.intercept_), len(names) + 1
        check_array_size(f"Explaining {shape[0]:,} rows", math.prod(shape), "Pass fewer at a time.")
        selected = _split_by_column(model, rows, _select_background(unwrapped, rows, background))
        parts = np.zeros(shape)
        parts[:, :, np.append(preprocessor.sources, -1)] = selected
    elif background is None:
        parts = model.network_.parts(rows)
        names = [*(f"neuron {index}" for index in range(model.n_centers_)), "linear"]
    else:
        raise ValueError("background is for by='column'.")
    if model.network_.link == "asinh":
        parts = _rescale_to_predictions(parts, model)
    baseline = "baseline"
    while baseline in names:
        baseline += "_"
    names.append(baseline)

    index = X.index if isinstance(X, pd.DataFrame) else None
    if is_classifier(model) and len(model.classes_) == 2:
        return pd.DataFrame(parts[:, 1] - parts[:, 0], index, names)
    if not is_classifier(model) and model.target_ndim_ == 1:
        return pd.DataFrame(parts[:, 0], index, names)
    outputs = model.classes_ if is_classifier(model) else range(parts.shape[1])
    columns = pd.MultiIndex.from_product((outputs, names), names=("output", "part"))
    return pd.DataFrame(parts.reshape(len(parts), -1), index, columns)


def to_shap(model: Any, X: ArrayLike, *, background: ArrayLike | None = None) -> Any:
    """Return the contributions by column in the form that SHAP's plots take.

    Parameters
    ----------
    model : estimator
        A fitted network, which may be :doc:`wrapped </deployment>`. After a step that mixes
        columns, such as PCA, the columns are that step's outputs.
    X : {array-like, DataFrame, sparse matrix} of shape (n_samples, n_features)
        The rows.
    background : {array-like, DataFrame, sparse matrix}, default=None
        As for :func:`contributions`.

    Returns
    -------
    shap.Explanation
        Of shape (n_samples, n_features), with a third axis if there are several outputs.
    """
    shap = import_extra("shap", "shap")
    table = contributions(model, X, by="column", background=background)
    parts = table.to_numpy()
    outputs = None
    if table.columns.nlevels > 1:
        outputs = list(map(str, table.columns.unique("output")))
        parts = parts.reshape(len(parts), len(outputs), -1).transpose(0, 2, 1)
    unwrapped = unwrap_model(model, "to_shap")
    leading, names, preprocessor = unwrapped.split_at_explained_columns()
    frame = to_data_frame(leading.transform_rows(X))
    # SHAP colors by number, so the columns that the network reads get its codes and seconds.
    rows = frame.apply(pd.to_numeric, errors="coerce").to_numpy(float, copy=True, na_value=np.nan)
    parsed = convert_storage(unwrapped.parse_rows(X), False)
    indices = list(unwrapped.estimator.network_.features.columns)
    rows[:, preprocessor.sources[indices]] = parsed[:, indices]
    is_numeric = all(isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in frame.dtypes)
    labels = frame.astype(object).where(frame.notna(), "missing").map(_format_value)
    return shap.Explanation(
        parts[:, :-1],
        parts[:, -1],
        data=rows,
        display_data=None if is_numeric else labels.to_numpy(object),
        feature_names=names,
        output_names=outputs,
    )


def _format_value(value: Any) -> Any:
    return value if isinstance(value, int | float) else str(value)


def to_data_frame(X: Any) -> pd.DataFrame:
    """Return any table or matrix with its values as the user gave them."""
    table = split_table(X, always=True)
    return pd.concat(table, axis=1) if table else pd.DataFrame(convert_storage(X, False))


def _rescale_to_predictions(parts: Array, model: Model) -> Array:
    """Scale each row's parts by the secant of the inverse link, from its baseline to its output."""
    change = parts[:, :, :-1].sum(axis=2)
    baseline = parts[:, :, -1]
    # sinh(a + d) - sinh(a) = 2 cosh(a + d / 2) sinh(d / 2), which does not cancel for a small d.
    ratio = np.divide(np.sinh(change / 2), change / 2, out=np.ones_like(change), where=change != 0)
    rescaled = (
        parts * (model.network_.link_width * np.cosh(baseline + change / 2) * ratio)[..., None]
    )
    rescaled[:, :, -1] = model.network_.invert_link(baseline)
    return rescaled


def _select_background(model: UnwrappedModel, rows: Matrix, background: ArrayLike | None) -> Matrix:
    if background is not None:
        return model.parse_rows(background)
    if (n_rows := rows.shape[0]) < MIN_BACKGROUND:
        raise ValueError(
            f"X is too short to serve as its own background: it has {n_rows} of the "
            f"{MIN_BACKGROUND} rows needed. Pass background=, such as 100 of the training rows."
        )
    # Systematic sampling by hash is invariant to row order, and keeps duplicates in proportion.
    size = min(n_rows, MAX_BACKGROUND)
    return rows[hash_rows(rows).argsort()[(2 * np.arange(size) + 1) * n_rows // (2 * size)]]


def _split_by_column(model: Model, rows: Matrix, background: Matrix) -> Array:
    network = model.network_
    n_columns = network.features.n_columns
    n_rows = rows.shape[0]
    n_background = background.shape[0]
    check_array_size(
        f"Explaining {n_rows:,} rows against {n_background:,} others",
        n_background * max(n_columns, n_rows),
        "Pass fewer rows at a time, or a smaller background.",
    )
    background_points = network.features.transform(background, is_sparse=False)

    def split_outputs(points: Points) -> tuple[Array, Array]:
        return compute_shapley_values(network, points, background_points)

    return network.parts(rows, split_outputs, n_columns)
