"""Preparation of the training data, before a strategy fits the neurons."""

from ._dataset import MIN_SAMPLE_SIZE, N_FOLDS, N_STANDARD_ERRORS, EncodedDataset, TrainingData
from ._deduplication import UniqueSamples, deduplicate_samples
from ._feature_selection import fit_feature_weights
from ._preparation import PreprocessingOptions, prepare_training_data
from ._sampling import MAX_SUBSAMPLE_SIZE, assign_group_folds
from ._thresholds import add_step_coordinates, fit_tree

__all__ = [
    "MAX_SUBSAMPLE_SIZE",
    "MIN_SAMPLE_SIZE",
    "N_FOLDS",
    "N_STANDARD_ERRORS",
    "EncodedDataset",
    "PreprocessingOptions",
    "TrainingData",
    "UniqueSamples",
    "add_step_coordinates",
    "assign_group_folds",
    "deduplicate_samples",
    "fit_feature_weights",
    "fit_tree",
    "prepare_training_data",
]
