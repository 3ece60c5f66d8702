"""Ways to turn training data into objectives for an optimizer."""

from ._base import Strategy
from ._joint import Joint
from ._neuronwise import Neuronwise

STRATEGIES = {"neuronwise": Neuronwise, "joint": Joint}

__all__ = ["STRATEGIES", "Joint", "Neuronwise", "Strategy"]
