"""Validation of the estimators' input, and warnings about it."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from .._checks import Array
from .._diagnostics._drift import compute_anomaly_rates
from .._features import FeatureMap, Matrix
from .._parsing import (
    Column,
    get_casefolded_key,
    is_high_cardinality,
    read_table,
    read_training_table,
    reject_lazy_frame,
    split_table,
)
from .._training import TrainingData

ARRAY_FORMATS: dict[str, Any] = {
    "accept_sparse": "csr",
    "dtype": [np.float64, np.float32],
    "ensure_all_finite": "allow-nan",
}

MIN_SAMPLES_PER_CATEGORY = 10  # with more, an inactive column is irrelevant rather than too sparse
MIN_BATCH_SIZE = 20
MAX_CHECKED_SAMPLES = 500  # per batch, for drift detection
MIN_IMPORTANCE = 0.01  # of a column, for its drift to be reported
MAX_RATE_INCREASE = 0.25  # of the values that were not anomalous in training


def read_training_rows(
    estimator: Any, X: Any, has_weight: Array
) -> tuple[Matrix, dict[int, Column]]:
    """Return X as numbers, and how its columns were read."""
    categorical_features = estimator.categorical_features
    from_dtype = isinstance(categorical_features, str) and categorical_features == "from_dtype"
    is_explicit = (
        not from_dtype and categorical_features is not None and np.size(categorical_features) > 0
    )
    if not (table := split_table(X, always=is_explicit)):
        rows = validate_data(estimator, X, **ARRAY_FORMATS)
        if is_explicit:
            raise ValueError("categorical_features needs a DataFrame or a dense array as X.")
        return rows, {}
    is_categorical = (
        None
        if from_dtype
        else _make_categorical_mask(estimator, categorical_features if is_explicit else [])
    )
    rows, columns = read_training_table(table, is_categorical, has_weight)
    return _check_finite(estimator, rows, table), columns


def read_rows(estimator: Any, X: Any, features: FeatureMap) -> Matrix:
    """Return X as numbers, reading its columns as in the fit."""
    reject_lazy_frame(X)
    needs_table = any(column.kind != "number" for column in features.columns.values())
    if not (table := split_table(X, always=needs_table)):
        rows = validate_data(estimator, X, reset=False, **ARRAY_FORMATS)
        if needs_table:
            raise ValueError("X had categories or times in fit, so it cannot be sparse.")
        return rows
    validate_data(estimator, X, reset=False, skip_check_array=True)
    return _check_finite(
        estimator, read_table(table, features.columns, features.ignored_columns), table
    )


def _check_finite(estimator: Any, rows: Array, table: list[Any]) -> Array:
    for column_index in np.flatnonzero(np.isinf(rows).any(axis=0))[:1]:
        raise ValueError(f"Input X contains infinity, in column {table[column_index].name!r}.")
    return check_array(rows, estimator=estimator, input_name="X", ensure_all_finite=False)


def _make_categorical_mask(estimator: Any, categorical_features: Any) -> Array:
    """Convert `categorical_features`, a mask, indices or names, to a mask."""
    n_features = estimator.n_features_in_
    items = np.asarray(categorical_features)
    if items.dtype.kind == "b" and items.shape == (n_features,):
        return items
    valid_items = (
        getattr(estimator, "feature_names_in_", [])
        if items.dtype.kind in "UO"
        else range(n_features)
    )
    if items.ndim != 1 or items.dtype.kind == "b" or not set(items.tolist()) <= set(valid_items):
        raise ValueError(
            f"categorical_features must be 'from_dtype', None, {n_features} booleans, or a list "
            f"of the positions or names of columns of X; got {categorical_features!r}."
        )
    return np.isin(valid_items, items) if len(items) else np.zeros(n_features, bool)


def check_groups(groups: Any, n_rows: int) -> Array | None:
    """Return each row's group as a number that does not depend on the order of the rows."""
    if groups is None:
        return None
    labels = np.asarray(groups, dtype=object if isinstance(groups, list | tuple) else None)
    if labels.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(f"groups must have shape ({n_rows},); got {labels.shape}.")
    codes = pd.factorize(labels.ravel(), sort=True)[0]
    if codes.min() < 0:
        raise ValueError("groups has missing values. Give each such row a unique group.")
    return codes


def check_weights(sample_weight: Any, n_rows: int) -> Array:
    """Return one finite, non-negative weight per row, not all zero."""
    if sample_weight is None:
        return np.ones(n_rows)
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weights = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight must have shape ({n_rows},); got {weights.shape}.")
    if weights.min() < 0:
        raise ValueError("sample_weight must not be negative.")
    if not weights.any():
        raise ValueError("Every sample_weight is zero, so there is nothing to fit.")
    return weights


def get_column_names(estimator: Any) -> list[str]:
    """Return the names of the columns, or scikit-learn's default names."""
    default_names = map("x{}".format, range(estimator.n_features_in_))
    return list(getattr(estimator, "feature_names_in_", default_names))


def warn_on_ignored_columns(estimator: Any, data: TrainingData) -> None:
    n_rows = data.unique_samples.counts.sum()
    stored_columns = data.features.columns
    ignored = [
        index
        for index, column in data.statistics.features.categorical.items()
        if not stored_columns[index].categories
        and is_high_cardinality(len(column.categories), n_rows)
        and MIN_SAMPLES_PER_CATEGORY * len(column.categories) > n_rows
    ]
    if ignored:
        names = get_column_names(estimator)
        warnings.warn(
            f"The high-cardinality columns {[names[index] for index in ignored]} are ignored: "
            f"they have fewer than {MIN_SAMPLES_PER_CATEGORY} samples per category, and no "
            "significant effect on y. Drop them, or convert them to a numeric or datetime dtype.",
            stacklevel=6,
        )


def warn_on_similar_labels(classes: Array) -> None:
    groups: dict[str, list[str]] = {}
    for label in classes.tolist():
        if isinstance(label, str):
            groups.setdefault(get_casefolded_key(label.strip()), []).append(label)
    if similar := [group for group in groups.values() if len(group) > 1]:
        warnings.warn(
            f"y has labels that differ only in letter case, outer spaces or Unicode form: "
            f"{', '.join(map(str, similar[:5]))}. They are separate classes. To merge them, "
            "normalize y, for example with y.str.strip().str.lower().",
            stacklevel=7,
        )


def warn_on_drift(estimator: Any, rows: Matrix) -> None:
    summary = estimator.summary_
    if summary is None or rows.shape[0] < MIN_BATCH_SIZE:
        return
    sample = rows[:: rows.shape[0] // MAX_CHECKED_SAMPLES + 1]
    n_rows = sample.shape[0]
    baseline = summary.anomaly_rates
    rates = compute_anomaly_rates(estimator.network_.features, sample, np.ones(n_rows))
    sampling_margin = n_rows**-0.5  # two standard errors, at most
    is_changed = rates - sampling_margin > baseline + MAX_RATE_INCREASE * (1 - baseline)
    if len(changed := np.flatnonzero(is_changed & (summary.importances > MIN_IMPORTANCE))):
        names = get_column_names(estimator)
        descriptions = (
            f"{names[index]!r} ({rates[index]:.0%}, in fit {baseline[index]:.0%})"
            for index in changed
        )
        warnings.warn(
            f"Many values are unseen, missing or far out of range in {', '.join(descriptions)}. "
            "The predictions depend on those: check the spelling and the units, or refit.",
            stacklevel=4,
        )
