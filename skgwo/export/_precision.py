"""Whether single precision is enough for a model."""

import numpy as np

from .._checks import Array
from .._features import Lookup
from .._parsing import CYCLES, Column
from ._export_model import ExportModel
from ._folding import get_numeric_keys

FLOAT32_EPSILON = 2.0**-24  # the relative error of float32
LOGIT_TOLERANCE = 2e-4  # in a logit, which moves a probability by at most a quarter of that


def find_float32_unsafe_columns(
    export_model: ExportModel, tolerance: float = LOGIT_TOLERANCE
) -> list[str]:
    """Name the columns, or the target, whose rounding would change the outputs noticeably."""
    network = export_model.network
    coordinates = export_model.network.coordinates
    scale = _compute_output_scale(export_model)
    slopes = np.sqrt(network.gamma.T @ np.square(network.weights / scale))
    slopes = (slopes + abs(network.slopes / scale)).max(axis=1)[: len(coordinates.numeric_columns)]
    slopes *= coordinates.factor / coordinates.width

    columns = coordinates.numeric_columns
    reference_values = np.array([coordinates.fill, coordinates.min_value, coordinates.max_value])
    if (projection := coordinates.projection) is not None:
        columns = projection.columns
        reference_values = projection.mean[None]
        slopes = np.sqrt(slopes**2 @ projection.loadings**2)
    with np.errstate(over="ignore", invalid="ignore"):
        exceeds_tolerance = ~(_compute_rounding_errors(reference_values[0]) * slopes <= tolerance)
        # Integers, and data that came as float32, are not rounded at all.
        exceeds_tolerance &= (reference_values.astype(np.float32) != reference_values).any(axis=0)
        is_extreme = abs(np.log10(slopes + 1e-300)) > 30
        unsafe_columns = set(columns[(slopes > 0) & (exceeds_tolerance | is_extreme)])
        for lookup in coordinates.lookups:
            if _merges_levels(lookup, export_model.columns.get(lookup.column, Column())):
                unsafe_columns.add(lookup.column)
        is_coarse = ~(_compute_rounding_errors(network.prior) <= tolerance * scale) | (scale > 1e30)
    if network.link == "log" and network.limits is not None:
        is_coarse |= (abs(network.limits) > np.log(1e37)).any(axis=0)
    if network.link_width is not None and network.limits is not None:
        is_coarse |= (abs(network.limits) + abs(np.log(network.link_width)) > np.log(1e37)).any(
            axis=0
        )
    names = export_model.names
    return [names[index] for index in sorted(unsafe_columns)] + ["the target"] * bool(
        is_coarse.any()
    )


def _merges_levels(lookup: Lookup, column: Column) -> bool:
    if lookup.kind in CYCLES:  # float32 would round a time across the edge of an hour
        return True
    if lookup.kind == "interval":  # the numeric coordinate of its column determines the precision
        return False
    if lookup.kind == "id":
        if lookup.tolerance:
            return bool(4 * _compute_rounding_errors(lookup.keys).max() > lookup.tolerance)
        return bool((abs(lookup.keys) >= 2**24).any())
    return not column.is_text and get_numeric_keys(column).dtype != np.float32


def can_compute_in_float32(export_model: ExportModel) -> bool:
    """Whether the weights are small enough that rounding each activation stays negligible."""
    weights = export_model.network.weights / _compute_output_scale(export_model)
    return bool(2 * FLOAT32_EPSILON * np.linalg.norm(weights, axis=0).max() < LOGIT_TOLERANCE)


def _compute_rounding_errors(values: Array) -> Array:
    return abs(np.spacing(values.astype(np.float32))).astype(float) / 2


def _compute_output_scale(export_model: ExportModel) -> Array:
    """Return the scale of each output: 1 for logits, and a tenth of a regressor's amplitude."""
    network = export_model.network
    if export_model.classes is not None or network.link != "identity":
        return np.ones(len(network.prior))
    amplitude = abs(network.weights).max(axis=0)
    if network.coordinates.is_compressed:
        amplitude = np.maximum(amplitude, abs(network.slopes).max(axis=0, initial=0))
    return np.where(amplitude > 0, amplitude / 10, abs(network.prior) + 1)
