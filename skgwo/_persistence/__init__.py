"""Saving and loading fitted models as JSON."""

from ._io import load, save, write_file

__all__ = ["load", "save", "write_file"]
