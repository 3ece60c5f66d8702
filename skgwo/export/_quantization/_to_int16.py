"""Conversion of rows to the input of an int16 header."""

import warnings
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import validate_data

from ..._checks import Array
from ..._parsing import CYCLES, read_table, reject_lazy_frame, split_table, to_local_seconds
from .._export_model import ExportModel, build_export_model
from ._bit_width import IntegerModel, quantize_model
from ._input_encoding import INT16_MAX, MISSING, OTHER, InputEncoding
from ._integer_novelty import quantize_novelty


def to_int16(model: Any, X: Any) -> Array:
    """Return rows as the functions of ``to_c(model, dtype="int16")`` take them.

    Integers that fit are unchanged. Other columns get the offset and the scale that the
    header names, categories their constants, and missing values -32768.

    Parameters
    ----------
    model : estimator
        The fitted model, as for :func:`to_c`.
    X : {array-like, DataFrame, sparse matrix} of shape (n_samples, n_features)
        Rows like those of ``fit``.

    Returns
    -------
    ndarray of shape (n_samples, n_features), dtype int16
        The rows. Values beyond the range of an int16 are clipped, as the model would clip them.
        For a filter bank, a row is one window with its channels interleaved.

    Examples
    --------
    >>> from skgwo import GWORBFClassifier
    >>> from skgwo.export import to_int16
    >>> model = GWORBFClassifier(random_state=0).fit([[0], [90], [900], [1023]], [0, 0, 1, 1])
    >>> to_int16(model, [[512], [float("nan")]]).tolist()
    [[512], [-32768]]
    """
    export_model = build_export_model(model, "to_int16")
    integer_model = quantize_model(export_model)
    if (front_end := integer_model.front_end) is not None:
        samples = front_end.encode_samples(X)
        return samples.swapaxes(1, 2).reshape(len(samples), -1)
    return _encode_rows(export_model, integer_model.encoding, _read_inputs(export_model, X))


def score_novelty_int16(model: Any, X: Any) -> Array:
    """Return what ``name_score_novelty`` returns in the header of ``to_c(model, dtype="int16")``.

    To reject a chosen fraction of ordinary rows, take a quantile of this on held-out ones.

    Parameters
    ----------
    model : estimator
        The fitted model, as for :func:`to_c`.
    X : {array-like, DataFrame, sparse matrix} of shape (n_samples, n_features)
        Rows like those of ``fit``.

    Returns
    -------
    ndarray of shape (n_samples,)
        Integers from 0 to 65,535. Higher is more anomalous.
    """
    export_model = build_export_model(model, "score_novelty_int16")
    integer_model = quantize_model(export_model)
    if (novelty := quantize_novelty(export_model, integer_model.features)) is None:
        raise ValueError("The integer novelty score needs a model with an active numeric column.")
    return novelty.compute_scores(
        compute_codes(export_model, integer_model, X), integer_model.features
    )


def compute_codes(export_model: ExportModel, model: IntegerModel, X: Any) -> Array:
    """Return the codes that the C code computes from ``to_int16(model, X)``."""
    encoding = model.encoding
    if model.front_end is None:
        values = _read_inputs(export_model, X)
        rows = _encode_rows(export_model, encoding, values)
    else:
        values = rows = model.front_end.compute_features(model.front_end.encode_samples(X))
    levels = []
    coordinates = model.features.coordinates
    for lookup in coordinates.lookups if coordinates.projection is None else ():
        column = values[:, lookup.column]
        if lookup.kind in ("id", "interval"):
            column = np.where(np.isnan(column), np.nan, rows[:, lookup.column])
            lookup = encoding.encode_lookup(lookup)
        levels.append(lookup.find_levels(column))
    return model.features.compute_codes(rows, levels)


def _encode_rows(export_model: ExportModel, encoding: InputEncoding, values: Array) -> Array:
    with np.errstate(over="ignore"):
        exact = (values - encoding.offset) * encoding.scale
    for lookup in export_model.network.coordinates.lookups:
        if lookup.kind in CYCLES:
            tick = encoding.tick[column_index := lookup.column]
            local_seconds = to_local_seconds(values[:, column_index], lookup.utc_offsets)
            exact[:, column_index] = (local_seconds - encoding.offset[column_index]) // tick
    for column_index, column in export_model.columns.items():
        if column.kind == "category":
            codes = [
                np.nan
                if category is None
                else index
                if column_index in encoding.coded
                else category
                for index, category in enumerate(column.categories)
            ]
            exact[:, column_index] = np.array([*codes, OTHER], float)[
                values[:, column_index].astype(int)
            ]
    _warn_on_lossy_conversion(export_model, encoding, exact)
    return np.nan_to_num(exact.round().clip(-INT16_MAX, INT16_MAX), nan=MISSING).astype(np.int16)


def _read_inputs(export_model: ExportModel, X: Any) -> Array:
    reject_lazy_frame(X)
    validate_data(export_model.first_step, X, reset=False, skip_check_array=True)
    if not (table := split_table(X.toarray() if sparse.issparse(X) else X, always=True)):
        raise ValueError(f"X must be a table of rows; got the shape {np.shape(X)}.")
    unused_columns = (
        set(range(len(table)))
        - export_model.network.coordinates.columns
        - set(export_model.columns)
    )
    return read_table(table, export_model.columns, unused_columns)


def _warn_on_lossy_conversion(
    export_model: ExportModel, encoding: InputEncoding, exact: Array
) -> None:
    coordinates = export_model.network.coordinates
    names = np.array(export_model.names, object)
    is_unclipped = np.full(len(names), coordinates.projection is not None)
    is_unclipped[[part.column for part in coordinates.lookups if part.kind in CYCLES]] = True
    is_integer = export_model.is_integer & (encoding.scale == 1)
    is_read = np.isin(range(len(names)), list(coordinates.columns))
    with np.errstate(invalid="ignore"):
        losses = {
            "exceed the range of an int16": is_unclipped & (abs(exact) > INT16_MAX),
            "are rounded, since in fit they were integers": is_integer
            & (abs(exact - exact.round()) > 1e-3),
        }
    for loss, is_lost in losses.items():
        if lost := names[is_lost.any(axis=0) & is_read].tolist():
            warnings.warn(
                f"Some values of {lost} {loss}, so the header's predictions will differ.",
                stacklevel=4,
            )
