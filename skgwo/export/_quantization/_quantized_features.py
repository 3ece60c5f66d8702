"""Affine quantization of the coordinates to unsigned codes of 8 or 16 bits."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..._checks import Array
from ..._wrappers import PCAProjection
from .._folding import FoldedMap, FoldedNetwork
from ._input_encoding import INT16_MAX, MISSING, InputEncoding, choose_scale

SEGMENTS = {8: 4, 16: 32}  # of the asinh table, per doubling of its argument
ROUNDING_STD = 12**-0.5  # the deviation of a rounding error
MAX_MULTIPLIER = 2**16 - 1
MAX_SCALE_ERROR = {8: 0.005, 16: 0.0001}
MAX_REFITTED_SCALE_ERROR = 0.02


class Components(NamedTuple):
    """A projection of int16 rows: ``loadings @ (x[columns] - mean) >> shift``."""

    mean: Array
    loadings: Array
    shift: Array


class AsinhTable(NamedTuple):
    """A position's code is ``interpolate(position) * factor >> factor_shift``, rounded.

    The segments are 256 long at first, and after twice `n_segments` double every `n_segments`.
    """

    knots: Array
    values: Array
    n_segments: int
    factor: Array
    factor_shift: int

    def compute_codes(self, positions: Array) -> Array:
        positions = np.minimum(positions, self.knots[-1] - 1)
        segments = np.searchsorted(self.knots, positions, side="right") - 1
        fractions = 256 * (positions - self.knots[segments]) // np.diff(self.knots)[segments]
        values = self.values[segments] + (np.diff(self.values)[segments] * fractions >> 8)
        return (values * self.factor + 2**self.factor_shift // 2) >> self.factor_shift


@dataclass(frozen=True)
class QuantizedFeatures:
    """The coordinate of a code is ``(code - zero_point) * unit``.

    A numeric input's distance from `origin` is multiplied by `multiplier` and shifted right by
    `shift`. With `asinh`, the origin is the median, and the compressed distance is the code's from
    `zero_point`. Otherwise the origin is the start of the lowest code. Codes lie from `below` under
    the zero point to `above` over it.
    """

    coordinates: FoldedMap  # whose steps and lookups hold codes
    bits: int
    components: Components | None
    origin: Array
    multiplier: Array
    shift: Array
    asinh: AsinhTable | None
    below: Array
    above: Array
    zero_point: int
    unit: Array
    input_error_std: Array  # of each coordinate, before its own rounding

    def round_coordinates(self, z: Array) -> Array:
        return (np.rint(z / self.unit) + self.zero_point).clip(0, 2**self.bits - 1).astype(int)

    def compute_codes(self, rows: Array, levels: list[Array]) -> Array:
        """Return the C code's codes for int16 rows, given the levels of their own columns."""
        coordinates = self.coordinates
        rows = rows.astype(int)
        if coordinates.projection is None or self.components is None:
            x = rows[:, coordinates.numeric_columns]
        else:
            mean, loadings, shift = self.components
            x = rows[:, coordinates.projection.columns]
            x = (np.where(x == MISSING, 0, x - mean) @ loadings.T >> shift).clip(
                -INT16_MAX, INT16_MAX
            )
            levels = [lookup.find_levels(x[:, lookup.column]) for lookup in coordinates.lookups]
        distances = x - self.origin
        if self.asinh is None:
            sizes = (distances.clip(min=0) * self.multiplier >> self.shift) - self.below
        else:
            sizes = np.sign(distances) * self.asinh.compute_codes(
                abs(distances) * self.multiplier >> self.shift
            )
        numeric = self.zero_point + np.where(x == MISSING, 0, sizes.clip(-self.below, self.above))
        is_missing = rows[:, coordinates.indicator_columns] == MISSING
        encoded = (
            lookup.table[level] for lookup, level in zip(coordinates.lookups, levels, strict=True)
        )
        return np.hstack(
            (numeric, np.where(is_missing, coordinates.steps, self.zero_point), *encoded)
        )


def compute_resolution(coordinates: FoldedMap, bits: int) -> float:
    """Return the number of steps of the asinh table's argument per width of a column."""
    extents = np.maximum(-coordinates.low, coordinates.high)
    zoom = max(1, 2 / np.median(extents)) if len(extents) else 1
    return float(256 * SEGMENTS[bits] * zoom)


def compute_coordinate_bounds(coordinates: FoldedMap) -> Array:
    """Return the minimum and the maximum of each coordinate."""
    bounds = _apply_compression(coordinates, np.array([coordinates.low, coordinates.high]))
    blocks = [bounds * coordinates.factor, np.outer([0, 1], coordinates.steps)]
    blocks += [np.sort(lookup.table, axis=0)[[0, -1]] for lookup in coordinates.lookups]
    return np.hstack(blocks)


