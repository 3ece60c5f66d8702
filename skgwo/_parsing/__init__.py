"""Conversion of arrays and data frames to a float matrix."""

from ._calendar import CYCLES, DAY, YEAR, compute_phases, tabulate_utc_offsets, to_local_seconds
from ._columns import (
    Column,
    UncachedPickleMixin,
    get_canonical_key,
    get_casefolded_key,
    is_high_cardinality,
)
from ._dataframes import convert_targets, reject_lazy_frame, split_table
from ._table import read_table, read_training_table
from ._text_formats import BOOLEAN_STRINGS, FORMATS, NA_STRINGS, parse_plain_number

__all__ = [
    "BOOLEAN_STRINGS",
    "CYCLES",
    "DAY",
    "FORMATS",
    "NA_STRINGS",
    "YEAR",
    "Column",
    "UncachedPickleMixin",
    "compute_phases",
    "convert_targets",
    "get_canonical_key",
    "get_casefolded_key",
    "is_high_cardinality",
    "parse_plain_number",
    "read_table",
    "read_training_table",
    "reject_lazy_frame",
    "split_table",
    "tabulate_utc_offsets",
    "to_local_seconds",
]
