"""The UCI sonar data, and a simulator of raw echoes."""

from ._echoes import make_sonar_echoes
from ._sonar import load_sonar

__all__ = ["load_sonar", "make_sonar_echoes"]
