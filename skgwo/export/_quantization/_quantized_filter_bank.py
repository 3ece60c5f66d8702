"""A filter bank in fixed-point arithmetic, and its exact emulation."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import gen_batches

from ..._checks import Array
from ...preprocessing import FilterBankFeatures
from ...preprocessing._filters import Statistic, compute_terms, reduce_terms
from .._folding import FoldedMap
from ._input_encoding import INT16_MAX, InputEncoding, choose_scale

# A centered sample has 17 bits, and no filter amplifies by more than 4 bits, so an int32 suffices.
STATE_FRACTION_BITS = 8
FRACTION_UNIT = 4096  # what a sample above the threshold adds
HEADROOM = 2  # over the largest training value, before saturation
MAX_EMULATED_OUTPUTS = 2**24


@dataclass(frozen=True)
class QuantizedFilterBank:
    """Every array has an entry per feature.

    A sample is passed as ``round((value - sample_offset) * sample_scale)``. A filter's output is
    narrowed to an int16 by `output_shift`, and a feature's accumulator by `feature_shift`.
    """

    bank: FilterBankFeatures
    sample_offset: Array
    sample_scale: Array
    median: Array
    output_shift: Array
    threshold: Array
    feature_shift: Array

    def encode_samples(self, X: Any) -> Array:
        """Return windows of int16, in which unused channels are 0."""
        windows = self.bank._validate_windows(X)
        samples = np.zeros(windows.shape, np.int16)
        for channel, index in zip(*np.unique(self.bank.channels_, return_index=True), strict=True):
            exact = (windows[:, channel] - self.sample_offset[index]) * self.sample_scale[index]
            samples[:, channel] = exact.round().clip(-INT16_MAX - 1, INT16_MAX)
        return samples

    def compute_features(self, samples: Array) -> Array:
        """Return the int16 features that the C code computes from windows of int16."""
        groups = [indices for _, _, indices in self.bank._iter_filters()]
        firsts = self.bank._find_filter_starts()
        totals = np.empty((len(samples), len(self.median)), int)
        batch_size = MAX_EMULATED_OUTPUTS // (samples.shape[2] * len(groups)) + 1
        for batch in gen_batches(len(samples), batch_size):
            outputs = self._run_filters(samples[batch], firsts)
            for position, indices in enumerate(groups):
                for index in indices:
                    interval = outputs[slice(*self.bank.intervals_[index]), position]
                    totals[batch, index] = self._accumulate_outputs(interval, index)
        return _narrow_values(totals, self.feature_shift)

    def _run_filters(self, samples: Array, indices: Array) -> Array:
        """Return the outputs of some features' filters, by time, filter and window."""
        band_shift, low_shift, is_band = self.bank.filters_[indices].T[:, :, None]
        median = self.median[indices, None]
        output_shift = self.output_shift[indices, None]
        frames = np.ascontiguousarray(samples.T)[:, self.bank.channels_[indices]]
        low = (frames[0] - median) << STATE_FRACTION_BITS
        band = np.zeros_like(low)
        for frame in frames:
            band += _shift_values(
                ((frame - median) << STATE_FRACTION_BITS) - low - band, band_shift
            )
            low += _shift_values(band, low_shift)
            frame[:] = _narrow_values(np.where(is_band, band, low), output_shift)
        return frames

    def _accumulate_outputs(self, outputs: Array, index: int) -> Array:
        statistic = self.bank.statistic_indices_[index]
        total = reduce_terms(statistic, compute_terms(statistic, outputs, self.threshold[index]))
        return total * FRACTION_UNIT if statistic == Statistic.FRACTION_ABOVE else total


def quantize_filter_bank(
    bank: FilterBankFeatures, coordinates: FoldedMap
) -> tuple[QuantizedFilterBank, InputEncoding]:
    """Return the bank, and the encoding in which it passes its features to `coordinates`."""
    bank = bank._select_features(np.arange(len(coordinates.columns) or 1))
    low, high = bank.sample_ranges_.T
    is_scaled = (bank.is_integer_ == 0) | (low < -INT16_MAX - 1) | (high > INT16_MAX)
    extent = np.maximum(high - bank.medians_, bank.medians_ - low)
    extent[extent == 0] = 1
    sample_offset = np.where(is_scaled, bank.medians_, 0)
    sample_scale = np.where(is_scaled, choose_scale(INT16_MAX / HEADROOM / extent, extent), 1)

    is_counted = bank.statistic_indices_ == Statistic.FRACTION_ABOVE
    is_exact = is_counted | ~(is_scaled | bank.filters_[:, :2].any(axis=1))
    if any(part.kind == "id" and not is_exact[part.column] for part in coordinates.lookups):
        raise ValueError(
            "The network reads a filtered feature as ids, which int16 cannot match. Use "
            "FlashBudgetSearchCV, or export with dtype='float'."
        )

    gain = sample_scale * 2**STATE_FRACTION_BITS
    output_shift = _count_excess_bits(HEADROOM * bank.peaks_ * gain / INT16_MAX)
    gain /= 2**output_shift
    threshold = np.floor(bank.thresholds_ * gain).clip(0, INT16_MAX).astype(int)
    gain[is_counted] = FRACTION_UNIT
    gain *= bank._get_divisors()
    origins = bank._get_origins()
    extents = abs(bank.feature_ranges_ - origins[:, None]).max(axis=1)
    feature_shift = _count_excess_bits(gain * 1.01 * extents / INT16_MAX)
    median = np.round((bank.medians_ - sample_offset) * sample_scale).astype(int)
    quantized = QuantizedFilterBank(
        bank, sample_offset, sample_scale, median, output_shift, threshold, feature_shift
    )
    zeros = np.zeros(len(gain), int)
    return quantized, InputEncoding(origins, gain / 2**feature_shift, zeros, zeros, frozenset())


def _count_excess_bits(ratios: Array) -> Array:
    """Return the right shifts that bring `ratios` to at most 1."""
    return np.ceil(np.log2(ratios.clip(1, 2**30))).astype(int)


def _shift_values(values: Array, shifts: Array) -> Array:
    right = np.maximum(shifts, 0)
    return ((values << (right - shifts)) + (1 << right >> 1)) >> right


def _narrow_values(values: Array, shifts: Array) -> Array:
    return np.minimum(np.maximum(_shift_values(values, shifts), -INT16_MAX), INT16_MAX)
