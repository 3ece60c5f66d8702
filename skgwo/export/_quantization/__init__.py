"""Quantization of a model to fixed-point arithmetic."""

from ._bit_width import SUPPORTED_BIT_WIDTHS, IntegerModel, quantize_model
from ._input_encoding import MISSING, OTHER, InputEncoding
from ._integer_novelty import PRODUCT_SHIFT, IntegerNovelty, quantize_novelty
from ._layers import (
    EXPONENT_BITS,
    MAX_ACTIVATION,
    POLYNOMIALS,
    QuantizedNeurons,
    compute_decay,
    compute_mantissas,
    is_sparse_layout,
)
from ._quantized_features import QuantizedFeatures
from ._quantized_filter_bank import FRACTION_UNIT, STATE_FRACTION_BITS, QuantizedFilterBank
from ._to_int16 import compute_codes, score_novelty_int16, to_int16

__all__ = [
    "EXPONENT_BITS",
    "FRACTION_UNIT",
    "MAX_ACTIVATION",
    "MISSING",
    "OTHER",
    "POLYNOMIALS",
    "PRODUCT_SHIFT",
    "STATE_FRACTION_BITS",
    "SUPPORTED_BIT_WIDTHS",
    "InputEncoding",
    "IntegerModel",
    "IntegerNovelty",
    "QuantizedFeatures",
    "QuantizedFilterBank",
    "QuantizedNeurons",
    "compute_codes",
    "compute_decay",
    "compute_mantissas",
    "is_sparse_layout",
    "quantize_model",
    "quantize_novelty",
    "score_novelty_int16",
    "to_int16",
]
