"""Selection of the linear term, the penalty and the size by cross-validation.

The fold models are warm-started along each parameter path, so a path costs about one fit. The
default is kept unless another value is better by half a standard error, in the manner of the
one-standard-error rule (Breiman et al., 1984).
"""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple, Self

import numpy as np

from ..._checks import Array
from ..._training import (
    N_FOLDS,
    N_STANDARD_ERRORS,
    EncodedDataset,
    TrainingData,
    add_step_coordinates,
    fit_feature_weights,
)
from .._base import RequestedParams, TrainingConfig
from ._trainer import Trainer

VALIDATION_GENERATIONS = 8  # per update; with fewer, a weak penalty would not overfit measurably

LINEAR_RIDGES = (100.0, 10.0, 1.0, 0.1, 0.01, 0.001)
ALPHAS = (3.0, 0.3, 0.03, 0.003, 0.0003)
SIZES = (9, 18, 36, 64)
AVERAGED_SIZE = 36
FIRST_ALPHA = 0.003  # before any is chosen


class SearchBudget(NamedTuple):
    """The computational budget of validation and of the final training."""

    generations: int  # per neuron in the final training, for max_iter="auto"
    n_iter_no_change: int  # steps past the minimum error after which a path ends
    max_folds: int
    min_validation_samples: int  # held out


FIXED_SIZE_BUDGET = SearchBudget(
    generations=64, n_iter_no_change=1, max_folds=2, min_validation_samples=400
)
AUTO_SIZE_BUDGET = SearchBudget(
    generations=100, n_iter_no_change=2, max_folds=3, min_validation_samples=800
)
LARGE_DATA_GENERATIONS = 250  # finer moves pay only on large data


@dataclass(frozen=True)
class FoldModels:
    """A configuration, its briefly trained network for each fold, and the held-out rows."""

    config: TrainingConfig
    budget: SearchBudget
    trainers: list[Trainer]
    held_out: list[EncodedDataset]

    @classmethod
    def initialize_folds(
        cls, config: TrainingConfig, budget: SearchBudget, rng: np.random.Generator
    ) -> Self:
        """Hold out folds until they contain `min_validation_samples` rows."""
        config = replace(config, max_iter=min(VALIDATION_GENERATIONS, config.max_iter))
        trainers = []
        held_out = []
        for train, validation in islice(config.rows.iter_splits(N_FOLDS, rng), budget.max_folds):
            trainers.append(Trainer.start(config, rng, train))
            held_out.append(validation)
            if sum(map(len, held_out)) >= budget.min_validation_samples:
                break
        return cls(config, budget, trainers, held_out)

    def refit_output_layers(self, **changes: Any) -> Self:
        """Return the models with `changes` to the configuration, and refitted output layers."""
        trainers = [trainer.warm_start_with(**changes) for trainer in self.trainers]
        return replace(self, config=replace(self.config, **changes), trainers=trainers)

    def run_training_sweep(self, **changes: Any) -> Self:
        """Return the models with `changes` to the configuration, after one more sweep."""
        models = self.refit_output_layers(**changes)
        for trainer in models.trainers:
            for _ in trainer.run_sweep(
                self.config.count_moves(self.config.max_iter), may_restart=True
            ):
                pass
        return models

    @cached_property
    def errors(self) -> list[Array]:
        """The error on each held-out row, as `predict` would make it."""
        return [
            self.config.loss.compute_validation_loss(
                trainer.build_network().compute_outputs(rows.points), rows.targets
            )
            for trainer, rows in zip(self.trainers, self.held_out, strict=True)
        ]

    @cached_property
    def error(self) -> float:
        weights = np.concatenate([rows.weights for rows in self.held_out])
        return float(np.concatenate(self.errors) @ weights)

    def is_beaten_by_tree(self) -> bool:
        """Return whether a small decision tree has a significantly lower held-out error."""
        gain = variance = 0.0
        for trainer, rows in zip(self.trainers, self.held_out, strict=True):
            by_tree = trainer.space.tree.predict(
                trainer.space.transform_points(rows.points).values
            ).T
            by_network = self.config.loss.apply_inverse_link(
                trainer.build_network().compute_outputs(rows.points)
            )
            errors = np.square(by_network - rows.targets) - np.square(by_tree - rows.targets)
            gain += errors.sum(axis=0) @ rows.weights
            variance += rows.compute_sum_variance(errors.sum(axis=0))
        return bool(gain > 2 * N_STANDARD_ERRORS * np.sqrt(variance))

    def compute_improvement_bound(self, other: FoldModels, n_standard_errors: float) -> float:
        """Return a lower confidence bound of the reduction in error relative to `other`."""
        parts = zip(other.errors, self.errors, self.held_out, strict=True)
        variance = sum(
            rows.compute_sum_variance(other_errors - errors) for other_errors, errors, rows in parts
        )
        return other.error - self.error - n_standard_errors * np.sqrt(variance)


