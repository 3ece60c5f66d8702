"""Random intercepts and random slopes of one factor: their test and their estimates.

The variance components are the one-way ANOVA estimates, and an effect is their best linear unbiased
prediction (Searle, Casella and McCulloch, Variance Components, 1992, ch. 3 and 7). A random slope
is on a linear combination of the other columns.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from ..._checks import Array
from ..._features import MIN_DEVIATION, Lookup
from .._deduplication import UniqueSamples
from .._ridge import MAX_INPUTS, TINY
from .._sampling import MAX_SUBSAMPLE_SIZE

NATS_PER_LEVEL = 0.5  # the held-out log-likelihood gain required per stored level

MAX_SLOPES = 2  # per factor


class ClusterSums(NamedTuple):
    """Per cluster, the weighted sums of 1, of covariate**2, and of covariate * residual."""

    weights: Array
    squares: Array
    products: Array


class FactorLevels:
    """The level of each training row in one factor.

    A cluster is a single row, or the rows of one group within one level. It is one observation.
    """

    def __init__(self, lookup: Lookup, rows: UniqueSamples) -> None:
        self.lookup = lookup
        self.size = len(lookup.table)
        self._rows = rows
        self.of_row = lookup.find_levels(rows.get_column(lookup.column))
        self.storage_cost = NATS_PER_LEVEL * self.size
        self._cluster_of_row = None
        self._level_of_cluster = self.of_row
        self._counts = rows.counts
        if rows.has_groups:
            self._cluster_of_row, clusters = pd.factorize(rows.groups * self.size + self.of_row)
            self._level_of_cluster = clusters % self.size
            self._counts = np.ones(len(clusters))

    def sum_by_level(self, values: Array) -> Array:
        return np.bincount(self.of_row, values, self.size)

    def select_term(
        self, residuals: Array, axis: Array, covariate: Array | float, n_searched: int
    ) -> RandomEffect | None:
        """Return the term if the levels differ along `axis`, the best of `n_searched` directions.

        There are two criteria: significance, and a held-out gain above `storage_cost`. Ids, which
        are only inferred to be levels, must meet both. Other factors must meet either.
        """
        outputs = axis @ residuals
        clusters = self._sum_clusters(outputs, covariate, self._rows.weights)
        is_significant = self._is_significant(clusters, covariate, n_searched)
        is_id = self.lookup.kind == "id"
        # The gain matters only for a significant id, or for another kind that is not significant.
        is_selected = is_significant
        if is_significant == is_id:
            # The direction was fitted to all rows, and costs a nat for each parameter, as in AIC.
            cost = self.storage_cost + n_searched - 1
            is_selected = self._compute_held_out_gain(clusters, outputs) > cost
        return RandomEffect(self, axis, covariate) if is_selected else None

    def fit_effects(self, outputs: Array, covariate: Array | float, weights: Array) -> Array:
        """Return each level's shrunk slope on `covariate`, from the rows that have weight."""
        clusters = self._sum_clusters(outputs, covariate, weights)
        totals = self._sum_clusters_by_level(clusters.squares) + self._estimate_prior_weights(
            clusters
        )
        effects = self._sum_clusters_by_level(clusters.products) / totals
        effects[-1] *= self.lookup.kind != "id"  # unseen ids share this level with missing ones
        return effects

    def _estimate_prior_weights(self, clusters: ClusterSums) -> Array:
        """Return, by level, the weight of the prior mean of zero."""
        totals = self._sum_clusters_by_level(clusters.squares) + TINY
        unit_weights = (
            self._sum_clusters_by_level(clusters.squares * clusters.weights / self._counts) / totals
        )
        between = (self._sum_clusters_by_level(clusters.products) ** 2 / totals).sum()
        within = (clusters.products**2 / (clusters.squares + TINY)).sum() - between
        noise_variance = max(within, 0) / max(clusters.weights.sum() - unit_weights.sum(), 1e-9)
        effect_variance = max(between - noise_variance * unit_weights.sum(), 0) / totals.sum()
        return (noise_variance + TINY) / (effect_variance + TINY) * unit_weights + TINY

    def _is_significant(
        self, clusters: ClusterSums, covariate: Array | float, n_searched: int
    ) -> bool:
        """Test whether residuals are correlated between pairs of clusters in the same level.

        The statistic is self-normalized, so it is valid for any weights and heteroscedastic noise.
        """
        # Weights can depend on the target, so they must not scale a level's contribution.
        unweighted = self._sum_by_cluster(self._rows.counts * covariate**2)
        sizes = self._sum_clusters_by_level(unweighted**2 / self._counts)
        scales = np.divide(1, sizes, out=np.zeros(self.size), where=sizes > TINY)
        sums = self._sum_clusters_by_level(clusters.products)
        squares = clusters.products**2 / self._counts
        square_sums = self._sum_clusters_by_level(squares)
        # A squared sum, less the squares of its terms, is the sum over all pairs.
        agreement = scales @ (sums**2 - square_sums)
        pair_variances = square_sums**2 - self._sum_clusters_by_level(squares**2 / self._counts)
        standard_error = np.sqrt(2 * max(scales @ (scales * pair_variances), 0))

        universal_threshold = np.sqrt(2 * np.log(self.size))
        # Half of what noise can gain in the best of many directions, by the Marchenko-Pastur law.
        selection_bias = np.sqrt((n_searched - 1) / 2) + (n_searched - 1) / np.sqrt(8 * self.size)
        threshold = standard_error * (universal_threshold + selection_bias)
        if self.lookup.kind == "id":  # correlation between adjacent values is a numeric effect
            scores = (sums * np.sqrt(scales))[:-1]
            threshold += max(scores[1:] @ scores[:-1], 0)
        return bool(agreement > threshold > 1e-6 * (scales @ square_sums))

    def _compute_held_out_gain(self, clusters: ClusterSums, outputs: Array) -> float:
        """Return the Gaussian log-likelihood that the term gains, leaving one observation out."""
        sums = self._sum_clusters_by_level(clusters.products)[self._level_of_cluster]
        totals = self._sum_clusters_by_level(clusters.squares) + self._estimate_prior_weights(
            clusters
        )
        other_totals = totals[self._level_of_cluster] - clusters.squares / self._counts
        slopes = (sums - clusters.products / self._counts) / np.maximum(other_totals, 1e-9)
        gain = slopes @ (2 * clusters.products - slopes * clusters.squares)
        explained = gain / (self._rows.weights @ outputs**2 + TINY)
        n_effective = clusters.weights.sum() ** 2 / (clusters.weights**2 / self._counts).sum()
        return -n_effective / 2 * np.log(max(1 - explained, TINY))

    def _sum_clusters(
        self, outputs: Array, covariate: Array | float, weights: Array
    ) -> ClusterSums:
        weighted = weights * covariate
        by_row = weights, weighted * covariate, weighted * outputs
        return ClusterSums(*map(self._sum_by_cluster, by_row))

    def _sum_by_cluster(self, by_row: Array) -> Array:
        return by_row if self._cluster_of_row is None else np.bincount(self._cluster_of_row, by_row)

    def _sum_clusters_by_level(self, by_cluster: Array) -> Array:
        return np.bincount(self._level_of_cluster, by_cluster, self.size)


