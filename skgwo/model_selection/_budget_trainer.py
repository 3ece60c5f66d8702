"""Training of one candidate to a size, with quantization-aware refitting.

The chosen optimizer trains as many neurons as fit. The hidden layer is then rounded, and the
output layer is solved again on the integer activations, which absorbs most of the rounding error.
"""

from collections import deque
from copy import copy, deepcopy
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np
from sklearn.base import clone

from .._checks import Array
from .._diagnostics import summarize_fit
from .._estimators import Model
from .._estimators._parallel import use_single_thread
from .._model import Network, unscale_outputs
from .._training import TrainingData
from .._wrappers import BitWidths, UnwrappedModel, unwrap_model
from ..export import Int16Estimator, c_footprint
from ..export._export_model import build_export_model
from ..export._quantization import MAX_ACTIVATION, quantize_model
from ..strategies import Neuronwise
from ..strategies._base import TrainingConfig, TrainingResult
from ..strategies._neuronwise._design_matrix import BIAS_RIDGE, DesignMatrix
from ..strategies._neuronwise._penalties import make_penalties
from ..strategies._neuronwise._solver import refine_output_layer
from ..strategies._neuronwise._space import NormalizedFeatureSpace
from ..strategies._neuronwise._trainer import Trainer

LINEAR_LIMIT = 4.0  # in standard deviations of the most important column
DEFAULT_LINEAR_RIDGE = 1.0
NUMERIC_LOOKUPS = ("id", "interval")
VALIDATION_SWEEPS = 2
VALIDATION_GENERATIONS = 12


class Candidate(NamedTuple):
    n_columns: int
    scaling: Literal["linear", "asinh"]
    widths: Literal["isotropic", "diagonal"]
    linear_term: bool
    bit_widths: BitWidths
    max_centers: int
    alpha: float
    encodes_numbers: bool  # whether numeric columns keep their lookups of ids and intervals


