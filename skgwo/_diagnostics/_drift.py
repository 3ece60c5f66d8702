"""Drift detection by the rate of missing, unseen and out-of-range values in each column."""

import numpy as np
from scipy import sparse

from .._checks import Array
from .._features import FeatureMap, Matrix
from .._training import TrainingData


def compute_anomaly_rates(features: FeatureMap, X: Matrix, weights: Array) -> Array:
    """Return each column's fraction of anomalous values. Dates are never out of range."""
    low, high = np.full((2, features.n_columns), [[-np.inf], [np.inf]])
    with np.errstate(over="ignore"):
        span = features.high - features.low
        low[features.numeric_columns] = features.low - span
        high[features.numeric_columns] = features.high + span
    dates = [index for index, column in features.columns.items() if column.kind == "date"]
    low[dates] = -np.inf
    high[dates] = np.inf
    if sparse.issparse(X):  # zero is never anomalous
        elements = sparse.coo_array(X)
        elements.sum_duplicates()
        is_in_range = (low[elements.col] <= elements.data) & (elements.data <= high[elements.col])
        return (
            np.bincount(elements.col, weights[elements.row] * ~is_in_range, len(low))
            / weights.sum()
        )

    is_anomalous = ~((low <= X) & (high >= X))
    for lookup in features.lookups:
        if lookup.is_closed:
            column = features.categorical.get(lookup.column)
            n_known = lookup.n_levels - (column is not None and None in column.categories[-1:])
            is_anomalous[:, lookup.column] |= lookup.find_levels(X[:, lookup.column]) >= n_known
    return weights @ is_anomalous / weights.sum()


def estimate_baseline_anomaly_rates(data: TrainingData, X: Matrix, weights: Array) -> Array:
    """Return the anomaly rates to expect on new rows, given a sample of the training rows."""
    rates = compute_anomaly_rates(data.features, X, weights)
    for lookup in data.features.lookups:
        if lookup.is_closed:  # the Good-Turing estimate of the unseen mass (Good, 1953)
            counts = data.count_levels(lookup)
            rates[lookup.column] += np.count_nonzero(counts == 1) / counts.sum()
    return rates.clip(max=1).round(3)
