"""The sonar front end: from a chirp's echo to its spectral envelope."""

from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike
from scipy.fft import rfft, rfftfreq
from scipy.signal import get_window
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import gen_batches
from sklearn.utils.validation import check_is_fitted, validate_data

from .._checks import Array, check_integer, check_number

APERTURE_BINS = 2.5  # half-height of an aperture: the main lobe of a Hann window, and a little


class SpectralEnvelope(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Turn echoes of a linear FM chirp into energies per frequency band, as the paper does.

    A short-time Fourier transform spreads each echo over time and frequency. Apertures step
    through the chirp's band, each offset in time to where the chirp passes its frequency, so
    that noise elsewhere is left out. The energy in each aperture is summed, and each row is
    divided by its largest energy.

    Parameters
    ----------
    n_bands : int, default=60
        Number of apertures.
    frequency_range : (start, end), default=(0.05, 0.45)
        The chirp's first and last frequency, in the units of `sample_rate`. It may fall.
    sample_rate : float, default=1.0
        Samples per unit of time. By default, frequencies are in cycles per sample.
    time_range : (start, end), default=None
        When the chirp begins and ends within a row, in units of time. None is the whole row.

    Attributes
    ----------
    frequencies_ : ndarray of shape (n_bands,)
        Center frequency of each aperture, in the order of the chirp.
    times_ : ndarray of shape (n_bands,)
        Center time of each aperture.
    window_length_ : int
        Samples per Fourier transform, chosen to resolve a chirp of this rate most sharply.
    n_features_in_ : int
        Samples per echo.

    Examples
    --------
    >>> from skgwo.datasets import make_sonar_echoes
    >>> from skgwo.preprocessing import SpectralEnvelope
    >>> echoes, _ = make_sonar_echoes(5, random_state=0)
    >>> SpectralEnvelope().fit_transform(echoes).shape
    (5, 60)
    """

    def __init__(
        self,
        n_bands: int = 60,
        *,
        frequency_range: tuple[float, float] = (0.05, 0.45),
        sample_rate: float = 1.0,
        time_range: tuple[float, float] | None = None,
    ) -> None:
        self.n_bands = n_bands
        self.frequency_range = frequency_range
        self.sample_rate = sample_rate
        self.time_range = time_range

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Lay out the apertures. Only the length of the rows matters.

        Parameters
        ----------
        X : array-like of shape (n_echoes, n_times)
            One waveform per row.
        y : None
            Ignored.

        Returns
        -------
        self : object
            The fitted transformer.
        """
        check_integer("n_bands", self.n_bands, 1)
        check_number("sample_rate", self.sample_rate, positive=True)
        first, last = _check_range("frequency_range", self.frequency_range, self.sample_rate / 2)
        duration = validate_data(self, X).shape[1] / self.sample_rate
        begin = 0.0
        end = duration
        if self.time_range is not None:
            begin, end = sorted(_check_range("time_range", self.time_range, duration))
        midpoints = (np.arange(self.n_bands) + 0.5) / self.n_bands
        self.frequencies_ = first + (last - first) * midpoints
        self.times_ = begin + (end - begin) * midpoints
        optimal_length = self.sample_rate * np.sqrt(2 * (end - begin) / abs(last - first))
        self.window_length_ = int(np.clip(optimal_length, 2, self.n_features_in_))
        return self

    def transform(self, X: ArrayLike) -> Array:
        """Return the envelope of each echo.

        Parameters
        ----------
        X : array-like of shape (n_echoes, n_times)
            One waveform per row.

        Returns
        -------
        ndarray of shape (n_echoes, n_bands)
            Energies from 0 to 1. A silent row gives zeros.
        """
        check_is_fitted(self, "times_")
        echoes = validate_data(self, X, reset=False, dtype=[np.float64, np.float32])
        length = self.window_length_
        window = get_window("hann", length)

        # An aperture is a few overlapping frames, which together span its share of the chirp.
        spacing = np.ptp(self.times_) / max(self.n_bands - 1, 1) * self.sample_rate
        n_frames = max(1, int(np.ceil(3 * spacing / length)))
        offsets = ((np.arange(n_frames) + 0.5) / n_frames - 0.5) * spacing
        starts = np.rint(self.times_[:, None] * self.sample_rate + offsets - length / 2)
        starts = starts.astype(int).clip(0, self.n_features_in_ - length)
        band = np.ptp(self.frequencies_) / max(self.n_bands - 1, 1) / self.sample_rate
        distances = np.abs(rfftfreq(length) - self.frequencies_[:, None] / self.sample_rate)
        apertures = distances <= band / 2 + APERTURE_BINS / length

        energies = np.empty((len(echoes), self.n_bands))
        for batch in gen_batches(len(echoes), max(1, 2**18 // (starts.size * length))):
            waves = _normalize_peak(echoes[batch].astype(float))  # squares can then not overflow
            spectra = rfft(sliding_window_view(waves, length, axis=1)[:, starts] * window)
            energies[batch] = np.vecdot((np.abs(spectra) ** 2).sum(axis=2), apertures)
        return _normalize_peak(energies)

    @property
    def _n_features_out(self) -> int:
        return len(self.times_)


def _normalize_peak(rows: Array) -> Array:
    peaks = np.abs(rows).max(axis=1, keepdims=True)
    return rows / np.where(peaks > 0, peaks, 1)


def _check_range(name: str, pair: tuple[float, float], limit: float) -> tuple[float, float]:
    if np.shape(pair) != (2,) or pair[0] == pair[1] or not all(0 <= v <= limit for v in pair):
        raise ValueError(
            f"{name} must be two different numbers from 0 to {limit:g}, given the sample_rate; "
            f"got {pair!r}."
        )
    return pair