def quantize_features(
    network: FoldedNetwork, encoding: InputEncoding, is_integer: Array, bits: int, is_refitted: bool
) -> QuantizedFeatures:
    """Quantize the coordinates. A refitted model needs less accuracy, and no per-column limits."""
    coordinates = network.coordinates
    max_code = 2**bits - 1
    n = len(coordinates.numeric_columns)
    per_width = compute_resolution(coordinates, bits)
    bounds = compute_coordinate_bounds(coordinates)
    centers = np.where(network.gamma > 0, network.centers, 0) * (not is_refitted)
    zero_point, unit = _choose_grid(np.vstack((bounds, centers, 0 * bounds)), network, max_code)
    limits = np.round(bounds / unit).clip(-zero_point, max_code - zero_point)[:, :n]
    if is_refitted:
        limits[:] = [[-zero_point], [max_code - zero_point]]

    if coordinates.projection is None:
        column_indices = coordinates.numeric_columns
        components = None
        offset = (encoding.offset - encoding.utc_offset)[column_indices]
        scale = encoding.scale[column_indices]
        input_error = ROUNDING_STD * ~(is_integer[column_indices] & (scale == 1))
    else:
        max_extent = np.maximum(-coordinates.min_value, coordinates.max_value)
        offset = np.zeros(n)
        scale = choose_scale(per_width / coordinates.width, max_extent)
        components, input_error = _quantize_projection(coordinates.projection, encoding, scale)
        if any(lookup.kind == "id" for lookup in coordinates.lookups):
            raise ValueError(
                "The network reads a principal component as ids, which int16 cannot match. Refit "
                "without PCA, or export with dtype='float'."
            )
        lookups = tuple(
            replace(lookup, keys=np.floor(lookup.keys * scale[lookup.column]).astype(int))
            for lookup in coordinates.lookups
        )
        coordinates = replace(coordinates, lookups=lookups)

    # Each column is evaluated across its range, in widths from its center.
    extents = np.maximum(-coordinates.low, coordinates.high)
    samples = np.linspace(0, 1, 24)[:, None] ** 2 * extents
    codes_per_unit = coordinates.factor / unit[:n]
    exact = codes_per_unit * _apply_compression(coordinates, samples)
    codes_per_width = np.vecdot(exact, samples, axis=0) / (
        np.vecdot(samples, samples, axis=0) + 1e-300
    )
    asinh = None
    steps_per_width: Array | float = codes_per_width
    if abs(exact - codes_per_width * samples).max(initial=0) > max_code / 500:
        asinh = _tabulate_asinh(bits, per_width, extents.max(), codes_per_unit)
        steps_per_width = per_width
    slope = steps_per_width / coordinates.width / scale
    tolerance = MAX_REFITTED_SCALE_ERROR if is_refitted else MAX_SCALE_ERROR[bits]
    multiplier, shift = _quantize_slopes(slope, tolerance)

    origin = (coordinates.center - offset) * scale
    if asinh is None:
        # Half a code earlier, so that the shift rounds to nearest, and at an integer input.
        codes_per_step = multiplier / 2.0**shift
        start = np.maximum(np.round(origin + (limits[0] - 0.5) / codes_per_step), -INT16_MAX)
        lowest = np.round((start - origin) * codes_per_step + 0.5).clip(-zero_point, 0)
        if abs(lowest - limits[0]).max(initial=0) > 2 * is_refitted:
            limits[0] = lowest
        origin = start

    actual = samples * coordinates.width * scale * multiplier / 2.0**shift
    if asinh is not None:
        actual = np.interp(actual, asinh.knots, asinh.values) * asinh.factor / 2**asinh.factor_shift
        input_error = np.hypot(input_error, ROUNDING_STD / slope)
    input_error_std = np.zeros(len(unit))
    input_error_std[:n] = np.hypot(
        unit[:n] * np.sqrt(np.mean((actual - exact) ** 2, axis=0)),
        coordinates.factor * input_error / coordinates.width / scale,
    )
    return QuantizedFeatures(
        coordinates=_quantize_lookups(coordinates, zero_point, unit, max_code),
        bits=bits,
        components=components,
        origin=np.round(origin).clip(-INT16_MAX, INT16_MAX).astype(int),
        multiplier=multiplier.astype(int),
        shift=shift.astype(int),
        asinh=asinh,
        below=-limits[0].astype(int),
        above=limits[1].astype(int),
        zero_point=zero_point,
        unit=unit,
        input_error_std=input_error_std,
    )


