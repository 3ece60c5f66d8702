"""Constant folding: a fitted network as the plain arrays that every back end reads.

Inactive and unused coordinates are folded into constants, so an export needs neither their
parameters nor their columns.
"""

from dataclasses import dataclass, replace

import numpy as np

from .._checks import Array
from .._diagnostics._novelty import NoveltyDetector
from .._features import FeatureMap, Lookup, Points
from .._model import Network, compute_activations
from .._parsing import Column
from .._wrappers import AffinePreprocessor, PCAProjection


@dataclass(frozen=True)
class FoldedMap:
    """Coordinates in three blocks: `numeric_columns`, `indicator_columns` and `lookups`.

    A numeric value, or `fill` if it is missing, is clipped from `min_value` to `max_value`, becomes
    ``(x - center) / width``, passes through asinh if `is_compressed`, and is multiplied by
    `factor`. With a `projection`, the numeric values are its components, and a
    lookup's column is an index into them. An indicator is its entry
    of `steps` if the column is missing, and else 0.
    """

    numeric_columns: Array
    fill: Array
    center: Array
    width: Array
    min_value: Array
    max_value: Array
    factor: Array
    is_compressed: bool
    indicator_columns: Array
    steps: Array
    lookups: tuple[Lookup, ...]
    projection: PCAProjection | None = None

    @property
    def low(self) -> Array:
        return (self.min_value - self.center) / self.width

    @property
    def high(self) -> Array:
        return (self.max_value - self.center) / self.width

    @property
    def columns(self) -> set[int]:
        """The columns that are read."""
        numeric_columns = (
            self.numeric_columns if self.projection is None else self.projection.columns
        )
        return {
            *numeric_columns.tolist(),
            *self.indicator_columns.tolist(),
            *(lookup.column for lookup in self.lookups if self.projection is None),
        }

    @property
    def n_dims(self) -> int:
        return (
            len(self.numeric_columns)
            + len(self.indicator_columns)
            + sum(lookup.n_dims for lookup in self.lookups)
        )


@dataclass(frozen=True)
class FoldedNetwork:
    """With z from `coordinates`, a neuron is ``exp(-offset - sum(gamma * (z - center)**2))``.

    The outputs are ``prior + shrinkage * (hidden @ weights + z @ slopes + bias)``, within `limits`.
    With the `link` "log" a prediction is their exponential, and with "asinh" it is `link_width`
    times their hyperbolic sine.
    """

    coordinates: FoldedMap
    centers: Array
    gamma: Array  # (n_centers, n_dims)
    offsets: Array
    weights: Array
    slopes: Array  # all zero without a linear term
    bias: Array
    prior: Array
    reach: float | None  # without one, the shrinkage factor is 1
    limits: Array | None
    link: str
    link_width: Array | None
    # z is the network's own coordinates in `used_mask`, less `origin`, divided by `length_scale`.
    used_mask: Array
    origin: Array
    length_scale: float

    @property
    def is_isotropic(self) -> Array:
        return (self.gamma == self.gamma[:, :1]).all(axis=1)

    def compute_activations(self, z: Array) -> Array:
        """Return the activations for rows of coordinates, without the `offsets`."""
        return compute_activations(Points(z, np.zeros(z.shape[1])), self.centers, self.gamma).T

    def compute_outputs(self, z: Array) -> Array:
        """Return the outputs for rows of coordinates, without shrinkage."""
        hidden = self.compute_activations(z) * np.exp(-self.offsets)
        outputs = self.prior + self.bias + hidden @ self.weights + z @ self.slopes
        return outputs if self.limits is None else outputs.clip(*self.limits)

    def to_log_odds(self) -> FoldedNetwork:
        """Return the network whose outputs are the log odds of the other classes to the first."""

        def subtract_first(array: Array) -> Array:
            return array[..., 1:] - array[..., :1]

        return replace(
            self,
            weights=subtract_first(self.weights),
            slopes=subtract_first(self.slopes),
            bias=subtract_first(self.bias),
            prior=subtract_first(self.prior),
        )


@dataclass(frozen=True)
class FoldedNoveltyDetector:
    """Coordinate i has the residual ``(z - center)[links[i]] @ weights[i]``."""

    coordinates: FoldedMap
    center: Array
    links: Array  # (n_dims, 3)
    weights: Array
    knots: Array
    log_p_values: Array


