"""The novelty detector's regressions, restated on the network's codes."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ..._checks import Array
from .._export_model import ExportModel
from .._folding import FoldedMap
from ._quantized_features import QuantizedFeatures, compute_coordinate_bounds

MIN_RANGE_CHECKS = 2
MAX_TERMS = 18  # at 9 bytes each, which keeps the score within 400 bytes
PRODUCT_SHIFT = 4
STEPS_PER_DEVIATION = 16


class IntegerNovelty(NamedTuple):
    """The score sums ``min(abs(residual), 255)**2 >> 4``, up to 65,535.

    A residual is its offset plus three products ``weight * centered_code >> PRODUCT_SHIFT``, where
    a code is reduced to its top 8 bits.

    Inputs are clipped, so a dead or saturated sensor looks like the edge of the range. The score
    is 65,535 unless some term's last code is strictly inside its range,
    of `spans` codes from `lows`.
    """

    links: Array
    weights: Array
    offsets: Array
    lows: Array
    spans: Array

    def compute_scores(self, codes: Array, features: QuantizedFeatures) -> Array:
        shift = features.bits - 8
        linked = codes[:, self.links] >> shift
        is_in_range = ((linked[:, :, -1] - self.lows) % 256 < self.spans).any(axis=1)
        centered = linked - (features.zero_point >> shift)
        residuals = self.offsets + (centered * self.weights >> PRODUCT_SHIFT).sum(axis=2)
        scores = (np.minimum(abs(residuals), 255) ** 2 >> 4).sum(axis=1).clip(max=0xFFFF)
        return np.where(is_in_range | ~self.spans.any(), scores, 0xFFFF)


def quantize_novelty(
    export_model: ExportModel, features: QuantizedFeatures
) -> IntegerNovelty | None:
    """Return the terms of the network's numeric columns, or None if there are none."""
    detector = export_model.novelty_detector
    network_map = features.coordinates
    if detector is None or not (n := len(network_map.numeric_columns)):
        return None
    indices = pd.Index(detector.coordinates.numeric_columns).get_indexer(
        network_map.numeric_columns
    )
    # Both maps are increasing functions of a column. Relate them by their secants.
    half_width = np.minimum(
        detector.coordinates.width[indices] / 2,
        np.maximum(
            network_map.max_value - network_map.center, network_map.center - network_map.min_value
        ),
    )
    gains = _compute_rises(detector.coordinates, indices, half_width)
    gains /= _compute_rises(network_map, np.arange(n), half_width) / features.unit[:n]
    gains *= 2 ** (features.bits - 8)

    to_code = np.full(len(detector.center), -1)
    to_code[indices] = range(n)
    links = to_code[detector.links[indices]]
    weights = detector.weights[indices].copy()
    is_marginal = (links < 0).any(axis=1)  # a parent is not among the network's columns
    weights[is_marginal] = [1, 0, 0]
    links = links.clip(min=0)
    # The tightest regressions are the most informative.
    kept = np.sort((-weights[:, 0]).argsort(kind="stable")[:MAX_TERMS])
    offsets = -STEPS_PER_DEVIATION * np.vecdot(weights, detector.center[indices][links])
    weights *= gains[links] * STEPS_PER_DEVIATION * 2**PRODUCT_SHIFT
    excess = np.maximum(np.maximum(abs(weights).max(axis=1), abs(offsets)) / 127, 1)
    weights = np.rint(weights / excess[:, None]).astype(int)
    offsets = np.rint(offsets / excess).astype(int)

    # An edge is unusual only in a continuous column whose median is not at an edge.
    shift = features.bits - 8
    bounds = compute_coordinate_bounds(export_model.network.coordinates)
    low, high = features.round_coordinates(bounds)[:, kept] >> shift
    zero_point = features.zero_point >> shift
    is_checked = (low + 2 < zero_point) & (zero_point < high - 2)
    if network_map.projection is None:
        is_checked &= export_model.is_continuous[network_map.numeric_columns[kept]]
    spans = (high - low - 3) * is_checked * (is_checked.sum() >= MIN_RANGE_CHECKS)
    return IntegerNovelty(
        links[kept, ::-1], weights[kept, ::-1], offsets[kept], (low + 2) % 256, spans
    )


def _compute_rises(coordinates: FoldedMap, indices: Array, distances: Array) -> Array:
    scaled = distances / coordinates.width[indices]
    return coordinates.factor[indices] * (
        np.arcsinh(scaled) if coordinates.is_compressed else scaled
    )
