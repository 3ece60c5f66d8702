"""The integer model, and selection of its bit widths by simulation on synthetic inputs."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from ..._checks import Array
from ..._wrappers import BitWidths
from .._export_model import ExportModel
from .._folding import FoldedNetwork
from ._input_encoding import InputEncoding, choose_encoding
from ._layers import (
    MAX_ACTIVATION,
    QuantizedHiddenLayer,
    QuantizedOutputLayer,
    quantize_hidden_layer,
    quantize_output_layer,
)
from ._quantized_features import (
    QuantizedFeatures,
    compute_coordinate_bounds,
    compute_resolution,
    quantize_features,
)
from ._quantized_filter_bank import QuantizedFilterBank, quantize_filter_bank

N_CALIBRATION_SAMPLES = 2000
MAX_CALIBRATION_VALUES = 2**21
# In order of size, each with its tolerance: the mean error of a probability, or a third of that
# of a prediction over their deviation.
MAX_ERROR_BY_BITS = {
    BitWidths(8, 4, 8): 0.003,
    BitWidths(8, 8, 8): 0.003,
    BitWidths(8, 8, 16): 0.003,
    BitWidths(16, 16, 16): 0.0075,
}
SUPPORTED_BIT_WIDTHS = tuple(MAX_ERROR_BY_BITS)
MAX_LABEL_DISAGREEMENT = 0.008  # the fraction of labels that 8-bit inputs may change


@dataclass(frozen=True)
class IntegerModel:
    bit_widths: BitWidths
    front_end: QuantizedFilterBank | None  # only the features that the network reads
    encoding: InputEncoding
    features: QuantizedFeatures
    hidden_layer: QuantizedHiddenLayer
    output_layer: QuantizedOutputLayer
    cutoff: int  # the first class's sum. The others have an output each

    def compute_sums(self, codes: Array) -> Array:
        return self.output_layer.compute_sums(codes, self.hidden_layer.compute_activations(codes))

    def compute_outputs(self, codes: Array) -> Array:
        return self.output_layer.origin + self.output_layer.unit * self.compute_sums(codes)


def quantize_model(export_model: ExportModel) -> IntegerModel:
    """Return the model with its given bit widths, or else the fewest that keep its predictions."""
    network = export_model.reduced_network
    if network.reach is not None:
        raise ValueError(
            "This model comes from a file of version 1 or 2, which does not record which columns "
            "hold integers. Refit it to export integers."
        )
    if export_model.bit_widths is not None:
        return _quantize_with(export_model, export_model.bit_widths)
    rng = np.random.default_rng(0)
    has_classes = export_model.classes is not None
    samples = _sample_calibration_inputs(network, rng)
    noise = rng.normal(size=samples.shape)
    exact = expected = network.compute_outputs(samples)
    # The samples ignore correlations between columns, so their logits can be too extreme.
    spread = export_model.network.compute_outputs(samples).std(axis=0)
    if has_classes and (excess := spread.sum() / (export_model.deviations.sum() or 1)) > 1:
        expected = exact / excess
    for bit_widths, tolerance in MAX_ERROR_BY_BITS.items():
        try:
            model = _quantize_with(export_model, bit_widths, samples)
        except OverflowError as overflow:
            problem = f"cannot represent this model: {overflow}"
            continue
        codes = model.features.round_coordinates(samples + model.features.input_error_std * noise)
        actual = model.compute_outputs(codes) + (expected - exact)
        error, disagreement = _compute_errors(
            expected, actual, export_model, model.output_layer.scale
        )
        # Where probabilities are all near the threshold, a small error changes many labels.
        if error <= tolerance and (
            disagreement <= MAX_LABEL_DISAGREEMENT or bit_widths.inputs == 16
        ):
            return model
        change = (
            f"probabilities by {error:.1%}" if has_classes else f"predictions by {3 * error:.1%}"
        )
        problem = (
            f"would change this model's {change}, because {_describe_cause(export_model, model)}"
        )
    raise ValueError(f"dtype='int16' {problem}, or export with dtype='float'.")


def _quantize_with(
    export_model: ExportModel, bit_widths: BitWidths, samples: Array | None = None
) -> IntegerModel:
    """Quantize a model. Without calibration `samples`, its output layer was already refitted."""
    network = export_model.reduced_network
    is_refitted = samples is None
    input_bits, center_bits, weight_bits = bit_widths
    if export_model.front_end is None:
        front_end = None
        encoding = choose_encoding(
            export_model, compute_resolution(network.coordinates, input_bits)
        )
    else:
        front_end, encoding = quantize_filter_bank(export_model.front_end, network.coordinates)
    features = quantize_features(
        network, encoding, export_model.is_integer, input_bits, is_refitted
    )
    hidden_layer = quantize_hidden_layer(network, features, center_bits, weight_bits)
    if samples is not None:
        # Bias correction: a gain per neuron absorbs the systematic part of its rounding error.
        exact = network.compute_activations(samples)
        actual = (
            hidden_layer.compute_activations(features.round_coordinates(samples))
            / MAX_ACTIVATION[weight_bits]
        )
        gains = (np.vecdot(exact, actual, axis=0) + 1e-9) / (
            np.vecdot(actual, actual, axis=0) + 1e-9
        )
        network = replace(network, weights=network.weights * gains[:, None])
    output_layer = quantize_output_layer(
        network, features, weight_bits, export_model.classes is not None
    )
    cutoff = np.clip(np.floor(export_model.cutoff / output_layer.unit[0]), 1 - 2**31, 2**31 - 2)
    return IntegerModel(
        bit_widths, front_end, encoding, features, hidden_layer, output_layer, int(cutoff)
    )


def _sample_calibration_inputs(network: FoldedNetwork, rng: np.random.Generator) -> Array:
    """Sample points between the neurons, because the model stores no training row."""
    n_neurons, n_dims = network.centers.shape
    coordinates = network.coordinates
    n_samples = min(N_CALIBRATION_SAMPLES, MAX_CALIBRATION_VALUES // (n_dims + 1) + 20)
    bounds = compute_coordinate_bounds(coordinates)
    deviation = np.ptp(bounds, axis=0) / 6
    if coordinates.is_compressed:  # a long tail holds few rows
        numeric_columns = slice(len(coordinates.factor))
        deviation[numeric_columns] = np.minimum(deviation[numeric_columns], coordinates.factor / 3)
    first, second = network.centers[rng.integers(n_neurons, size=(2, n_samples))].clip(*bounds)
    samples = first + rng.random((n_samples, 1)) / 2 * (second - first)
    samples += deviation * rng.normal(size=samples.shape)
    samples[::2] *= rng.random((len(samples[::2]), 1))  # sparse rows lie near the origin
    return samples.clip(*bounds)


def _compute_errors(
    expected: Array, actual: Array, export_model: ExportModel, scale: Array
) -> tuple[float, float]:
    """Return the error that `MAX_ERROR_BY_BITS` limits, and the fraction of changed labels."""
    if export_model.classes is not None:
        logits = np.pad([expected, actual], ((0, 0), (0, 0), (1, 0)))
        probabilities = softmax(logits, axis=2)
        logits[:, :, 0] = export_model.cutoff
        labels = logits.argmax(axis=2)
        error = abs(probabilities[0] - probabilities[1]).sum(axis=1).mean() / 2
        return float(error), float(np.mean(labels[0] != labels[1]))
    if export_model.network.link == "identity":
        actual = np.round(actual * scale) / scale
    min_deviation = 1e-6 * abs(expected).mean(axis=0) * (np.ptp(expected, axis=0) == 0) + 1e-300
    errors = abs(actual - expected).mean(axis=0) / (export_model.deviations + min_deviation)
    return float(errors.max() / 3), 0.0


def _describe_cause(export_model: ExportModel, model: IntegerModel) -> str:
    network = export_model.network
    features = model.features
    coordinates = network.coordinates
    n = len(network.coordinates.numeric_columns)
    coarseness = np.hypot(features.input_error_std, features.unit / 3)[:n] / coordinates.factor
    if coordinates.projection is None and coarseness.max(initial=0) > 1e-3:
        name = export_model.names[coordinates.numeric_columns[coarseness.argmax()]]
        return (
            f"{name!r} has too wide a range relative to its typical values. Refit with it clipped"
        )
    if (
        export_model.classes is None
        and (np.ptp(model.output_layer.limits, axis=0) >> model.output_layer.fraction_bits).min()
        < 1e3
    ):
        return "the target varies too little for its magnitude. Subtract a constant from it"
    return "of cancellation between large output weights. Refit with a larger alpha"
