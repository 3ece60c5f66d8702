"""Cutting labelled recordings into windows."""

import warnings
from collections.abc import Hashable, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from .._checks import Array, check_array_size, check_integer


def make_windows(
    recordings: Any,
    labels: Any,
    n_timesteps: int,
    *,
    step: int | None = None,
    recording_column: Hashable | None = None,
    channels: Sequence[Hashable] | None = None,
) -> tuple[Array, Array, Array]:
    """Cut labelled recordings into windows for :class:`FilterBankFeatures`.

    Parameters
    ----------
    recordings : sequence of array-like, or DataFrame
        Each recording as an array of shape (n_samples, n_channels) or (n_samples,), of any length.
        Or one long DataFrame with a row per sample, in order of time within each recording.
    labels : sequence, or column name
        For each recording, one label or target, or an array with one per sample. For a long
        DataFrame, the column that holds them. A window is dropped if a label in it is missing or
        changes; targets that are not all integers are averaged instead.
    n_timesteps : int
        The samples in a window. What remains at the end of a recording is dropped.
    step : int, default=None
        The samples from one window's start to the next. None is `n_timesteps`: no overlap.
    recording_column : column name, default=None
        For a long DataFrame, the column that identifies each recording.
    channels : sequence of column names, default=None
        For DataFrames, the columns of samples. None is all other columns.

    Returns
    -------
    X : ndarray of shape (n_windows, n_channels, n_timesteps)
        The windows, which may hold up to 67 million samples in all.
    y : ndarray of shape (n_windows,)
        Their labels or targets.
    groups : ndarray of shape (n_windows,)
        Their recording's identifier or index. Pass it to a group splitter and to ``fit``, so that
        overlapping windows are never on both sides of a split.

    Examples
    --------
    >>> import numpy as np
    >>> from skgwo.preprocessing import make_windows
    >>> recordings = [np.zeros((100, 3)), np.ones((80, 3))]
    >>> X, y, groups = make_windows(recordings, ["rest", "walk"], 50, step=25)
    >>> X.shape, y.tolist(), groups.tolist()
    ((5, 3, 50), ['rest', 'rest', 'rest', 'walk', 'walk'], [0, 0, 0, 1, 1])
    """
    check_integer("n_timesteps", n_timesteps, 1)
    step = n_timesteps if step is None else step
    check_integer("step", step, 1)
    if isinstance(recordings := _convert_frame(recordings), pd.DataFrame):
        names, recordings, labels = _split_frame(recordings, labels, recording_column)
    else:
        recordings = list(map(_convert_frame, recordings))
        names = pd.RangeIndex(len(recordings))
        if not pd.api.types.is_list_like(labels) or len(labels) != len(recordings):
            raise ValueError(f"labels must have {len(recordings)} entries: one per recording.")
    if recordings and isinstance(recordings[0], pd.DataFrame):
        channels = _infer_channels(recordings) if channels is None else list(channels)
    arrays = [_read_recording(*pair, channels) for pair in zip(names, recordings, strict=True)]
    if len(counts := {array.shape[1] for array in arrays}) > 1:
        raise ValueError(
            f"The recordings have different channel counts, such as {sorted(counts)[:3]}. Each "
            "must have shape (n_samples, n_channels): if its axes are swapped, transpose it."
        )
    is_short = np.array([len(array) < n_timesteps for array in arrays], bool)
    if is_short.all():
        raise ValueError(
            f"No recording has n_timesteps={n_timesteps} samples. Each must have shape (n_samples, "
            "n_channels): if its axes are swapped, transpose it."
        )
    if is_short.any():
        warnings.warn(
            f"{is_short.sum()} recordings have fewer than n_timesteps={n_timesteps} samples, and "
            f"give no window: {names[is_short][:5].tolist()}.",
            stacklevel=2,
        )

    ends = np.cumsum([len(array) for array in arrays])
    starts = np.concatenate(
        [
            np.arange(end - len(a), end - n_timesteps + 1, step)
            for end, a in zip(ends, arrays, strict=True)
        ]
    )
    check_array_size(
        f"Cutting {len(starts):,} windows",
        len(starts) * n_timesteps * counts.pop(),
        "Use a larger step.",
    )
    per_sample = [_repeat_labels(*parts) for parts in zip(names, labels, arrays, strict=True)]
    starts, y = _label_windows(pd.concat(per_sample, ignore_index=True), starts, n_timesteps)
    X = sliding_window_view(np.concatenate(arrays), n_timesteps, axis=0)[starts]
    return X, y, names.to_numpy()[np.searchsorted(ends, starts, side="right")]