def select_hyperparameters(
    data: TrainingData, request: RequestedParams, rng: np.random.Generator
) -> tuple[TrainingConfig, TrainingData]:
    """Resolve the "auto" parameters, and return the configuration with its data."""
    rows = data.rows
    _, max_iter, n_centers, alpha, linear_term = request
    budget = FIXED_SIZE_BUDGET if n_centers else AUTO_SIZE_BUDGET
    first_alpha = FIRST_ALPHA
    can_validate = rows.n_observations >= 2 * N_FOLDS
    if rows.is_small and can_validate:
        # Under a weak penalty the neurons would interpolate so few rows, masking the linear term.
        first_alpha = ALPHAS[0]
        budget = budget._replace(max_folds=N_FOLDS)
    max_iter = max_iter or (LARGE_DATA_GENERATIONS if data.is_sampled else budget.generations)
    params = request, max_iter, min(n_centers or SIZES[0], len(rows)), first_alpha
    overrides: dict[str, Any] = {} if alpha is None else {"alpha": alpha}
    if not can_validate or (n_centers and overrides and linear_term is False):
        config = TrainingConfig.from_data(data, *params)
        linear_ridge = LINEAR_RIDGES[1] if linear_term else None
        return replace(config, linear_ridge=linear_ridge, **overrides), data

    largest = min(len(rows), rows.n_observations // 3)
    sizes = [size for size in SIZES[1:] if size <= largest]

    def initialize_models(data: TrainingData) -> FoldModels:
        # With a copy of the generator, every set of coordinates gets the same folds.
        models = FoldModels.initialize_folds(
            TrainingConfig.from_data(data, *params), budget, deepcopy(rng)
        )
        if linear_term is False:
            return models
        return _choose_linear_term(models, is_required=bool(linear_term))

    def tune_models(models: FoldModels) -> FoldModels:
        if n_centers:
            return _choose_alpha(models)
        models = (models if overrides else _choose_alpha(models)).run_training_sweep(**overrides)
        grow = _grow_networks if overrides else _grow_and_retune_alpha
        return _select_best([models, *_fit_parameter_path(models, grow, sizes)])

    models = initialize_models(data)
    # A given alpha needs no path, unless the path could lead to other coordinates.
    may_need_steps = data.unweighted is not None and models.is_beaten_by_tree()
    if not (n_centers and overrides) or may_need_steps:
        models = tune_models(models)
        is_size_open = n_centers is None
        for candidate in _list_alternatives(
            models, data, may_need_steps, is_size_open, rng.spawn(1)[0]
        ):
            # Both alternatives enlarge the model, so they need twice the usual margin.
            other = tune_models(initialize_models(candidate))
            if other.compute_improvement_bound(models, 2 * N_STANDARD_ERRORS) > 0:
                models = other
                data = candidate
    if n_centers is None:
        # Where more neurons would only fit noise, averaging networks removes some of it.
        overrides["n_estimators"] = max(1, min(AVERAGED_SIZE, largest) // models.config.n_centers)
    return replace(models.config, max_iter=max_iter, **overrides), data


def _list_alternatives(
    models: FoldModels,
    data: TrainingData,
    may_need_steps: bool,
    is_size_open: bool,
    rng: np.random.Generator,
) -> list[TrainingData]:
    """Return the data without feature weights and with step coordinates, where each could help."""
    if data.unweighted is None:
        return []
    encodings = []
    # The weights come from a smooth kernel model, which misses small effects. Those matter only in
    # data clean enough for a weak penalty.
    if (
        is_size_open
        and (data.encoding.feature_weights != 1).any()
        and models.config.alpha <= FIRST_ALPHA
    ):
        encodings.append(data.unweighted)
    # The steps were fitted to the held-out rows too, which biases validation in their favor.
    if may_need_steps and models.is_beaten_by_tree():
        stepped = add_step_coordinates(replace(data, encoding=data.unweighted))
        encodings.append(fit_feature_weights(replace(data, encoding=stepped), rng))
    return list(map(data.apply_encoding, encodings))


def _choose_linear_term(start: FoldModels, is_required: bool) -> FoldModels:
    # A small difference of large columns shows only under the weakest ridges, so all are tried.
    path = _fit_parameter_path(
        start,
        lambda last, ridge: last.refit_output_layers(linear_ridge=ridge),
        LINEAR_RIDGES,
        may_stop=False,
    )
    return _select_best(path if is_required else [start, *path])


def _choose_alpha(start: FoldModels) -> FoldModels:
    path = _fit_parameter_path(start, _train_with_alpha, ALPHAS)
    default_alpha = start.config.loss.default_alpha
    return _select_best(
        sorted(path, key=lambda models: abs(np.log(models.config.alpha / default_alpha)))
    )


def _fit_parameter_path(
    start: FoldModels,
    step: Callable[[FoldModels, Any], FoldModels],
    values: Sequence[Any],
    may_stop: bool = True,
) -> list[FoldModels]:
    """Return the models for each value in turn, until the error has passed its minimum."""
    path = [start]
    for value in values:
        path.append(step(path[-1], value))
        n_past = len(path) - 2 - np.argmin([models.error for models in path[1:]])
        if may_stop and n_past >= start.budget.n_iter_no_change:
            break
    return path[1:]


def _select_best(candidates: list[FoldModels]) -> FoldModels:
    """Start from the first candidate, and accept each later one that is significantly better."""
    best = candidates[0]
    for models in candidates[1:]:
        if models.compute_improvement_bound(best, N_STANDARD_ERRORS) > 0:
            best = models
    return best


def _train_with_alpha(models: FoldModels, alpha: float) -> FoldModels:
    return models.run_training_sweep(alpha=alpha)


def _grow_networks(models: FoldModels, size: int) -> FoldModels:
    return models.run_training_sweep(n_centers=size)


def _grow_and_retune_alpha(models: FoldModels, size: int) -> FoldModels:
    """Grow, then try weaker penalties: what a smaller network could not fit looked like noise."""
    grown = _grow_networks(models, size)
    weaker = ALPHAS[ALPHAS.index(grown.config.alpha) + 1 :]
    return (
        _select_best([grown, *_fit_parameter_path(grown, _train_with_alpha, weaker)])
        if grown.error < models.error
        else grown
    )
