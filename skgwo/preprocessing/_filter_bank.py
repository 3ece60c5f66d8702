"""A supervised front end for windows of sensor samples."""

from collections.abc import Iterator, Sequence
from copy import copy
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags, check_array, check_consistent_length, gen_batches
from sklearn.utils.validation import _check_feature_names_in, check_is_fitted, validate_data

from .._checks import Array, check_integer, check_number, make_generator
from .._estimators._parallel import use_single_thread
from .._estimators._validation import check_groups
from .._training._sampling import assign_group_folds, draw_sample
from ._filters import (
    Filter,
    Statistic,
    compute_passband,
    compute_terms,
    list_filters,
    reduce_terms,
)
from ._interval_search import compute_threshold, search_features

MAX_TIMESTEPS = 2**16 - 1
MAX_CHANNELS = 250
MAX_FEATURES = 250
MAX_CLASSES = 200
MAX_SELECTION_WINDOWS = 4000
MIN_WINDOWS_PER_CLASS = 4  # on average, for integers to be taken as more than 20 classes
N_FOLDS = 4
BATCH_SIZE = 2**16  # samples, which stay in the cache
# The fitted arrays that have a row per feature, with the length of their second axis.
FEATURE_ATTRIBUTES = {
    "channels_": "",
    "filters_": "3",
    "statistic_indices_": "",
    "intervals_": "2",
    "medians_": "",
    "thresholds_": "",
    "sample_ranges_": "2",
    "is_integer_": "",
    "feature_ranges_": "2",
    "peaks_": "",
}


