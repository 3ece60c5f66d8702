"""The intermediate representation of a fitted model, which every exporter reads."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._checks import Array
from .._estimators import get_column_names
from .._parsing import Column
from .._wrappers import BitWidths, unwrap_model
from ..preprocessing import FilterBankFeatures
from ._folding import (
    FoldedNetwork,
    FoldedNoveltyDetector,
    fold_network,
    fold_novelty_detector,
    fuse_preprocessor,
)

MIN_GRID_STEPS = 16


@dataclass(frozen=True)
class ExportModel:
    """A model in terms of the user's columns, or else of the features of its `front_end`."""

    first_step: Any  # which knows the columns' names
    front_end: FilterBankFeatures | None  # with the features that the network reads first
    columns: dict[int, Column]  # all but the plain numbers
    is_integer: Array  # per column, whether it held only integers in training
    is_continuous: Array  # per column, whether its values lay on no grid, or on a fine one
    ranges: Array  # (2, n_columns), for the network's numeric columns
    deviations: Array  # of the outputs, over the training rows
    network: FoldedNetwork
    novelty_detector: FoldedNoveltyDetector | None
    classes: Array | None
    is_dropped: Array  # per column, whether a selector removes it
    cutoff: float  # of two classes, the second is predicted above these log odds
    bit_widths: BitWidths | None  # if its output layer was refitted for them

    @property
    def reduced_network(self) -> FoldedNetwork:
        """The network, without the redundant first output of a classifier."""
        return self.network if self.classes is None else self.network.to_log_odds()

    @property
    def names(self) -> list[str]:
        if self.front_end is not None:
            return list(self.front_end.get_feature_names_out())
        return get_column_names(self.first_step)

    @property
    def n_columns(self) -> int:
        return len(self.is_integer)

    @property
    def is_binary(self) -> bool:
        return self.classes is not None and len(self.classes) == 2


def build_export_model(model: Any, function: str = "to_c") -> ExportModel:
    front_end, unwrapped = unwrap_model(model, function).split_front_end()
    last = unwrapped.estimator
    network = fold_network(last.network_)
    preprocessor = unwrapped.compose_steps()
    n_columns = unwrapped.first_estimator.n_features_in_
    if front_end is not None:
        used = list(fuse_preprocessor(preprocessor, network.coordinates).columns)
        order = np.isin(range(n_columns), used, invert=True).argsort(kind="stable")
        front_end = front_end._select_features(order)
        preprocessor = preprocessor.renumber_inputs(order.argsort())
    is_integer = np.zeros(n_columns, bool)
    is_continuous = np.zeros(n_columns, bool)
    ranges = np.zeros((2, n_columns))

    features = last.network_.features
    summary = last.summary_
    # Intervals and fractional ids need no exact match, so they may follow a scaler or PCA.
    exact = [lookup for lookup in features.lookups if lookup.is_closed]
    for column_index in (*features.columns, *(lookup.column for lookup in exact)):
        if not preprocessor.is_passthrough(column_index):
            raise ValueError(
                f"The network reads {get_column_names(last)[column_index]!r} as categories or "
                "ids, which cannot be exported behind a scaler or PCA. Pass that column "
                "unchanged."
            )
    novelty_detector = None
    if summary is not None and summary.novelty_detector is not None:
        novelty_detector = fold_novelty_detector(summary.novelty_detector)
        novelty_detector = replace(
            novelty_detector,
            coordinates=fuse_preprocessor(preprocessor, novelty_detector.coordinates),
        )
    if summary is not None and preprocessor.projection is None:
        numeric_columns = features.numeric_columns
        step = summary.steps / preprocessor.gain[numeric_columns]
        value = preprocessor.invert_scaling(features.fill, numeric_columns)
        is_integer[preprocessor.sources[numeric_columns]] = (
            (step > 0.5) & _is_near_integer(step) & _is_near_integer(value)
        )
        is_fine = features.high / 2 - features.low / 2 > MIN_GRID_STEPS / 2 * summary.steps
        is_continuous[preprocessor.sources[numeric_columns]] = is_fine
        ranges[:, preprocessor.sources[numeric_columns]] = preprocessor.invert_scaling(
            np.array([features.low, features.high]), numeric_columns
        )
    projection = preprocessor.projection
    sources = preprocessor.sources if projection is None else projection.columns
    return ExportModel(
        first_step=unwrapped.first_estimator,
        front_end=front_end,
        columns={
            int(preprocessor.sources[index]): column for index, column in features.columns.items()
        },
        is_integer=is_integer,
        is_continuous=is_continuous,
        ranges=ranges,
        deviations=0 * network.prior if summary is None else summary.deviations,
        network=replace(network, coordinates=fuse_preprocessor(preprocessor, network.coordinates)),
        novelty_detector=novelty_detector,
        classes=getattr(last, "classes_", None),
        is_dropped=~np.isin(np.arange(n_columns), sources),
        bit_widths=unwrapped.bit_widths,
        cutoff=0.0 if unwrapped.rule is None else unwrapped.rule.cutoff,
    )


def _is_near_integer(values: Array) -> Array:
    return abs(values - values.round()) < 1e-6
