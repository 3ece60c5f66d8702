"""The fitted network and its losses."""

from ._losses import LINK_NAMES, CrossEntropy, Loss
from ._network import Network, compute_activations, unscale_outputs
from ._regression_losses import LOSSES, RegressionLoss

__all__ = [
    "LINK_NAMES",
    "LOSSES",
    "CrossEntropy",
    "Loss",
    "Network",
    "RegressionLoss",
    "compute_activations",
    "unscale_outputs",
]
