"""The map from a parsed matrix to the coordinates of the hidden layer."""

from ._column_statistics import (
    MIN_DEVIATION,
    ColumnStatistics,
    compute_column_statistics,
    estimate_collision_probability,
)
from ._encodings import Lookup
from ._feature_map import INDICATOR_VALUE, FeatureMap, Scaling
from ._matrix import (
    BATCH_VALUES,
    Matrix,
    convert_storage,
    count_differences,
    hash_rows,
    iter_row_batches,
)
from ._points import Points

__all__ = [
    "BATCH_VALUES",
    "INDICATOR_VALUE",
    "MIN_DEVIATION",
    "ColumnStatistics",
    "FeatureMap",
    "Lookup",
    "Matrix",
    "Points",
    "Scaling",
    "compute_column_statistics",
    "convert_storage",
    "count_differences",
    "estimate_collision_probability",
    "hash_rows",
    "iter_row_batches",
]
