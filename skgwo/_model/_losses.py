"""The loss interface, link functions, and cross-entropy.

All arrays have shape (n_outputs, n_rows).
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import softmax

from .._checks import Array

LINK_NAMES = ("identity", "log", "asinh")


class Link(NamedTuple):
    """The output is the prediction, its logarithm, or ``asinh(prediction / width)``."""

    name: str = "identity"
    width: Array | None = None  # by output, for "asinh"

    def invert_outputs(self, outputs: Array) -> Array:
        """Return the predictions for outputs of shape (..., n_outputs)."""
        if self.width is not None:
            return self.width * np.sinh(outputs)
        return np.exp(outputs) if self.name == "log" else outputs


IDENTITY = Link()


class Loss(ABC):
    """A loss on standardized outputs. ``mean + scale * outputs`` is the prediction's `link`."""

    mean: Array
    scale: Array
    limits: Array | None = None  # the minimum and maximum of the unscaled outputs
    link: Link = IDENTITY
    default_alpha: ClassVar[float]  # validation keeps it unless another is significantly better

    def apply_inverse_link(self, outputs: Array) -> Array:
        """Return probabilities or values, in the units of the targets."""
        return outputs

    def unscale_targets(self, targets: Array) -> Array:
        """Return targets or predictions in the user's units, with the rows first."""
        return targets.T

    def compute_gradient(self, predictions: Array, targets: Array) -> Array:
        """Return the gradient of each row's loss with respect to its outputs."""
        return predictions - targets

    def multiply_hessian(self, predictions: Array, targets: Array, change: Array) -> Array:
        """Return the product of each row's Hessian with `change`."""
        return self.approximate_hessian_diagonal(predictions, targets) * change

    def center_coefficients(self, coef: Array) -> Array:
        """Remove from (n_outputs, n_inputs) coefficients the part that affects no prediction."""
        return coef

    def compute_pseudo_targets(self, targets: Array, residuals: Callable[[Array], Array]) -> Array:
        """Return values whose conditional mean is the optimal prediction under this loss.

        The auxiliary least-squares models fit these. `residuals` returns such a model's residuals.
        """
        return targets

    def fit_bandwidth(self, compute_residuals: Callable[[], Array]) -> Loss:
        """Return the loss with its smoothing adapted to the residuals of a ridge model."""
        return self

    def compute_joint_losses(self, outputs: Array, targets: Array) -> Array:
        """Return what joint training minimizes, for each candidate, output and row."""
        return np.square(outputs - targets)

    def fit_inverse_temperature(self, fitted: Array, targets: Array, weights: Array) -> float:
        """Return the factor that calibrates the outputs of joint training."""
        return 1.0

    @abstractmethod
    def compute_validation_loss(self, outputs: Array, targets: Array) -> Array:
        """Return each row's error for validation."""

    @abstractmethod
    def encode_targets(self, y: Array) -> Array:
        """Return the targets for some rows of class indices or of values."""

    @abstractmethod
    def decode_targets(self, targets: Array) -> Array:
        """Invert `encode_targets`."""

    @abstractmethod
    def compute_total_loss(
        self, outputs: Array, targets: Array, weights: Array
    ) -> tuple[float, Array]:
        """Return the loss summed over weighted rows, and the predictions."""

    @abstractmethod
    def approximate_hessian_diagonal(self, predictions: Array, targets: Array) -> Array:
        """Approximate the Hessian by one row per output, or by one row for all."""

    @abstractmethod
    def fit_prior(self, targets: Array, weights: Array) -> Array:
        """Return the best constant outputs."""


class CrossEntropy(Loss):
    """Softmax probabilities against one-hot targets."""

    default_alpha = 0.003  # confident logits need large weights

    def __init__(self, n_classes: int) -> None:
        self.mean = np.zeros(n_classes)
        self.scale = np.ones(n_classes)

    def encode_targets(self, y: Array) -> Array:
        return (np.arange(len(self.mean))[:, None] == y).astype(float)

    def decode_targets(self, targets: Array) -> Array:
        return targets.argmax(axis=0)

    def apply_inverse_link(self, outputs: Array) -> Array:
        return softmax(outputs, axis=0)

    def compute_validation_loss(self, outputs: Array, targets: Array) -> Array:
        """Return the Brier score, which one confident error cannot dominate."""
        return np.square(self.apply_inverse_link(outputs) - targets).sum(axis=0)

    def compute_total_loss(
        self, outputs: Array, targets: Array, weights: Array
    ) -> tuple[float, Array]:
        shifted = outputs - outputs.max(axis=0)
        probabilities = np.exp(shifted)
        total = probabilities.sum(axis=0)
        probabilities /= total
        return float(weights @ np.log(total) - ((shifted * targets) @ weights).sum()), probabilities

    def multiply_hessian(self, predictions: Array, targets: Array, change: Array) -> Array:
        product = predictions * change
        return product - predictions * product.sum(axis=0)

    def approximate_hessian_diagonal(self, predictions: Array, targets: Array) -> Array:
        n_classes = len(predictions)
        # The factor makes it exact for two classes, whose rows are equal, and for uniform odds.
        probabilities = predictions[:1] if n_classes == 2 else predictions
        return probabilities * (1 - probabilities) * (n_classes / (n_classes - 1))

    def center_coefficients(self, coef: Array) -> Array:
        return coef - coef.sum(axis=0) / len(coef)

    def fit_prior(self, targets: Array, weights: Array) -> Array:
        # A class can have no weight at all, and its logit must still be finite.
        return np.log(np.maximum(targets @ weights / weights.sum(), 1e-15))

    def fit_inverse_temperature(self, fitted: Array, targets: Array, weights: Array) -> float:
        # Smoothed targets, as in Platt scaling, keep the fit finite on separable data.
        smoothed = (len(weights) * targets + 1) / (len(weights) + len(targets))
        spread = np.ptp(fitted, axis=0).mean() or 1.0

        def compute_loss(log_factor: float) -> float:
            outputs = np.exp(log_factor) / spread * fitted
            return self.compute_total_loss(outputs, smoothed, weights)[0]

        best = minimize_scalar(compute_loss, bounds=(-5, 7))
        return float(np.exp(best.x) / spread)
