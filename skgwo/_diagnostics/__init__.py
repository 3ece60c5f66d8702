"""The summary that `fit` stores for inspection, because the model keeps no training row."""

from dataclasses import dataclass

import numpy as np

from .._checks import Array
from .._model import Network
from .._training import TrainingData
from ._drift import compute_anomaly_rates, estimate_baseline_anomaly_rates
from ._importances import compute_column_importances
from ._neuron_rules import Condition, NeuronRule, induce_neuron_rules
from ._novelty import NoveltyDetector, fit_novelty_detector

__all__ = ["Condition", "FitSummary", "NeuronRule", "compute_anomaly_rates", "summarize_fit"]

MAX_SAMPLE_SIZE = 2000
MIN_PERMUTATION_SAMPLES = 200
MAX_PERMUTED_VALUES = 2**20


@dataclass(frozen=True)
class FitSummary:
    importances: Array
    rules: list[NeuronRule]
    novelty_detector: NoveltyDetector
    anomaly_rates: Array  # per column, expected on new data from the training distribution
    steps: Array  # per numeric column, the grid step of its values, or 0
    deviations: Array  # of each unscaled output, over the training rows


def summarize_fit(network: Network, data: TrainingData) -> FitSummary:
    """Summarize a network whose outputs are still standardized."""
    rng = np.random.default_rng(0)  # the rows are in a canonical order, so this is repeatable
    X, rows = data.draw_observed_sample(MAX_SAMPLE_SIZE, rng)
    n_rows = max(
        MIN_PERMUTATION_SAMPLES, MAX_PERMUTED_VALUES * len(rows) // (rows.points.values.size + 1)
    )
    subsample = rows if n_rows >= len(rows) else data.draw_observed_sample(n_rows, rng)[1]
    importances = compute_column_importances(network, data.loss, subsample, rng)
    outputs = network.compute_outputs(subsample.points)
    centered = outputs - np.average(outputs, axis=1, weights=subsample.weights)[:, None]
    return FitSummary(
        importances,
        induce_neuron_rules(network, data.loss, X, rows, importances),
        fit_novelty_detector(data, X, rows, rng),
        estimate_baseline_anomaly_rates(data, X, rows.weights),
        data.statistics.steps,
        data.loss.scale * np.sqrt(np.average(centered**2, axis=1, weights=subsample.weights)),
    )
