"""Feature screening and feature weighting."""

from ._feature_weights import MAX_KERNEL_SAMPLES, fit_feature_weights, select_features
from ._score_tests import compute_design_effect

__all__ = ["MAX_KERNEL_SAMPLES", "compute_design_effect", "fit_feature_weights", "select_features"]
