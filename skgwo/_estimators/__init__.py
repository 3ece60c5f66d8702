"""The scikit-learn estimators."""

from ._classifier import GWORBFClassifier
from ._regressor import GWORBFRegressor
from ._validation import get_column_names

__all__ = ["GWORBFClassifier", "GWORBFRegressor", "Model", "get_column_names"]

Model = GWORBFClassifier | GWORBFRegressor
