"""A rule that describes each neuron, by greedy rule induction (Clark and Niblett, 1989).

Conditions are added one at a time, each maximizing the difference in coverage between positive and
negative rows.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._checks import Array
from .._features import FeatureMap, Matrix
from .._model import Loss, Network
from .._training import EncodedDataset

MAX_RULE_LEVELS = 3  # levels listed in one condition

MAX_CONDITIONS = 3
N_CANDIDATES = 3
N_REFINEMENTS = 3
MIN_CONTRAST = 0.15  # the required difference between positive and negative coverage
MAX_PRECISION = 0.97  # a rule with this precision gets no further condition


class Condition(NamedTuple):
    """A "range" of values (empty for missing), or some levels of a lookup of this `kind`."""

    column: int
    values: list[float]
    kind: str = "range"


class RuleCandidate(NamedTuple):
    gain: float
    condition: Condition
    is_covered: Array  # by row


class RuleSearch:
    """Search for the condition whose covered rows have the greatest total gain."""

    def __init__(self, features: FeatureMap, X: Matrix) -> None:
        self._features = features
        self._X = sparse.csc_array(X) if sparse.issparse(X) else X
        self._binned: dict[int, list[tuple[str, Array, Array]]] = {}

    def find_best_condition(self, columns: list[int], gains: Array) -> RuleCandidate:
        candidates = []
        for column_index in columns:
            if column_index not in self._binned:
                self._binned[column_index] = self._bin_column(column_index)
            for kind, values, bins in self._binned[column_index]:
                totals = np.bincount(bins, gains, len(values))
                selected = (
                    _find_best_range(totals, values)
                    if kind == "range"
                    else _find_best_levels(totals)
                )
                candidates.append(
                    (totals[selected].sum(), column_index, kind, values, bins, selected)
                )
        gain, column_index, kind, values, bins, selected = max(
            candidates, key=lambda entry: entry[0]
        )
        rule_values = values[selected]
        if kind == "range":
            rule_values = rule_values[:0] if np.isnan(rule_values).all() else rule_values[[0, -1]]
        is_covered = np.zeros(len(values), bool)
        is_covered[selected] = True
        return RuleCandidate(
            gain, Condition(column_index, rule_values.tolist(), kind), is_covered[bins]
        )

    def _bin_column(self, column_index: int) -> list[tuple[str, Array, Array]]:
        """Return each binning of a column: its kind, the bin values, and each row's bin."""
        X = self._X
        features = self._features
        values = X[:, [column_index]].toarray()[:, 0] if sparse.issparse(X) else X[:, column_index]
        binnings: list[tuple[str, Array, Array]] = [
            (lookup.kind, np.arange(len(lookup.table)), lookup.find_levels(values))
            for lookup in features.lookups
            if lookup.column == column_index and lookup.kind != "interval"
        ]
        if column_index not in features.categorical:
            unique_values, bins = np.unique(values, return_inverse=True)
            binnings.insert(0, ("range", unique_values, bins))
        return binnings


def _find_best_range(totals: Array, values: Array) -> slice:
    """Return the maximum-sum subarray, or the last bin (missing values) if its sum is greater."""
    n_valid = len(values) - np.isnan(values[-1])
    sums = np.concatenate(([0], totals[:n_valid].cumsum()))
    end = (sums - np.minimum.accumulate(sums)).argmax()
    start = end - sums[end::-1].argmin()
    return (
        slice(n_valid, None)
        if totals[n_valid:].sum() > sums[end] - sums[start]
        else slice(start, end)
    )


def _find_best_levels(totals: Array) -> Array:
    selected = (-totals).argsort(kind="stable")[: np.count_nonzero(totals > 0)]
    # A long list of levels is readable only as its short complement.
    n_excluded = np.count_nonzero(totals < 0)
    if len(selected) > MAX_RULE_LEVELS >= n_excluded:
        return np.flatnonzero(totals >= 0)
    return np.sort(selected[:MAX_RULE_LEVELS])


class NeuronRule(NamedTuple):
    fraction: float
    outcome: Array  # the class proportions or mean targets of its rows
    lift: Array  # the mean prediction for its rows, less that for all rows
    conditions: list[Condition]