def fold_network(network: Network) -> FoldedNetwork:
    features = network.features
    gamma = network.gamma_by_coordinate
    slopes = network.linear
    if slopes is None:
        slopes = np.zeros((gamma.shape[1], len(network.prior)))
    used_mask = features.active_mask & (gamma.any(axis=0) | slopes.any(axis=1))
    # A column's numeric coordinate sets the precision with which its keys are matched.
    for lookup, block in zip(features.lookups, features.blocks, strict=True):
        if (lookup.kind == "interval" or lookup.tolerance) and used_mask[block].any():
            used_mask[np.searchsorted(features.numeric_columns, lookup.column)] = True

    typical = np.zeros((1, features.n_columns))
    typical[0, features.numeric_columns] = features.fill
    points = features.transform(typical)
    shift = np.where(used_mask, points.origin, points.toarray()[0])
    # Unscaled columns can have any magnitude, so divide them by the narrowest neuron's width.
    unit = 1.0 if features.scaling is not None else float(gamma.max() or 1) ** -0.5
    centers = network.centers - shift
    return FoldedNetwork(
        coordinates=_fold_map(features, used_mask, unit),
        centers=centers[:, used_mask] / unit,
        gamma=gamma[:, used_mask] * unit**2,
        offsets=(gamma * centers**2)[:, ~used_mask].sum(axis=1),
        weights=network.weights,
        slopes=slopes[used_mask] * unit,
        bias=network.intercept + shift @ slopes - network.prior,
        prior=network.prior,
        reach=network.reach,
        limits=network.limits,
        link=network.link,
        link_width=network.link_width,
        used_mask=used_mask,
        origin=shift[used_mask],
        length_scale=unit,
    )


def fold_novelty_detector(novelty_detector: NoveltyDetector) -> FoldedNoveltyDetector:
    n_dims = len(novelty_detector.center)
    links = np.arange(n_dims)[:, None].repeat(3, axis=1)
    weights = np.tile([1.0, 0, 0], (n_dims, 1))
    links[novelty_detector.linked, 1:] = novelty_detector.parents
    weights[novelty_detector.linked] = novelty_detector.weights
    coordinates = _fold_map(novelty_detector.features, np.ones(n_dims, bool), 1.0)
    return FoldedNoveltyDetector(
        coordinates,
        novelty_detector.center,
        links,
        weights,
        novelty_detector.knots,
        novelty_detector.log_p_values,
    )


def fuse_preprocessor(preprocessor: AffinePreprocessor, coordinates: FoldedMap) -> FoldedMap:
    """Return the map that gives the same coordinates from the preprocessor's input."""
    columns = coordinates.numeric_columns
    sources = preprocessor.sources
    invert_scaling = preprocessor.invert_scaling
    limits = preprocessor.min_value[columns], preprocessor.max_value[columns]
    projection = preprocessor.projection if len(columns) else None
    lookups = tuple(
        replace(
            lookup,
            column=int(
                np.searchsorted(columns, lookup.column) if projection else sources[lookup.column]
            ),
            keys=invert_scaling(lookup.keys, lookup.column),
            tolerance=float(lookup.tolerance / preprocessor.gain[lookup.column]),
        )
        for lookup in coordinates.lookups
    )
    return replace(
        coordinates,
        numeric_columns=sources[columns],
        fill=invert_scaling(coordinates.fill, columns),
        center=invert_scaling(coordinates.center, columns),
        width=coordinates.width / preprocessor.gain[columns],
        min_value=invert_scaling(coordinates.min_value, columns).clip(*limits),
        max_value=invert_scaling(coordinates.max_value, columns).clip(*limits),
        indicator_columns=sources[coordinates.indicator_columns],
        lookups=lookups,
        projection=projection
        and replace(projection, loadings=projection.loadings[sources[columns]]),
    )


def get_numeric_keys(column: Column) -> Array:
    """Return a numeric column's categories, as float32 if values are to be rounded to that first.

    So 0.1 is found in either precision, as by `Column.find_category`.
    """
    keys = np.array([category for category in column.categories if category is not None], float)
    rounded = keys.clip(-(2**24), 2**24).astype(np.float32)
    return rounded if len(set(rounded)) == len(keys) and (abs(keys) < 2**24).all() else keys


def _fold_map(features: FeatureMap, used_mask: Array, unit: float) -> FoldedMap:
    n_numeric = len(features.low)
    scaling = features.scaling
    is_used = used_mask[:n_numeric]
    indicator_columns = features.indicator_columns[
        used_mask[n_numeric : n_numeric + len(features.indicator_columns)]
    ]
    center = features.fill
    width = np.full(n_numeric, unit)
    factor = np.ones(n_numeric)
    if scaling is not None:
        center = scaling.median
        width = scaling.width
        factor = scaling.factor
    arrays = (
        features.numeric_columns,
        features.fill,
        center,
        width,
        features.low,
        features.high,
        factor,
    )
    numeric_columns, fill, center, width, min_value, max_value, factor = (
        array[is_used] for array in arrays
    )
    lookups = tuple(
        replace(lookup, table=lookup.table[:, used_mask[block]] / unit)
        for lookup, block in zip(features.lookups, features.blocks, strict=True)
        if used_mask[block].any()
    )
    indicators = (
        features.numeric_columns[indicator_columns],
        features.indicator_values[indicator_columns] / unit,
    )
    return FoldedMap(
        numeric_columns,
        fill,
        center,
        width,
        min_value,
        max_value,
        factor,
        scaling is not None,
        *indicators,
        lookups,
    )
