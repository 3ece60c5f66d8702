"""The affine encoding of each input column as an int16."""

from dataclasses import dataclass, replace

import numpy as np

from ..._checks import Array
from ..._features import Lookup
from ..._parsing import CYCLES, YEAR, Column, to_local_seconds
from .._export_model import ExportModel

MISSING = -(2**15)
INT16_MAX = 2**15 - 1
OTHER = INT16_MAX  # matches no category and no id
# With this many integers per deviation, rounding is negligible.
MIN_STEPS_PER_DEVIATION = 100
MIN_STEPS_UNDER_PCA = 30
N_DEVIATIONS_UNDER_PCA = 64  # under PCA the range is unknown, so this many deviations must fit


@dataclass(frozen=True)
class InputEncoding:
    """By column, ``x = round((value - offset) * scale)``.

    A date with cycles has a `tick`, and counts ticks of local time from its offset, which
    is about `utc_offset` ahead of UTC. A `coded` column passes the index of its category.
    """

    offset: Array
    scale: Array
    tick: Array
    utc_offset: Array
    coded: frozenset[int]

    def encode_lookup(self, lookup: Lookup) -> Lookup:
        """Return the lookup with its keys and tolerance in the units of the int16 input."""
        keys = (lookup.keys - self.offset[lookup.column]) * self.scale[lookup.column]
        keys = np.floor(keys) if lookup.kind == "interval" else np.round(keys)
        return replace(lookup, keys=keys.astype(int), tolerance=int(lookup.tolerance > 0))


def choose_encoding(export_model: ExportModel, per_width: float) -> InputEncoding:
    """Keep columns unscaled where that is lossless, and else use `per_width` steps per width."""
    coordinates = export_model.network.coordinates
    n = export_model.n_columns
    coded = frozenset(index for index, column in export_model.columns.items() if _is_coded(column))
    encoding = InputEncoding(np.zeros(n), np.ones(n), np.zeros(n, int), np.zeros(n), coded)
    offset = encoding.offset
    scale = encoding.scale
    if (projection := coordinates.projection) is not None:
        mean = projection.mean
        deviation = projection.deviation
        is_plain = (deviation >= MIN_STEPS_UNDER_PCA) & (abs(mean) + 4 * deviation < INT16_MAX)
        is_scaled = ~is_plain & (deviation > 0)
        column_indices = projection.columns[is_scaled]
        offset[projection.columns[~is_plain]] = mean[~is_plain]
        scale[column_indices] = _round_scales(
            INT16_MAX / N_DEVIATIONS_UNDER_PCA / deviation[is_scaled]
        )
        return encoding

    column_indices = coordinates.numeric_columns
    center = coordinates.center
    width = coordinates.width
    min_value = coordinates.min_value
    max_value = coordinates.max_value
    is_fine = (width > MIN_STEPS_PER_DEVIATION * coordinates.factor) & (
        max_value - min_value > 10 * MIN_STEPS_PER_DEVIATION
    )
    is_scaled = ~(export_model.is_integer[column_indices] | is_fine) | (
        np.maximum(-min_value, max_value) >= INT16_MAX
    )
    max_extent = np.maximum(center - min_value, max_value - center)
    offset[column_indices[is_scaled]] = center[is_scaled]
    scale[column_indices[is_scaled]] = choose_scale(per_width / width, max_extent)[is_scaled]

    for lookup in coordinates.lookups:
        column = lookup.column
        name = export_model.names[lookup.column]
        if lookup.tolerance:
            offset[column] = (lookup.keys[0] + lookup.keys[-1]) / 2
            scale[column] = 1 / lookup.tolerance
        elif lookup.kind == "id":
            offset[column], scale[column] = _fit_ids(name, lookup.keys)
        elif lookup.kind in CYCLES:
            cycles = [part for part in coordinates.lookups if part.column == column]
            local_range = to_local_seconds(export_model.ranges[:, column], lookup.utc_offsets)
            encoding.utc_offset[column] = np.mean(local_range - export_model.ranges[:, column])
            offset[column], encoding.tick[column] = _choose_time_unit(name, cycles, *local_range)
            scale[column] = 1 / encoding.tick[column]
        elif lookup.n_levels >= OTHER:
            raise ValueError(f"{name!r} has more categories than an int16 can tell apart.")
    return encoding


def choose_scale(target_scale: Array, max_extent: Array) -> Array:
    """Return `target_scale`, divided by the smallest integer at which `max_extent` fits."""
    return _round_scales(
        target_scale / np.ceil(1.001 * target_scale * max_extent / INT16_MAX).clip(min=1)
    )


def _round_scales(scales: Array) -> Array:
    return np.array([float(f"{scale:.6g}") for scale in scales])


def _is_coded(column: Column) -> bool:
    return any(
        isinstance(value, str) or (value is not None and (value % 1 or abs(value) >= OTHER))
        for value in column.categories
    )


def _fit_ids(name: str, keys: Array) -> tuple[float, float]:
    """Return an offset and a scale. An odd divisor leaves no id halfway between two numbers."""
    offset = 0 if abs(keys).max() < OTHER else (keys[0] + keys[-1]) // 2
    divisor = int(abs(keys - offset).max() // (OTHER - 1) + 1) | 1
    if not np.diff(np.round((keys - offset) / divisor)).all():
        raise ValueError(
            f"{name!r} holds ids from {keys[0]:.0f} to {keys[-1]:.0f}, which an int16 cannot tell "
            "apart. Refit with that column as categories."
        )
    return offset, 1 / divisor


def _choose_time_unit(
    name: str, cycles: list[Lookup], first: float, last: float
) -> tuple[float, int]:
    """Return the offset and tick of a date. The unused range is left for future dates."""
    hour = CYCLES["hour"][0]
    day = CYCLES["weekday"][0]
    for tick in (hour,) if any(cycle.kind == "hour" for cycle in cycles) else (hour, day):
        if (last - first + 2 * YEAR) / tick < 2 * INT16_MAX:
            return ((first - YEAR / 12) // tick + INT16_MAX) * tick, tick
    raise ValueError(
        f"{name!r} spans {(last - first) / YEAR:.1f} years, too long for an int16 to count its "
        f"{'hours' if tick == hour else 'days'}. Refit with its cycles as separate columns."
    )