def induce_neuron_rules(
    network: Network, loss: Loss, X: Matrix, rows: EncodedDataset, importances: Array
) -> list[NeuronRule]:
    """Assign the rows to neurons by activation, and induce a rule for each neuron's rows."""
    points = rows.points
    features = network.features
    weights = rows.weights / rows.weights.sum()
    distances = points.compute_squared_distances(network.centers, network.gamma)
    hidden = np.exp(distances.min(axis=0) - distances)
    fractions = hidden / hidden.sum(axis=0) @ weights
    predictions = loss.apply_inverse_link(network.compute_outputs(points))
    mean_prediction = predictions @ weights
    lifts = predictions - mean_prediction[:, None]
    mean, variance = points.compute_moments()
    search = RuleSearch(features, X)
    rules = []
    for neuron, (fraction, center) in enumerate(zip(fractions, network.centers, strict=True)):
        neuron_weights = weights * _mark_nearest_samples(distances[neuron], weights, fraction)
        # A neuron may span a decision boundary. Keep the side that agrees with its lift.
        alignment = (lifts @ neuron_weights) @ lifts
        for _ in range(N_REFINEMENTS):
            is_aligned = alignment > np.average(alignment, weights=neuron_weights) / 2
            neuron_weights = (
                neuron_weights * is_aligned if neuron_weights @ is_aligned else neuron_weights
            )
        neuron_weights /= neuron_weights.sum()
        # A column can separate the neuron's rows only if the distance depends on it.
        sensitivities = (
            np.square(network.gamma[neuron]) * variance * (variance + 2 * (center - mean) ** 2)
        )
        sensitivities = np.bincount(features.sources, sensitivities, features.n_columns) * (
            importances > 0
        )
        columns = dict.fromkeys(
            (*_select_top_columns(sensitivities), *_select_top_columns(importances))
        )
        active = [index for index in columns if features.active_columns[index]]
        conditions, positive_weights = _induce_conditions(
            search, active, neuron_weights, weights * is_aligned, weights * ~is_aligned
        )
        # Report the statistics of the rule, which can cover more rows than the neuron.
        neuron_weights = (
            positive_weights / positive_weights.sum() if positive_weights.any() else neuron_weights
        )
        outcome = neuron_weights @ loss.unscale_targets(rows.targets)
        lift = (neuron_weights - weights) @ loss.unscale_targets(predictions)
        rules.append(NeuronRule(float(fraction), outcome, lift, conditions))
    return rules


def _mark_nearest_samples(distances: Array, weights: Array, fraction: float) -> Array:
    """Mark the nearest `fraction` of the weight. Ties at the limit are not split."""
    order = distances.argsort()
    limit = distances[order[np.searchsorted(weights[order].cumsum()[:-1], fraction)]]
    return distances < limit if weights @ (distances < limit) > fraction / 2 else distances <= limit


def _select_top_columns(scores: Array) -> list[int]:
    best = (-scores).argsort(kind="stable")[:N_CANDIDATES]
    return best[scores[best] > 0.01 * scores.max()].tolist()


def _induce_conditions(
    search: RuleSearch,
    columns: list[int],
    neuron_weights: Array,
    positive_weights: Array,
    negative_weights: Array,
) -> tuple[list[Condition], Array]:
    """Add conditions that cover the neuron's rows and the positive rows, and exclude the others.

    Also return the weights of the covered positive rows.
    """
    conditions: list[Condition] = []
    while (
        columns
        and len(conditions) < MAX_CONDITIONS
        and neuron_weights.any()
        and positive_weights.any()
    ):
        total_weight = (positive_weights + negative_weights).sum()
        is_precise = positive_weights.sum() > MAX_PRECISION * total_weight
        if is_precise and (conditions or not negative_weights.any()):
            break
        target_weights = (
            neuron_weights / neuron_weights.sum() + positive_weights / positive_weights.sum()
        ) / 2
        gain, condition, is_covered = search.find_best_condition(
            columns, target_weights - negative_weights / negative_weights.sum()
        )
        if gain < MIN_CONTRAST:
            break
        conditions.append(condition)
        columns.remove(condition.column)
        neuron_weights = neuron_weights * is_covered
        positive_weights = positive_weights * is_covered
        negative_weights = negative_weights * is_covered
    return conditions, positive_weights
