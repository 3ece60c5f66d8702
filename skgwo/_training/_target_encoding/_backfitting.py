"""An additive model, fitted by backfitting (Buja, Hastie and Tibshirani, 1989).

It has a ridge term for the numeric columns and random effects for each factor.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..._checks import Array
from .._ridge import TINY, RidgeGCV
from .._sampling import MAX_SUBSAMPLE_SIZE
from ._random_effects import FactorLevels, RandomEffect

N_ROUNDS = 3


class AdditiveFit(NamedTuple):
    effects: list[RandomEffect]
    tables: list[Array]
    residuals: Array


class AdditiveModel(NamedTuple):
    numeric_inputs: Array  # (n_inputs, n_rows)
    counts: Array

    def select_effects(
        self, candidates: list[FactorLevels], targets: Array, weights: Array
    ) -> AdditiveFit:
        """Fit the effects that pass their test."""
        return self._run_backfitting(
            candidates,
            targets,
            weights,
            lambda levels, partial_residuals: _find_effects(levels, partial_residuals, weights),
        )

    def fit_tables(
        self,
        effects: list[RandomEffect],
        slopes: list[RandomEffect],
        targets: Array,
        weights: Array,
    ) -> list[Array]:
        """Return the tables of `effects` and then of `slopes`, from the rows that have weight."""
        fit = self._run_backfitting(
            list(dict.fromkeys(term.levels for term in effects)),
            targets,
            weights,
            lambda levels, _: [term for term in effects if term.levels is levels],
        )
        return fit.tables + [term.fit(fit.residuals, weights) for term in slopes]

    def _run_backfitting(
        self,
        candidates: list[FactorLevels],
        targets: Array,
        weights: Array,
        get_terms: Callable[[FactorLevels, Array], list[RandomEffect]],
    ) -> AdditiveFit:
        """Fit each term in turn to the residuals of the others, starting from zero."""
        # A sample is enough for the few coefficients of the ridge.
        sample = np.flatnonzero(weights)[:MAX_SUBSAMPLE_SIZE]
        ridge = RidgeGCV(self.numeric_inputs[:, sample], weights[sample], self.counts[sample])
        fitted_terms: dict[FactorLevels, list[tuple[RandomEffect, Array]]] = {
            levels: [] for levels in candidates
        }
        by_levels = np.zeros_like(targets)
        for _ in range(N_ROUNDS):
            residuals = targets - by_levels
            residuals -= ridge.predict(residuals[:, sample], self.numeric_inputs)
            partial = residuals + by_levels
            for levels, previous in fitted_terms.items():
                residuals += sum(term.predict(table) for term, table in previous)
                terms = get_terms(levels, residuals)
                fitted_terms[levels] = [(term, term.fit(residuals, weights)) for term in terms]
                residuals -= sum(term.predict(table) for term, table in fitted_terms[levels])
            by_levels = partial - residuals
            if not any(fitted_terms.values()):
                break
        pairs = [pair for pairs in fitted_terms.values() for pair in pairs]
        return AdditiveFit([term for term, _ in pairs], [table for _, table in pairs], residuals)


def _find_effects(levels: FactorLevels, residuals: Array, weights: Array) -> list[RandomEffect]:
    """Return an effect for each direction of the outputs in which the levels differ."""
    axes = np.ones((1, 1))
    effects = []
    if len(residuals) > 1:
        sums = np.array([levels.sum_by_level(output * weights) for output in residuals])
        axes = np.linalg.svd(
            sums / np.sqrt(levels.sum_by_level(weights) + TINY), full_matrices=False
        )[0].T
    for axis in axes:
        if (term := levels.select_term(residuals, axis, 1.0, len(residuals))) is None:
            break
        effects.append(term)
    return effects
