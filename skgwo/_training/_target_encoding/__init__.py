"""Cross-fitted target encoding by random effects."""

from ._encoder import fit_target_encodings

__all__ = ["fit_target_encodings"]
