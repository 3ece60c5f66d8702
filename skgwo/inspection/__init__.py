"""Inspection of a fitted network: a rule for each neuron, and feature attributions."""

from ._contributions import contributions, to_shap
from ._neuron_table import describe_neurons

__all__ = ["contributions", "describe_neurons", "to_shap"]