class RandomEffect(NamedTuple):
    """One coordinate: by level, the slope of the residuals along `axis` on a `covariate`."""

    levels: FactorLevels
    axis: Array
    covariate: Array | float  # 1 gives a random intercept

    def fit(self, residuals: Array, weights: Array) -> Array:
        return self.levels.fit_effects(self.axis @ residuals, self.covariate, weights)

    def predict(self, table: Array) -> Array:
        """Return the outputs of a random intercept."""
        return np.outer(self.axis, table[self.levels.of_row])


def find_slopes(
    numeric_inputs: Array, candidates: list[FactorLevels], residuals: Array, rows: UniqueSamples
) -> Iterator[RandomEffect]:
    """Yield random slopes along the leading singular vectors of the z-scores, until one fails."""
    covariates = Covariates(numeric_inputs, candidates, rows)
    weighted = (residuals * rows.weights)[:, :MAX_SUBSAMPLE_SIZE]
    for levels in candidates if covariates.sample_values.size else ():
        scores = covariates.compute_z_scores(levels, weighted)
        for direction in np.linalg.svd(scores, full_matrices=False)[2][:MAX_SLOPES]:
            axes, _, directions = np.linalg.svd(
                direction.reshape(len(weighted), -1), full_matrices=False
            )
            axis = axes[:, 0]
            term = levels.select_term(
                residuals,
                axis,
                covariates.combine_covariates(directions[0], levels),
                len(direction),
            )
            if term is None:
                break
            yield term


class Covariates:
    """The standardized numeric inputs, and the indicators of the smaller factors."""

    def __init__(
        self, numeric_inputs: Array, candidates: list[FactorLevels], rows: UniqueSamples
    ) -> None:
        self._numeric_inputs = numeric_inputs
        self._counts = rows.counts[:MAX_SUBSAMPLE_SIZE]
        self._indicators = {}
        factors = [levels for levels in candidates if levels.lookup.kind != "id"]
        for levels, total in zip(
            factors, np.cumsum([factor.size for factor in factors]), strict=True
        ):
            if total <= MAX_INPUTS:
                fractions = levels.sum_by_level(rows.weights) / rows.weights.sum()
                deviations = np.sqrt(abs(fractions * (1 - fractions))).clip(min=MIN_DEVIATION)
                self._indicators[levels] = (np.eye(levels.size) - fractions) / deviations
        indicators = (
            table[factor.of_row[:MAX_SUBSAMPLE_SIZE]] for factor, table in self._indicators.items()
        )
        self.sample_values = np.hstack((numeric_inputs[:, :MAX_SUBSAMPLE_SIZE].T, *indicators))
        self._squares = np.square(self.sample_values)

    def compute_z_scores(self, levels: FactorLevels, weighted: Array) -> Array:
        """Return, by level, the z-score of each output's covariance with each covariate."""
        _, level_of_row, sizes = np.unique(
            levels.of_row[:MAX_SUBSAMPLE_SIZE], return_inverse=True, return_counts=True
        )

        def sum_by_level(by_row: Array, covariates: Array) -> Array:
            summing = sparse.csc_array((by_row, level_of_row, np.arange(len(by_row) + 1)))
            return (summing @ covariates)[has_pairs]

        has_pairs = np.bincount(level_of_row, self._counts) > 1
        covariances = np.hstack([sum_by_level(output, self.sample_values) for output in weighted])
        variances = np.hstack(
            [sum_by_level(output**2 / self._counts, self._squares) for output in weighted]
        )
        return covariances / np.sqrt(variances + variances.sum(axis=0) / len(sizes) ** 2 + TINY)

    def combine_covariates(self, coefficients: Array, excluded: FactorLevels) -> Array:
        """Return a linear combination of the covariates, without the indicators of `excluded`."""
        total = coefficients[: len(self._numeric_inputs)] @ self._numeric_inputs
        start = len(self._numeric_inputs)
        for levels, table in self._indicators.items():
            if levels is not excluded:
                total += (table @ coefficients[start : start + levels.size])[levels.of_row]
            start += levels.size
        return total
