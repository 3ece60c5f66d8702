"""From raw sensor samples to features."""

from ._filter_bank import FilterBankFeatures
from ._spectral_envelope import SpectralEnvelope
from ._windows import make_windows

__all__ = ["FilterBankFeatures", "SpectralEnvelope", "make_windows"]
