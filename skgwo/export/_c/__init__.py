"""Export to one header of C."""

from ._header import c_footprint, to_c

__all__ = ["c_footprint", "to_c"]
