"""Pipelines, thresholds and searches around a network, as one intermediate representation."""

from ._affine import AffinePreprocessor, PCAProjection
from ._steps import STEP_KINDS, ColumnSelector, Step
from ._unwrap import BitWidths, DecisionRule, UnwrappedModel, unwrap_model

__all__ = [
    "STEP_KINDS",
    "AffinePreprocessor",
    "BitWidths",
    "ColumnSelector",
    "DecisionRule",
    "PCAProjection",
    "Step",
    "UnwrappedModel",
    "unwrap_model",
]
