"""The 26 test functions of the sonar paper, vectorized, with bounds and known minima."""

from ._catalog import FUNCTION_IDS, BenchmarkFunction, get_function

__all__ = ["FUNCTION_IDS", "BenchmarkFunction", "get_function"]