class BudgetTrainer:
    """Hold one training set's preprocessing and hyperparameters, which all candidates share."""

    def __init__(self, estimator: Any, X: Any, y: Any, groups: Any) -> None:
        if isinstance(estimator, Model):
            self._unwrapped = UnwrappedModel((), "network", clone(estimator))
        else:  # this fits the steps and the threshold
            self._unwrapped = unwrap_model(clone(estimator).fit(X, y), "FlashBudgetSearchCV")
            self._unwrapped.split_front_end()[
                1
            ].compose_steps()  # which rejects a step that cannot be exported
        self.estimator = self._unwrapped.estimator
        with use_single_thread(), np.errstate(under="ignore"):
            plan = self.estimator._plan_fit(self._unwrapped.transform_rows(X), y, None, groups)
            strategy, self.config, self._data, (self._rng, *_) = plan
            if not isinstance(strategy, Neuronwise):
                raise ValueError("FlashBudgetSearchCV needs strategy='neuronwise'.")
            self._strategy = strategy
            network = self._train_network(self.config, is_final=False).network
            self._summary = summarize_fit(network, self._data)
        active = np.flatnonzero(self._data.features.active_columns)
        self.ranking = active[(-self._summary.importances[active]).argsort(kind="stable")]

    @property
    def has_numeric_lookups(self) -> bool:
        front_end, rest = self._unwrapped.split_front_end()
        if front_end is not None or rest.compose_steps().projection is not None:
            return False  # int16 cannot match ids among computed values
        return any(lookup.kind in NUMERIC_LOOKUPS for lookup in self._data.features.lookups)

    def count_centers(self, candidate: Candidate, max_bytes: int) -> int:
        """Return about how many neurons fit."""
        config, data = self._configure_candidate(candidate)
        with use_single_thread():
            network = Trainer.start(
                replace(config, n_centers=2), deepcopy(self._rng)
            ).build_network()
        n_dims = np.count_nonzero(data.features.active_mask)
        n_outputs = len(network.prior) - hasattr(self.estimator, "classes_")
        _, center_bits, weight_bits = candidate.bit_widths
        is_diagonal = network.gamma.ndim == 2
        neuron_bytes = -(-n_dims * center_bits * (1 + is_diagonal) // 8) + (center_bits == 4)
        neuron_bytes += (n_outputs + 1) * weight_bits // 8
        if is_diagonal:  # as they will be after training, the widths must be unequal
            network = replace(
                network, gamma=network.gamma * np.linspace(0.5, 1, network.gamma.shape[1])
            )
        min_bytes = self._measure_flash(network, data, candidate) - neuron_bytes
        return min(int(1 + (max_bytes - min_bytes) // neuron_bytes), candidate.max_centers)

    def fit_candidate(
        self, candidate: Candidate, max_bytes: int, is_final: bool = False
    ) -> Int16Estimator | None:
        """Return the candidate with as many neurons as fit, or None if not even one does."""
        config, data = self._configure_candidate(candidate)
        n_centers = min(self.count_centers(candidate, max_bytes), len(config.rows))
        config = replace(config, n_centers=max(n_centers, 1))
        with use_single_thread(), np.errstate(under="ignore"):
            result = self._train_network(config, is_final)
            network = result.network
            while True:
                network = self._round_hidden_layer(network, data, candidate)
                network, saliencies = self._refit_outputs(network, config, data, candidate)
                if self._measure_flash(network, data, candidate) <= max_bytes:
                    break
                if len(network.centers) == 1:
                    return None
                kept = np.delete(np.arange(len(saliencies)), saliencies.argmin())
                network = replace(
                    network,
                    centers=network.centers[kept],
                    gamma=network.gamma[kept],
                    weights=network.weights[kept],
                )
            attributes: dict[str, Any] = {"alpha_": config.alpha}
            if is_final:
                attributes |= {"summary_": summarize_fit(network, data), "n_iter_": result.n_iter}
                attributes |= {"loss_curve_": result.losses, "evaluation_curve_": result.n_evals}
        return self._build_estimator(network, data, candidate, **attributes)

    def _train_network(self, config: TrainingConfig, is_final: bool) -> TrainingResult:
        strategy = self._strategy
        if not is_final:
            strategy = Neuronwise(VALIDATION_SWEEPS)
            config = replace(config, max_iter=min(config.max_iter, VALIDATION_GENERATIONS))
        return deque(strategy.run_training(config, deepcopy(self._rng)), maxlen=1).pop()

    def _configure_candidate(self, candidate: Candidate) -> tuple[TrainingConfig, TrainingData]:
        encoding = self._data.encoding
        is_kept = np.isin(encoding.features.sources, self.ranking[: candidate.n_columns])
        for lookup, block in zip(encoding.features.lookups, encoding.features.blocks, strict=True):
            is_kept[block] &= candidate.encodes_numbers or lookup.kind not in NUMERIC_LOOKUPS
        if len(self.ranking):
            weights = encoding.feature_weights * is_kept
            is_stored = is_kept | (np.arange(len(is_kept)) < len(encoding.features.low))
            if encoding.features.scaling is not None:
                encoding = encoding.apply_feature_weights(1.0 * is_kept)
                encoding = encoding._replace(feature_weights=weights[is_stored])
        data = self._data
        if (scaling := encoding.features.scaling) is not None:
            if candidate.scaling == "linear" and scaling.factor.any():
                variances = self._data.rows.points.compute_moments()[1]
                limit = LINEAR_LIMIT * np.sqrt(variances[is_kept].max())
                encoding = encoding._replace(
                    features=encoding.features.linearize_scaling()
                    .linearize_scaling()
                    .limit_range(limit)
                )
            data = data.apply_encoding(encoding)
        config = replace(
            self.config,
            rows=data.rows,
            features=data.features,
            feature_weights=data.encoding.feature_weights,
            alpha=candidate.alpha,
            linear_ridge=(self.config.linear_ridge or DEFAULT_LINEAR_RIDGE)
            if candidate.linear_term
            else None,
            n_estimators=1,
            widths=candidate.widths,
        )
        return config, data

    def _build_estimator(
        self, network: Network, data: TrainingData, candidate: Candidate, **attributes: Any
    ) -> Int16Estimator:
        estimator: Any = copy(self.estimator)
        # The size does not depend on the novelty detector, and only a final model needs it.
        summary = replace(self._summary, novelty_detector=None)  # type: ignore[arg-type]
        estimator.__dict__.update(
            {"network_": unscale_outputs(network, data.loss), "summary_": summary} | attributes
        )
        model = replace(self._unwrapped, estimator=estimator).build_estimator()
        return Int16Estimator(model, candidate.bit_widths)

    def _measure_flash(self, network: Network, data: TrainingData, candidate: Candidate) -> int:
        return c_footprint(self._build_estimator(network, data, candidate), dtype="int16").flash

    def _quantize_network(self, network: Network, data: TrainingData, candidate: Candidate) -> Any:
        export_model = build_export_model(self._build_estimator(network, data, candidate))
        return export_model.network, quantize_model(export_model)

    def _round_hidden_layer(
        self, network: Network, data: TrainingData, candidate: Candidate
    ) -> Network:
        """Return the network with the centers and relative widths that its header will have."""
        folded, model = self._quantize_network(network, data, candidate)
        unit = model.features.unit * folded.length_scale
        centers = network.centers.copy()
        gamma = network.gamma.copy()
        for group in model.hidden_layer.groups:
            block = np.ix_(group.neurons, folded.used_mask)
            centers[block] = folded.origin + (group.centers - model.features.zero_point) * unit
            if group.roots is not None:
                largest = (gamma[block] * unit**2).max(axis=1, keepdims=True)
                gamma[block] = largest * np.square(
                    group.roots / group.roots.max(axis=1, keepdims=True) / unit
                )
        return replace(network, centers=centers, gamma=gamma)

    def _refit_outputs(
        self, network: Network, config: TrainingConfig, data: TrainingData, candidate: Candidate
    ) -> tuple[Network, Array]:
        """Return the network refitted on its integer activations, and each neuron's saliency."""
        folded, model = self._quantize_network(network, data, candidate)
        rows = config.rows
        max_activation = MAX_ACTIVATION[model.hidden_layer.bits]
        z = rows.points.select_coordinates(folded.used_mask).toarray()
        codes = model.features.round_coordinates((z - folded.origin) / folded.length_scale)
        activations = model.hidden_layer.compute_activations(codes) / max_activation
        n = len(network.centers)
        unit = model.features.unit * folded.length_scale
        dense = [(activations * np.exp(-folded.offsets)).T, np.ones(len(rows))]
        ridge: list[Any] = [
            np.full(n, make_penalties(config.alpha, n, len(rows)).weights),
            [BIAS_RIDGE],
        ]
        coef = [network.weights, network.intercept]
        space = NormalizedFeatureSpace(config)
        if network.linear is not None:
            ridges = np.zeros(len(space.is_active))
            ridges[space.is_active] = space.compute_linear_ridges(config.linear_ridge)
            dense.append((folded.origin + (codes - model.features.zero_point) * unit).T)
            ridge.append(ridges[folded.used_mask] * space.length_scale**2)
            coef.append(network.linear[folded.used_mask])
        inputs = DesignMatrix(np.vstack(dense), None, np.concatenate(ridge), n)
        fitted = refine_output_layer(config.loss, rows, inputs, np.vstack(coef).T, 20).coef

        gram = (inputs.dense * rows.weights) @ inputs.dense.T
        gram += np.diag(inputs.ridge + 1e-9 * gram.diagonal())
        saliencies = np.square(fitted).sum(axis=0) / np.linalg.inv(gram).diagonal()

        def replace_outputs(coef: Array) -> Network:
            linear = None
            if network.linear is not None:
                linear = np.zeros_like(network.linear)
                linear[folded.used_mask] = coef[:, inputs.linear].T
            weights = coef[:, :n].T.copy()
            return replace(network, weights=weights, intercept=coef[:, n].copy(), linear=linear)

        # The header stores the differences from a classifier's first output.
        reduced = fitted - fitted[0] * hasattr(self.estimator, "classes_")
        layer = self._quantize_network(replace_outputs(fitted), data, candidate)[1].output_layer
        by_input = [max_activation * np.exp(folded.offsets), [0], 1 / unit]
        steps = np.outer(
            np.resize(abs(layer.unit), len(fitted)) / data.loss.scale,
            np.concatenate(by_input)[: len(gram)] / 2**layer.product_shift,
        )
        max_level = 2 ** (candidate.bit_widths.weights - 1) - 1
        return replace_outputs(
            _round_with_feedback(reduced, steps, max_level, gram, n)
        ), saliencies[:n]


def _round_with_feedback(
    coef: Array, steps: Array, max_level: int, gram: Array, bias_index: int
) -> Array:
    """Round the weights of one input at a time, and let the others compensate for the error.

    This is optimal brain quantization in a fixed order (Frantar et al., 2023). The bias comes last,
    and is not rounded.
    """
    order = np.append(np.delete(np.arange(len(gram)), bias_index), bias_index)
    factor = np.linalg.cholesky(np.linalg.inv(gram[np.ix_(order, order)]), upper=True)
    ordered = coef[:, order]
    for position, step in enumerate(steps[:, order[:-1]].T):
        rounded = step * np.rint(ordered[:, position] / step).clip(-max_level, max_level)
        errors = (ordered[:, position] - rounded) / factor[position, position]
        ordered[:, position:] -= np.outer(errors, factor[position, position:])
    return ordered[:, order.argsort()]
