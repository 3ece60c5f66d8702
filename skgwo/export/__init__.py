"""Export a fitted network to C or ONNX."""

from ._c import c_footprint, to_c
from ._int16_estimator import Int16Estimator
from ._onnx import to_onnx
from ._quantization import score_novelty_int16, to_int16

__all__ = ["Int16Estimator", "c_footprint", "score_novelty_int16", "to_c", "to_int16", "to_onnx"]
