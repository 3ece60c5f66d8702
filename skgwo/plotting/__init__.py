"""Figures, in scikit-learn's Display convention. Drawing needs matplotlib."""

from ._convergence import ConvergenceDisplay, TargetDisplay
from ._filter_bank_display import FilterBankDisplay
from ._flash_budget_display import FlashBudgetDisplay
from ._hidden_layer_displays import NetworkDisplay, NeuronDisplay
from ._scores import ScoreDisplay
from ._surface import SurfaceDisplay
from ._waterfall import WaterfallDisplay

__all__ = [
    "ConvergenceDisplay",
    "FilterBankDisplay",
    "FlashBudgetDisplay",
    "NetworkDisplay",
    "NeuronDisplay",
    "ScoreDisplay",
    "SurfaceDisplay",
    "TargetDisplay",
    "WaterfallDisplay",
]
