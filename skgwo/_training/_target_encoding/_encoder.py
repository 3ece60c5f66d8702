"""Target encoding with cross-fitting (Micci-Barreca, 2001; Pargent et al., 2022).

Categories, ids and calendar cycles are encoded by their random effects and random slopes in a mixed
model. Training uses out-of-fold encodings, as `sklearn.preprocessing.TargetEncoder` does. Columns
with few categories get simplex codes instead, and ordered ones also get ordinal codes.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

from ..._checks import Array
from ..._features import INDICATOR_VALUE, ColumnStatistics, FeatureMap, Lookup, iter_row_batches
from ..._model import Loss
from ..._parsing import CYCLES, Column, tabulate_utc_offsets
from .._dataset import FittedEncoding
from .._deduplication import UniqueSamples
from .._ridge import (
    MAX_INPUTS,
    TINY,
    RidgeGCV,
    compute_principal_outputs,
    select_top_correlated,
    standardize_inputs,
)
from .._sampling import MAX_SUBSAMPLE_SIZE, compute_fold_fractions
from ._backfitting import AdditiveModel
from ._random_effects import FactorLevels, RandomEffect, find_slopes

# Up to this count, categories get equidistant codes and no target encoding.
MAX_SIMPLEX_CATEGORIES = 4
N_ENCODING_FOLDS = 10


class MixedModelEncoder(NamedTuple):
    """The selected terms, which all rows share, and the data from which to fit their tables."""

    model: AdditiveModel
    targets: Array
    effects: list[RandomEffect]
    slopes: list[RandomEffect]

    @property
    def terms(self) -> list[RandomEffect]:
        return self.effects + self.slopes

    def fit_tables(self, weights: Array) -> list[Array]:
        return self.model.fit_tables(self.effects, self.slopes, self.targets, weights)

    def encode_out_of_fold(self, weights: Array, fractions: Array) -> Array:
        """Return (n_terms, n_parts) encodings for the row parts ``np.nonzero(fractions.T)``.

        All estimates for a fold, including the variance components, come from the other folds.
        """
        index, folds = np.nonzero(fractions.T)
        encodings = np.empty((len(self.terms), len(index)))
        for fold, fraction in enumerate(fractions):
            held_out = np.flatnonzero(folds == fold)
            tables = self.fit_tables(weights * (1 - fraction))
            for term, table, encoding in zip(self.terms, tables, encodings, strict=True):
                encoding[held_out] = table[term.levels.of_row[index[held_out]]]
        return encodings


def fit_target_encodings(
    rows: UniqueSamples, statistics: ColumnStatistics, loss: Loss, rng: np.random.Generator
) -> tuple[UniqueSamples, FittedEncoding]:
    """Return the rows, split where they lie in several folds, and their encoding."""
    features = statistics.features
    fixed = []
    candidates = []
    # Coarse factors come first, so that a town is fitted before its zip codes. Fractional ids,
    # which a new value can match by coincidence, come last.
    for lookup in sorted(
        _list_candidate_lookups(rows, statistics),
        key=lambda lookup: (lookup.tolerance > 0, lookup.n_levels),
    ):
        levels = FactorLevels(lookup, rows)
        max_simplex_size = min(MAX_SIMPLEX_CATEGORIES, rows.counts.sum() / 2 + 1)
        if lookup.kind != "category" or lookup.n_levels > max_simplex_size:
            candidates += [levels] * bool(np.ptp(levels.of_row))  # skips a constant factor
            if lookup.kind == "category" and features.columns[lookup.column].is_ordered:
                fixed.append(_make_ordinal_encoding(levels, rows, features.columns[lookup.column]))
        elif lookup.n_levels > 1:
            fixed.append(_make_simplex_encoding(levels, rows))

    out_of_fold_encodings: dict[Lookup, Array] = {}
    if candidates:
        fixed_features = replace(features, lookups=tuple(fixed))
        encoder = _select_terms(rows, fixed_features, candidates, loss)
        if encoder.terms:
            rows, out_of_fold_encodings = _cross_fit(encoder, rows, rng)
    if not (fixed or out_of_fold_encodings or len(features.low)):  # at least one coordinate
        fixed = [Lookup.make_empty(0, "category", len(features.columns[0].categories), n_dims=1)]
    out_of_fold_encodings |= {
        lookup: lookup.table[lookup.find_levels(rows.get_column(lookup.column))] for lookup in fixed
    }

    lookups = sorted(out_of_fold_encodings, key=lambda lookup: lookup.column)
    by_row = np.hstack(
        [np.zeros((len(rows), 0)), *(out_of_fold_encodings.pop(lookup) for lookup in lookups)]
    )
    features = replace(features, lookups=tuple(_join_lookups(lookups)))
    return rows, FittedEncoding(features, by_row, np.ones(len(features.sources)))


def _join_lookups(lookups: list[Lookup]) -> Iterator[Lookup]:
    """Yield one lookup for each set of levels, since an ordered column can have two."""
    for _, run in groupby(lookups, key=lambda lookup: (lookup.column, lookup.kind)):
        parts = list(run)
        yield replace(parts[0], table=np.hstack([part.table for part in parts]))


def _list_candidate_lookups(rows: UniqueSamples, statistics: ColumnStatistics) -> Iterator[Lookup]:
    """Yield an empty lookup for each categorical column, calendar cycle and id column."""
    features = statistics.features
    for column_index, column in features.categorical.items():
        yield Lookup.make_empty(column_index, "category", len(column.categories))
    for column_index, low, high in zip(
        features.numeric_columns.tolist(), features.low, features.high, strict=True
    ):
        if (column := features.columns.get(column_index, Column())).kind == "date":
            utc_offsets = tabulate_utc_offsets(column.timezone, low, high)
            for kind in ("hour", "weekday", "month"):
                step, n_levels = CYCLES[kind]
                if high - low > step * n_levels:
                    yield replace(
                        Lookup.make_empty(column_index, kind, n_levels), utc_offsets=utc_offsets
                    )
    for column_index, values in statistics.ids.items():
        if len(values) <= rows.counts.sum() / 2:
            yield Lookup.from_ids(column_index, values)


def _make_simplex_encoding(levels: FactorLevels, rows: UniqueSamples) -> Lookup:
    """Encode categories as the vertices of a regular simplex, and unseen ones as their mean."""
    n = levels.lookup.n_levels
    weights = levels.sum_by_level(rows.weights)[:-1]
    vertices = np.linalg.qr(np.eye(n, n - 1) - 1 / n)[0] * (INDICATOR_VALUE / np.sqrt(2))
    table = np.vstack((vertices - weights @ vertices / weights.sum(), np.zeros(n - 1)))
    return replace(levels.lookup, table=table)


def _make_ordinal_encoding(levels: FactorLevels, rows: UniqueSamples, column: Column) -> Lookup:
    """Encode categories as standardized ranks, and missing or unseen values as their mean."""
    is_known = np.array([category is not None for category in (*column.categories, None)])
    order = np.arange(levels.size)
    weights = levels.sum_by_level(rows.weights) * is_known + TINY
    ranks = (order - np.average(order, weights=weights)) * is_known
    deviation = np.sqrt(np.average(ranks**2, weights=weights)).clip(min=0.5)
    return replace(levels.lookup, table=ranks[:, None] / deviation)


def _select_terms(
    rows: UniqueSamples, fixed_features: FeatureMap, candidates: list[FactorLevels], loss: Loss
) -> MixedModelEncoder:
    targets = loss.encode_targets(rows.y)
    weights = rows.weights
    model = AdditiveModel(
        _build_numeric_inputs(rows, fixed_features, compute_principal_outputs(targets, weights)),
        rows.counts,
    )
    standardize_inputs(model.numeric_inputs, weights)
    for levels in candidates:
        if levels.lookup.kind == "id":
            levels.storage_cost *= _compute_variance_inflation(levels, model.numeric_inputs)
    targets = loss.compute_pseudo_targets(
        targets, lambda y: model.select_effects(candidates, y, weights).residuals
    )
    targets = compute_principal_outputs(targets, weights)
    effects, _, residuals = model.select_effects(candidates, targets, weights)
    # A nonlinear link makes every slope depend on the fitted value. Neurons model that already.
    fitted = targets - residuals
    link = RidgeGCV(np.vstack((fitted, fitted**2, fitted**3)), weights, rows.counts)
    slopes = list(find_slopes(model.numeric_inputs, candidates, link.fit(residuals)[0], rows))
    return MixedModelEncoder(model, targets, effects, slopes)


def _compute_variance_inflation(levels: FactorLevels, numeric_inputs: Array) -> float:
    """Return 1 / (1 - R2) for predicting an id's value from numbers that vary within its levels.

    An id is an arbitrary label. A value that other columns predict, such as the maximum of a
    sensor window, is a measurement, and recurs because its rows are dependent.
    """
    last_rows = np.zeros(levels.size, int)
    last_rows[levels.of_row] = np.arange(len(levels.of_row))
    codes = levels.of_row[: 10 * len(numeric_inputs) + 500]
    sample = numeric_inputs[:, : len(codes)]
    inputs = sample[(sample != numeric_inputs[:, last_rows[codes]]).any(axis=1)]
    scores = ndtri(rankdata(codes) / (len(codes) + 1))[None]
    residuals = RidgeGCV(inputs, np.ones(len(codes)), np.ones(len(codes))).compute_loo_residuals(
        scores
    )
    return max(scores.var() / (np.mean(residuals**2) + TINY), 1)


def _build_numeric_inputs(rows: UniqueSamples, fixed_features: FeatureMap, targets: Array) -> Array:
    """Return the most correlated fixed coordinates, and the squares of the numeric ones."""
    first = fixed_features.transform(rows.read_rows(slice(MAX_SUBSAMPLE_SIZE)), False).values.T
    selected = select_top_correlated(first, targets[:, :MAX_SUBSAMPLE_SIZE], MAX_INPUTS // 2)
    n_squared = np.count_nonzero(selected < len(fixed_features.low))
    numeric_inputs = np.empty((len(selected) + n_squared, len(rows)))
    for batch in iter_row_batches(rows.X, len(rows)):
        numeric_inputs[: len(selected), batch] = fixed_features.transform(
            rows.read_rows(batch), False
        ).values.T[selected]
    np.square(numeric_inputs[:n_squared], out=numeric_inputs[len(selected) :])
    return numeric_inputs


def _cross_fit(
    encoder: MixedModelEncoder, rows: UniqueSamples, rng: np.random.Generator
) -> tuple[UniqueSamples, dict[Lookup, Array]]:
    """Return the rows split by fold, and the out-of-fold encodings of each lookup."""
    terms = encoder.terms
    by_lookup = {}
    fractions = compute_fold_fractions(
        rows.groups, _find_rarest_levels(terms), rows.counts, N_ENCODING_FOLDS, rng
    )
    index, folds = np.nonzero(fractions.T)
    out_of_fold_encodings = encoder.encode_out_of_fold(rows.weights, fractions)

    # Uncentered, so that a slope common to all levels does not amplify its noise.
    variances = np.vecdot(out_of_fold_encodings, out_of_fold_encodings) / len(index) + TINY
    tables = encoder.fit_tables(rows.weights)
    for levels in dict.fromkeys(term.levels for term in terms):
        term_indices = np.flatnonzero([term.levels is levels for term in terms])
        # Each slope gets a variance of 1, and so do the effects together.
        is_effect = term_indices < len(encoder.effects)
        deviations = np.sqrt(
            np.where(is_effect, variances[term_indices] @ is_effect, variances[term_indices])
        )
        table = np.column_stack([tables[term_index] for term_index in term_indices]) / deviations
        by_lookup[replace(levels.lookup, table=table)] = (
            out_of_fold_encodings[term_indices].T / deviations
        )
    return rows.split_counts(index, fractions[folds, index]), by_lookup


def _find_rarest_levels(terms: list[RandomEffect]) -> Array:
    """Return a code for each row's rarest level, by which the folds are stratified."""
    codes = np.zeros(len(terms[0].levels.of_row), int)
    min_counts = np.full(len(codes), np.inf)
    for index, levels in enumerate(dict.fromkeys(term.levels for term in terms)):
        counts = np.bincount(levels.of_row)[levels.of_row]
        codes = np.where(counts < min_counts, levels.of_row * len(terms) + index, codes)
        min_counts = np.minimum(counts, min_counts)
    return codes