def _convert_frame(data: Any) -> Any:
    """Return any library's DataFrame as that of pandas, and anything else unchanged."""
    frame = nw.from_native(data, eager_only=True, pass_through=True)
    if isinstance(data, pd.DataFrame) or not isinstance(frame, nw.DataFrame):
        return data
    return pd.DataFrame({column.name: column.to_numpy() for column in frame.iter_columns()})


def _split_frame(
    frame: pd.DataFrame, label_column: Any, recording_column: Any
) -> tuple[pd.Index, list[pd.DataFrame], list[pd.Series]]:
    for parameter, name in (("labels", label_column), ("recording_column", recording_column)):
        if not isinstance(name, Hashable) or name not in frame.columns:
            raise ValueError(f"{parameter} must be one of the columns {frame.columns.tolist()}.")
    if frame[recording_column].isna().any():
        raise ValueError(f"The column {recording_column!r} has missing values.")
    parts = dict(iter(frame.groupby(recording_column, sort=False)))
    samples = [part.drop(columns=[label_column, recording_column]) for part in parts.values()]
    return pd.Index(list(parts)), samples, [part[label_column] for part in parts.values()]


def _infer_channels(recordings: list[pd.DataFrame]) -> list[Hashable]:
    """Return all columns, unless one looks like a time or an identifier, which could leak y."""
    frame = pd.concat(recordings)
    suspects = [
        name
        for name, column in frame.items()
        if column.dtype.kind not in "iufb"
        or (
            column.nunique() > 1
            and all(name in part and part[name].is_monotonic_increasing for part in recordings)
        )
    ]
    if suspects:
        raise ValueError(
            f"The columns {suspects} are not numeric, or never decrease within a recording, as a "
            "time or an identifier. Name the columns of samples with channels=."
        )
    return frame.columns.tolist()


def _read_recording(name: Any, recording: Any, channels: Any) -> Array:
    if channels is not None:
        if missing := [c for c in channels if c not in getattr(recording, "columns", ())]:
            raise ValueError(f"Recording {name!r} has no columns {missing}.")
        recording = recording[channels]
    try:
        if isinstance(recording, pd.DataFrame | pd.Series) and recording.to_numpy().dtype == object:
            recording = recording.astype(float)  # nullable dtypes
        samples = np.asarray(recording)
        samples = samples if samples.dtype.kind in "iuf" else samples.astype(float)
    except (ValueError, TypeError) as error:
        raise ValueError(f"Recording {name!r} is ragged or not numeric: {error}") from None
    if samples.ndim not in (1, 2):
        raise ValueError(
            f"Recording {name!r} must have shape (n_samples, n_channels); got {samples.shape}."
        )
    samples = samples[:, None] if samples.ndim == 1 else samples
    if len(invalid_rows := np.flatnonzero(~np.isfinite(samples).all(axis=1))):
        raise ValueError(
            f"Recording {name!r} contains NaN or infinity, first at sample {invalid_rows[0]}. "
            "Interpolate the gaps, or split the recording there."
        )
    return samples


def _repeat_labels(name: Any, labels: Any, samples: Array) -> pd.Series:
    if np.ndim(labels) == 0:
        return pd.Series([labels]).repeat(len(samples))
    if np.shape(labels) != (len(samples),):
        raise ValueError(
            f"Recording {name!r} has {len(samples)} samples, but its labels have shape "
            f"{np.shape(labels)}."
        )
    return pd.Series(labels)


def _label_windows(labels: pd.Series, starts: Array, n_timesteps: int) -> tuple[Array, Array]:
    """Return the starts of the windows that have a label, and those labels."""
    labels = labels.infer_objects()
    if labels.dtype.kind == "f" and (labels % 1).any():
        means = labels.rolling(n_timesteps).mean().to_numpy()[starts + n_timesteps - 1]
        is_kept = ~np.isnan(means)
        y = means[is_kept]
    else:
        codes, classes = pd.factorize(labels)
        runs = np.cumsum(np.diff(codes, prepend=codes[0]) != 0)
        is_kept = (codes[starts] >= 0) & (runs[starts] == runs[starts + n_timesteps - 1])
        y = np.asarray(classes)[codes[starts[is_kept]]]
    if not is_kept.any():
        raise ValueError(
            f"No window of {n_timesteps} samples has one label throughout. Use shorter windows."
        )
    return starts[is_kept], y