def _choose_grid(represented: Array, network: FoldedNetwork, max_code: int) -> tuple[int, Array]:
    """Return one zero point, and a unit per coordinate, that cover all `represented` rows."""
    extents = np.array([-represented.min(axis=0), represented.max(axis=0)])
    if network.is_isotropic.any():  # an isotropic neuron needs one unit for all coordinates
        extents[:] = extents.max(axis=1, keepdims=True, initial=0)
    fractions = extents[0] / (extents.sum(axis=0) + 1e-300)
    zero_point = (
        int(np.clip(max_code * np.mean(fractions), max_code / 16, max_code * 15 / 16))
        if len(fractions)
        else 0
    )
    unit = np.maximum(extents[0] / max(zero_point, 1), extents[1] / (max_code - zero_point))
    return zero_point, np.where(unit > 0, unit, 1)


def _apply_compression(coordinates: FoldedMap, values: Array) -> Array:
    return np.arcsinh(values) if coordinates.is_compressed else values


def _tabulate_asinh(
    bits: int, per_width: float, max_extent: float, codes_per_unit: Array
) -> AsinhTable:
    n_segments = SEGMENTS[bits]
    lengths = np.append([256] * n_segments, (2 ** np.arange(8, 25)).repeat(n_segments))
    knots = np.append(0, lengths.cumsum())
    knots = knots[: np.searchsorted(knots, per_width * max_extent, side="right") + 1]
    exact = np.arcsinh(knots / per_width)
    factor = codes_per_unit * exact[-1] / 0xFFFF
    factor_shift = int(np.clip(np.log2(0xFFFF / factor.max()), 0, 16))
    factor = np.round(factor * 2**factor_shift).clip(1, 0xFFFF).astype(int)
    values = np.round(exact / exact[-1] * 0xFFFF).astype(int)
    return AsinhTable(knots, values, n_segments, factor, factor_shift)


def _quantize_slopes(slope: Array, tolerance: float) -> tuple[Array, Array]:
    """Return a multiplier and a shift for each slope, with a common shift if that is accurate."""
    shift = np.floor(np.log2(MAX_MULTIPLIER / slope)).clip(0, 30)
    # An 8-bit chip shifts by multiples of 8 for free.
    for common in (16, 8, 24, 0, shift.min(initial=30)):
        exact = slope * 2**common
        if (shift >= common).all() and (abs(np.round(exact) / exact - 1) < tolerance).all():
            shift[:] = common
            break
    return np.round(slope * 2**shift).clip(max=MAX_MULTIPLIER), shift


def _quantize_projection(
    projection: PCAProjection, encoding: InputEncoding, scale: Array
) -> tuple[Components, Array]:
    """Return the quantized projection, and the deviation of each component's error."""
    column_indices = projection.columns
    exact = projection.loadings * scale[:, None] / encoding.scale[column_indices]
    # Times any difference of two int16, these must sum to an int32.
    max_factor = (INT16_MAX - len(column_indices)) / abs(exact).sum(axis=1)
    shift = np.floor(np.log2(max_factor)).clip(0, 30)
    loadings = np.round(exact * np.minimum(2**shift, max_factor)[:, None])
    deviations = (
        (loadings / 2 ** shift[:, None] - exact)
        * projection.deviation
        * encoding.scale[column_indices]
    )
    error = np.sqrt((deviations**2 + 2 * (ROUNDING_STD * exact) ** 2).sum(axis=1) + ROUNDING_STD**2)
    mean = np.round(
        (projection.mean - encoding.offset[column_indices]) * encoding.scale[column_indices]
    )
    return Components(mean.astype(int), loadings.astype(int), shift.astype(int)), error


def _quantize_lookups(
    coordinates: FoldedMap, zero_point: int, unit: Array, max_code: int
) -> FoldedMap:
    def quantize_table(table: Array, start: int) -> Array:
        block = slice(start, start + table.shape[-1])
        return np.round(zero_point + table / unit[block]).clip(0, max_code).astype(int)

    sizes = [len(coordinates.numeric_columns), len(coordinates.indicator_columns)]
    first, *starts = np.cumsum(sizes + [lookup.n_dims for lookup in coordinates.lookups]).tolist()
    lookups = tuple(
        replace(lookup, table=quantize_table(lookup.table, start))
        for lookup, start in zip(coordinates.lookups, starts, strict=False)
    )
    return replace(coordinates, steps=quantize_table(coordinates.steps, first), lookups=lookups)
