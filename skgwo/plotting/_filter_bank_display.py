"""The bands and intervals that a filter bank selected, beside a window of samples."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._checks import Array, import_extra
from ..preprocessing import FilterBankFeatures
from ._base import Display, add_legend, escape_math


class FilterBankDisplay(Display):
    """One channel's features as rectangles in time and frequency, over a window's waveform.

    Parameters
    ----------
    samples : ndarray of shape (n_timesteps,)
        The waveform.
    bands : ndarray of shape (n_features, 2)
        Each feature's lowest and highest frequency.
    intervals : ndarray of shape (n_features, 2)
        Its first sample, and the one after its last.
    statistics : ndarray of shape (n_features,)
        The name of its statistic.
    sample_rate : float, default=None
        In Hz. None labels the axes in samples.
    title : str, default=""
        The channel's name.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes of the rectangles.
    waveform_ax_ : matplotlib Axes
        Their twin, with the waveform.
    figure_ : matplotlib Figure
        Their figure.
    """

    def __init__(
        self,
        samples: Array,
        bands: Array,
        intervals: Array,
        statistics: Array,
        sample_rate: float | None = None,
        title: str = "",
    ) -> None:
        self.samples = samples
        self.bands = bands
        self.intervals = intervals
        self.statistics = statistics
        self.sample_rate = sample_rate
        self.title = title

    @classmethod
    def from_estimator(
        cls,
        estimator: FilterBankFeatures,
        window: ArrayLike,
        *,
        channel: int | str | None = None,
        ax: Any = None,
    ) -> Self:
        """Plot the features of one channel.

        Parameters
        ----------
        estimator : FilterBankFeatures
            The fitted transformer, such as ``pipeline[0]``.
        window : array-like of shape (n_channels, n_timesteps) or (n_timesteps,)
            One window, such as ``X[0]``.
        channel : int or str, default=None
            A channel's index or name. None is the one with the most features.
        ax : matplotlib Axes, default=None
            Where to draw; a new figure by default.

        Returns
        -------
        FilterBankDisplay
            The drawn display.
        """
        if not isinstance(estimator, FilterBankFeatures):
            raise TypeError(
                "estimator must be a FilterBankFeatures, such as pipeline[0]; got "
                f"{type(estimator).__name__}."
            )
        (samples,) = estimator._validate_windows(np.asarray(window)[None])
        names = estimator._get_channel_names()
        indices: dict[Any, int] = {None: int(np.bincount(estimator.channels_).argmax())}
        indices |= {key: index for index, name in enumerate(names) for key in (index, name)}
        if channel not in indices:
            raise ValueError(f"channel must be an index or one of {names}; got {channel!r}.")
        index = indices[channel]
        arrays = estimator.bands_, estimator.intervals_, estimator.statistics_
        bands, intervals, statistics = (array[estimator.channels_ == index] for array in arrays)
        return cls(
            samples[index], bands, intervals, statistics, estimator.sample_rate, names[index]
        ).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw the rectangles, colored by statistic. A low-pass reaches the bottom edge.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; a new figure by default.

        Returns
        -------
        FilterBankDisplay
            This display.
        """
        ax = self._use_axes(ax)
        rectangle_type = import_extra("matplotlib.patches", "plot").Rectangle
        rate = self.sample_rate or 1
        n_timesteps = len(self.samples)
        bottom = self.bands[self.bands > 0].min(initial=rate / 8) / 2
        names, colors = np.unique(self.statistics, return_inverse=True)
        handles = {}
        for (low, high), (start, stop), color in zip(
            self.bands.clip(min=bottom), self.intervals / rate, colors, strict=True
        ):
            style = {"facecolor": (f"C{color}", 0.12), "edgecolor": f"C{color}"}
            rectangle = rectangle_type((start, low), stop - start, high - low, **style)
            handles[names[color]] = ax.add_patch(rectangle)
        has_rate = self.sample_rate is not None
        ax.set(
            yscale="log",
            xlim=(0, n_timesteps / rate),
            ylim=(bottom, 0.55 * rate),
            xlabel="Time (s)" if has_rate else "Time (samples)",
            ylabel=f"Frequency ({'Hz' if has_rate else 'cycles/sample'})",
            title=escape_math(self.title),
        )
        self.waveform_ax_ = ax.twinx()
        self.waveform_ax_.plot(np.arange(n_timesteps) / rate, self.samples, "0.7", linewidth=0.5)
        self.waveform_ax_.set(ylabel="Sample value", zorder=ax.get_zorder() - 1)
        ax.patch.set_visible(False)
        add_legend(ax, list(handles.values()), list(handles))
        return self