class FilterBankFeatures(TransformerMixin, BaseEstimator):
    """Select statistics of frequency bands over intervals of time, for windows of raw samples.

    A feature is the mean, mean magnitude, maximum, minimum or fraction above a small threshold of
    one channel, after one filter, over one interval. Forward selection takes the features that
    together predict `y` best. :func:`~skgwo.export.to_c` computes them sample by sample.

    Parameters
    ----------
    n_features : int, default=32
        Number of features, up to 250. Fewer are returned if no more differ.
    max_filters : int, default=16
        The most filters that the features may use. On a chip, each costs time in every frame.
    n_segments : int or "auto", default="auto"
        Into how many segments to divide the window. An interval is a run of segments, so 1 uses
        only the whole window. "auto" validates 1, 4, 16 and 64, until one is no better.
    target_type : {"auto", "classes", "continuous"}, default="auto"
        How to read `y`. "auto" takes numbers as classes if they are integers with at most 20
        values, or at most 200 with four windows each on average.
    sample_rate : float, default=None
        In Hz. It only affects the units of the names, `bands_` and the display.
    channel_names : sequence of str, default=None
        For the features' names and the C header.

    Attributes
    ----------
    channels_ : ndarray of shape (n_features,)
        Each feature's channel index.
    bands_ : ndarray of shape (n_features, 2)
        Its filter's edges at half power, in Hz or else in cycles per sample.
    statistics_ : ndarray of shape (n_features,)
        The name of its statistic.
    intervals_ : ndarray of shape (n_features, 2)
        Its first sample, and the one after its last.
    n_segments_ : int
        The number of segments used.
    n_channels_, n_timesteps_ : int
        The shape of a window: at most 250 channels and 65,535 timesteps.
    n_features_in_ : int
        The length of the second axis of X.

    See Also
    --------
    make_windows : Cut recordings into windows.

    Examples
    --------
    >>> import numpy as np
    >>> from skgwo.preprocessing import FilterBankFeatures
    >>> rng = np.random.default_rng(0)
    >>> y = np.arange(60) % 2
    >>> X = rng.normal(size=(60, 100)) + np.outer(y, 3 * np.sin(np.arange(100) / 2))
    >>> FilterBankFeatures(8).fit_transform(X, y).shape
    (60, 8)
    """

    __metadata_request__fit: ClassVar = {"groups": True}

    def __init__(
        self,
        n_features: int = 32,
        *,
        max_filters: int = 16,
        n_segments: int | Literal["auto"] = "auto",
        target_type: Literal["auto", "classes", "continuous"] = "auto",
        sample_rate: float | None = None,
        channel_names: Sequence[str] | None = None,
    ) -> None:
        self.n_features = n_features
        self.max_filters = max_filters
        self.n_segments = n_segments
        self.target_type = target_type
        self.sample_rate = sample_rate
        self.channel_names = channel_names

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Select the features, on up to 4,000 of the windows.

        Parameters
        ----------
        X : array-like of shape (n_windows, n_channels, n_timesteps) or (n_windows, n_timesteps)
            Finite samples at a constant rate.
        y : array-like of shape (n_windows,) or (n_windows, n_targets)
            Labels or targets.
        groups : array-like of shape (n_windows,), default=None
            The recording or subject of each window. Validation does not split a group.

        Returns
        -------
        self : object
            The fitted transformer.
        """
        self._check_params()
        windows = _read_windows(X)
        n_windows, n_channels, n_timesteps = windows.shape
        self._check_window_shape(n_channels, n_timesteps)
        if y is None:
            raise ValueError(
                "FilterBankFeatures requires y to be passed, but the target y is None."
            )
        check_consistent_length(windows, y)
        targets, strata = _encode_targets(y, self.target_type)
        groups = np.arange(n_windows) if groups is None else check_groups(groups, n_windows)
        rng = make_generator(0)
        ones = np.ones(n_windows)
        rows = draw_sample(ones, strata, ones * n_windows, MAX_SELECTION_WINDOWS, rng)[0]
        folds = assign_group_folds(np.asarray(groups)[rows], strata[rows], N_FOLDS, rng)

        normalized = windows[rows].astype(float, copy=False)
        medians = np.array(
            [np.quantile(part, 0.5, method="lower") for part in normalized.swapaxes(0, 1)]
        )
        normalized -= medians[:, None]
        extents = np.maximum(normalized.max(axis=(0, 2)), -normalized.min(axis=(0, 2)))
        normalized /= np.where(extents > 0, extents, 1)[:, None]
        targets = targets[rows] if targets.ndim == 2 else np.eye(targets.max() + 1)[targets[rows]]
        n_segments = None if isinstance(self.n_segments, str) else int(self.n_segments)
        with use_single_thread():
            keys, self.n_segments_ = search_features(
                normalized, targets, folds, self.n_features, self.max_filters, n_segments
            )

        validate_data(self, X, skip_check_array=True)
        keys = np.unique(keys, axis=0)  # the features of one filter are adjacent
        bank = list_filters(n_timesteps)
        self.n_channels_ = n_channels
        self.n_timesteps_ = n_timesteps
        self.channels_, filter_indices = np.divmod(keys[:, 0], len(bank))
        self.filters_ = np.array(bank)[filter_indices]
        self.statistic_indices_ = keys[:, 1]
        self.intervals_ = keys[:, 2:]
        self.medians_ = medians[self.channels_]
        self.thresholds_ = np.empty(len(keys))
        for channel, bank_filter, indices in self._iter_filters():
            threshold = compute_threshold(bank_filter, normalized[:, channel])
            self.thresholds_[indices] = threshold * extents[channel]
        self._record_ranges(windows, rows)
        return self

    def transform(self, X: ArrayLike) -> Array:
        """Return the features of each window, in the units of the samples.

        Parameters
        ----------
        X : array-like of shape (n_windows, n_channels, n_timesteps) or (n_windows, n_timesteps)
            Windows like those of :meth:`fit`.

        Returns
        -------
        ndarray of shape (n_windows, n_features)
            Ordered by channel and filter.
        """
        return self._compute_features(self._validate_windows(X))

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Return names such as "gyro_x, 3 to 4 Hz, mean magnitude, 0 to 1.3 s".

        Parameters
        ----------
        input_features : array-like of str, default=None
            Only validated against the names seen in :meth:`fit`.

        Returns
        -------
        ndarray of str objects
            One unique name per feature.
        """
        check_is_fitted(self, "intervals_")
        _check_feature_names_in(self, input_features, generate_names=False)
        channels = np.array(self._get_channel_names(), object)[self.channels_]
        bands = self.bands_
        is_timed = self.sample_rate is not None
        times = self.intervals_ / (self.sample_rate or 1)
        for digits in range(2, 7):
            names = [
                f"{channel}, {_format_range(band, digits)} {'Hz' if is_timed else 'cycles/sample'}"
                f", {statistic}, "
                + (
                    f"{_format_range(time, digits)} s"
                    if is_timed
                    else f"samples {_format_range(time, 6)}"
                )
                for channel, band, statistic, time in zip(
                    channels, bands, self.statistics_, times, strict=True
                )
            ]
            if len(set(names)) == len(names):
                break
        return np.array(names, object)

    @property
    def bands_(self) -> Array:
        bands = np.empty((len(self.filters_), 2))
        for _, bank_filter, indices in self._iter_filters():
            bands[indices] = compute_passband(bank_filter)
        return bands * (self.sample_rate or 1)

    @property
    def statistics_(self) -> Array:
        names = [statistic.name.lower().replace("_", " ") for statistic in Statistic]
        return np.array(names, object)[self.statistic_indices_]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.target_tags.required = True
        return tags

    def _check_params(self) -> None:
        check_integer("n_features", self.n_features, 1)
        if self.n_features > MAX_FEATURES:
            raise ValueError(f"n_features must be at most {MAX_FEATURES}; got {self.n_features}.")
        check_integer("max_filters", self.max_filters, 1)
        if not (isinstance(self.n_segments, str) and self.n_segments == "auto"):
            check_integer("n_segments, if not 'auto',", self.n_segments, 1)
            if int(self.n_segments) > MAX_FEATURES:
                raise ValueError(f"n_segments must be at most {MAX_FEATURES}.")
        if self.target_type not in ("auto", "classes", "continuous"):
            raise ValueError(
                f"target_type must be 'auto', 'classes' or 'continuous'; got {self.target_type!r}."
            )
        if self.sample_rate is not None:
            check_number("sample_rate", self.sample_rate, positive=True)

    def _check_window_shape(self, n_channels: int, n_timesteps: int) -> None:
        names = self.channel_names
        shape = f"X has {n_channels:,} channels of {n_timesteps:,} timesteps"
        swap = "If its last two axes are swapped, pass X.transpose(0, 2, 1)."
        if names is None and n_channels > n_timesteps:
            raise ValueError(f"{shape}. {swap} If they are not, confirm that with channel_names.")
        if names is not None and (
            isinstance(names, str) or not len(names) == len(set(map(str, names))) == n_channels
        ):
            raise ValueError(
                f"{shape}, so channel_names must be {n_channels:,} unique names; got {names!r}. "
                f"{swap}"
            )
        if n_channels > MAX_CHANNELS or n_timesteps > MAX_TIMESTEPS:
            raise ValueError(
                f"{shape}, above the limit of {MAX_CHANNELS} channels and {MAX_TIMESTEPS:,} "
                "timesteps. Use shorter windows or a lower sample rate."
            )

    def _check_fitted_state(self) -> None:
        """Check attributes that come from a file, on which a C header's memory safety depends."""
        self._check_params()
        check_integer("n_channels_", self.n_channels_, 1)
        check_integer("n_timesteps_", self.n_timesteps_, 1)
        self._check_window_shape(self.n_channels_, self.n_timesteps_)
        indices = self.channels_, self.statistic_indices_, self.intervals_, self.filters_
        limits = self.n_channels_, len(Statistic), self.n_timesteps_ + 1
        if not (
            all(np.ndim(getattr(self, name)) for name in FEATURE_ATTRIBUTES)
            and len(self.channels_) <= MAX_FEATURES
            and all(array.dtype.kind == "i" for array in indices)
            and all(
                ((a >= 0) & (a < limit)).all() for a, limit in zip(indices, limits, strict=False)
            )
            and (np.diff(self.intervals_) > 0).all()
            and set(map(tuple, self.filters_.tolist())) <= set(list_filters(MAX_TIMESTEPS))
        ):
            raise ValueError("a filter bank has an invalid channel, filter, statistic or interval.")

    def _validate_windows(self, X: ArrayLike) -> Array:
        check_is_fitted(self, "intervals_")
        if hasattr(self, "feature_names_in_"):
            validate_data(self, X, reset=False, skip_check_array=True)
        windows = _read_windows(X)
        n_channels, n_timesteps = actual = windows.shape[1:]
        if actual != (expected := (self.n_channels_, self.n_timesteps_)):
            hint = " Its last two axes are swapped: pass X.transpose(0, 2, 1)." * (
                actual == expected[::-1]
            )
            if n_channels == self.n_channels_ == 1:  # in scikit-learn's words
                hint = (
                    f" X has {n_timesteps} features, but FilterBankFeatures is expecting "
                    f"{self.n_timesteps_} features as input."
                )
            raise ValueError(
                f"X has windows of {n_channels:,} channels and {n_timesteps:,} timesteps, but in "
                f"fit they had {self.n_channels_:,} and {self.n_timesteps_:,}.{hint}"
            )
        return windows

    def _get_channel_names(self) -> list[str]:
        if self.channel_names is None:
            return [f"channel {index}" for index in range(self.n_channels_)]
        return list(map(str, self.channel_names))

    def _find_filter_starts(self) -> Array:
        """Return the index of each filter's first feature."""
        sources = np.column_stack((self.channels_, self.filters_))
        return np.flatnonzero(np.append(True, np.diff(sources, axis=0).any(axis=1)))

    def _iter_filters(self) -> Iterator[tuple[int, Filter, Array]]:
        """Yield each channel and filter, with the indices of its features."""
        for indices in np.split(np.arange(len(self.channels_)), self._find_filter_starts()[1:]):
            first = indices[0]
            yield int(self.channels_[first]), Filter(*self.filters_[first].tolist()), indices

    def _get_origins(self) -> Array:
        """Return what the features regain after the samples were centered on their median."""
        levels = Statistic.MEAN, Statistic.MAXIMUM, Statistic.MINIMUM
        return self.medians_ * (
            np.isin(self.statistic_indices_, levels) & (self.filters_[:, 2] == 0)
        )

    def _get_divisors(self) -> Array:
        """Return the number of samples that each feature averages, and 1 for an extremum."""
        is_extremum = np.isin(self.statistic_indices_, (Statistic.MAXIMUM, Statistic.MINIMUM))
        return np.where(is_extremum, 1, np.diff(self.intervals_)[:, 0])

    def _select_features(self, indices: Array) -> Self:
        """Return a copy that computes only some features, in the order of `indices`."""
        bank = copy(self)
        for name in FEATURE_ATTRIBUTES:
            setattr(bank, name, getattr(self, name)[indices])
        return bank

    def _iter_outputs(self, windows: Array) -> Iterator[tuple[slice, Array, Array]]:
        """Yield a batch of windows, the features of one filter, and its centered output."""
        filters = list(self._iter_filters())
        for batch in gen_batches(len(windows), BATCH_SIZE // self.n_timesteps_ + 1):
            previous_channel = None
            for channel, bank_filter, indices in filters:
                if channel != previous_channel:
                    samples = np.subtract(
                        windows[batch, channel], self.medians_[indices[0]], dtype=float
                    )
                    previous_channel = channel
                stop = self.intervals_[indices, 1].max()
                yield batch, indices, bank_filter.compute_output(samples[:, :stop])

    def _compute_features(self, windows: Array) -> Array:
        features = np.empty((len(windows), len(self.intervals_)))
        for batch, indices, outputs in self._iter_outputs(windows):
            for index in indices:
                start, stop = self.intervals_[index]
                statistic = self.statistic_indices_[index]
                terms = compute_terms(statistic, outputs[:, start:stop], self.thresholds_[index])
                features[batch, index] = reduce_terms(statistic, terms.T, stop - start)
        return features + self._get_origins()

    def _record_ranges(self, windows: Array, rows: Array) -> None:
        """Record what the integer export needs to choose its scales."""
        used, inverse = np.unique(self.channels_, return_inverse=True)
        ranges = [(windows[:, index].min(), windows[:, index].max()) for index in used]
        self.sample_ranges_ = np.array(ranges, float)[inverse]
        windows = windows[rows]
        is_integer = [(windows[:, index] == windows[:, index].round()).all() for index in used]
        self.is_integer_ = np.array(is_integer, int)[inverse]
        features = self._compute_features(windows)
        self.feature_ranges_ = np.column_stack((features.min(axis=0), features.max(axis=0)))
        self.peaks_ = np.zeros(len(inverse))
        for _, indices, outputs in self._iter_outputs(windows):
            self.peaks_[indices] = np.maximum(self.peaks_[indices], abs(outputs).max())


def _read_windows(X: Any) -> Array:
    """Return finite numbers of shape (n_windows, n_channels, n_timesteps)."""
    if isinstance(X, list | tuple) or (getattr(X, "ndim", 0) == 1 and X.dtype == "O"):
        shapes = {np.shape(window) for window in X}
        if len(shapes) > 1:
            raise ValueError(
                f"X is ragged: its windows have shapes such as {sorted(shapes)[:3]}. Cut the "
                "recordings to one length with make_windows."
            )
        X = list(X)
    windows = check_array(X, allow_nd=True, ensure_all_finite=False, input_name="X")
    if windows.ndim > 3 or not windows.size:
        raise ValueError(
            f"X must have shape (n_windows, n_channels, n_timesteps); got {windows.shape}."
        )
    windows = windows.astype(float if windows.dtype == bool else windows.dtype, copy=False)
    windows = windows[:, None] if windows.ndim == 2 else windows
    if windows.dtype.kind == "f" and not (is_finite := np.isfinite(windows)).all():
        window, channel, timestep = np.unravel_index(is_finite.argmin(), windows.shape)
        raise ValueError(
            f"X contains NaN or infinity, first in window {window}, channel {channel}, timestep "
            f"{timestep}. Interpolate the gaps, or drop those windows."
        )
    return windows


def _encode_targets(y: Any, target_type: str) -> tuple[Array, Array]:
    """Return class indices or a matrix of standardized targets, and the strata."""
    values = check_array(y, ensure_2d=False, dtype=None, input_name="y")
    values = values.reshape(len(values), -1)
    codes, labels = pd.factorize(values[:, 0], use_na_sentinel=False)
    if target_type == "auto":
        numbers = pd.Series(labels).infer_objects()
        max_classes = np.clip(len(values) / MIN_WINDOWS_PER_CLASS, 20, MAX_CLASSES)
        is_continuous = numbers.dtype.kind in "iuf" and (
            (numbers % 1).any() or len(labels) > max_classes
        )
        target_type = "continuous" if is_continuous or values.shape[1] > 1 else "classes"
    if target_type == "classes":
        if values.shape[1] > 1 or len(labels) > MAX_CLASSES:
            raise ValueError(
                f"y must be one column of at most {MAX_CLASSES} classes; got {values.shape[1]} "
                f"columns, and {len(labels):,} values in the first."
            )
        return codes, codes
    targets = values.astype(float)
    targets = (targets - targets.mean(axis=0)) / np.ptp(targets, axis=0).clip(min=1e-300)
    return targets / targets.std(axis=0).clip(min=1e-9), np.zeros(len(targets), int)


def _format_range(limits: Array, digits: int) -> str:
    return " to ".join(
        np.format_float_positional(limit, digits, fractional=False, trim="-") for limit in limits
    )
