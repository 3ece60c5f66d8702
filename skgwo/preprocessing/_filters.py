"""Recursive filters whose coefficients are powers of 2, and statistics of their outputs.

Each is a state-variable filter (Chamberlin, 1985), which a chip runs with two shifts::

    band += (x - low - band) * 2**-band_shift
    low += band * 2**-low_shift

The resonance is near ``2**(-(band_shift + low_shift) / 2)`` radians per sample, so shifts give
half-octave steps. With a `band_shift` of 0, `low` is a first-order low-pass and `band` its
high-pass; if both shifts are 0, they are the identity and the first difference.
"""

from enum import IntEnum
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.signal import freqz, lfilter

from .._checks import Array

QUALITY_FACTORS = (0.7, 3)
MAX_TOTAL_SHIFT = 18  # a period of 3,200 samples, beyond which 32-bit states are too coarse


class Statistic(IntEnum):
    """The values are stored in saved files."""

    MEAN = 0
    MEAN_MAGNITUDE = 1
    MAXIMUM = 2
    MINIMUM = 3
    FRACTION_ABOVE = 4


class Filter(NamedTuple):
    band_shift: int
    low_shift: int
    is_band: int  # whether the output is `band`, and not `low`

    @property
    def coefficients(self) -> tuple[list[float], list[float]]:
        """The numerator and the denominator of the transfer function."""
        damping = 2.0**-self.band_shift
        gain = damping * 2.0**-self.low_shift
        return [damping, -damping] if self.is_band else [gain], [1, gain + damping - 2, 1 - damping]

    def compute_output(self, samples: Array) -> Array:
        """Filter along the last axis, from the steady state of the first sample."""
        numerator, denominator = self.coefficients
        if self.is_band:
            state = np.array([-numerator[0], 0])
        else:
            state = np.array([1 - numerator[0], -denominator[2]])
        return lfilter(numerator, denominator, samples, zi=samples[..., :1] * state)[0]


@cache
def compute_passband(bank_filter: Filter) -> tuple[float, float]:
    """Return the edges at half the peak power, in cycles per sample."""
    frequencies = np.append(0, np.geomspace(1e-6, 0.5, 4000))
    power = abs(freqz(*bank_filter.coefficients, worN=frequencies, fs=1)[1]) ** 2
    passed = frequencies[power >= power.max() / 2]
    return passed[0], passed[-1]


@cache
def list_filters(n_timesteps: int) -> tuple[Filter, ...]:
    """Return the bank, from the highest frequencies down to one cycle per window."""
    max_shift = int(np.clip(2 * np.log2(n_timesteps / (2 * np.pi)), 0, MAX_TOTAL_SHIFT))
    filters = [
        Filter(0, shift, is_band) for shift in range(max_shift // 2 + 1) for is_band in (0, 1)
    ]
    for total in range(-1, max_shift + 1):
        for quality in QUALITY_FACTORS:
            band_shift = max(round(max(total, 1) / 2 + np.log2(quality)), 1)
            filters.append(Filter(band_shift, total - band_shift, 1))
    return tuple(dict.fromkeys(filters))


def compute_terms(statistic: int, outputs: Array, threshold: float) -> Array:
    """Return the values whose mean or extremum is the statistic."""
    match statistic:
        case Statistic.MEAN_MAGNITUDE:
            return abs(outputs)
        case Statistic.FRACTION_ABOVE:
            return (outputs > threshold).astype(outputs.dtype)
    return outputs


def reduce_terms(statistic: int, terms: Array, length: int = 1) -> Array:
    """Return the extremum along the first axis, or else the sum divided by `length`."""
    match statistic:
        case Statistic.MAXIMUM:
            return np.maximum.reduce(terms)
        case Statistic.MINIMUM:
            return np.minimum.reduce(terms)
    return np.add.reduce(terms) / float(length)
