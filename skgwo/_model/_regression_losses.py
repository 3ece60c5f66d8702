"""Regression losses, scaled so that the penalties have a similar strength for each."""

import warnings
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import expit, ndtri, xlogy

from .._checks import Array
from ._losses import IDENTITY, Link, Loss

# At this standard deviation, squared error has about the scale of cross-entropy.
TARGET_DEVIATION = 2.0
MIN_RATE = 1e-6  # of the mean target, since zero has no logarithm
SMOOTHING = 0.05  # the bandwidth of the pinball loss, relative to the median absolute residual


@dataclass(frozen=True, kw_only=True, eq=False)
class RegressionLoss(Loss):
    """A loss on ``(y - center) / unit``, which `fit_scaling` estimates."""

    default_alpha = 0.3
    is_mean_preserving: ClassVar[bool] = True  # its predictions sum to about what the targets do

    center: Any = 0.0
    unit: Any = 1.0
    mean: Any = 0.0
    scale: Any = 1.0
    limits: Array | None = None
    link: Link = IDENTITY

    @classmethod
    def from_params(cls, params: dict[str, Any]) -> Self:
        """Return the loss for an estimator's parameters."""
        if (quantile := params["quantile"]) is not None:
            warnings.warn(
                f"quantile={quantile} has no effect without loss='quantile'.", stacklevel=2
            )
        return cls()

    def check_targets(self, y: Array) -> None:
        """Reject targets for which the loss is undefined."""

    def fit_scaling(self, y: Array, weights: Array, extremes: Array) -> Self:
        center, deviation = _compute_moments(y, weights)
        unit = deviation / TARGET_DEVIATION
        return replace(self, center=center, unit=unit, mean=center, scale=unit, limits=extremes)

    def encode_targets(self, y: Array) -> Array:
        return ((y - self.center) / self.unit).T.copy()

    def decode_targets(self, targets: Array) -> Array:
        return self.center + self.unit * targets.T

    unscale_targets = decode_targets

    def compute_validation_loss(self, outputs: Array, targets: Array) -> Array:
        assert self.limits is not None
        outputs = outputs.clip(*((self.limits - self.mean) / self.scale)[:, :, None])
        return self.compute_pointwise_loss(self.apply_inverse_link(outputs), targets).sum(axis=0)

    def compute_total_loss(
        self, outputs: Array, targets: Array, weights: Array
    ) -> tuple[float, Array]:
        predictions = self.apply_inverse_link(outputs)
        losses = self.compute_pointwise_loss(predictions, targets)
        return float((losses @ weights).sum()), predictions

    def compute_joint_losses(self, outputs: Array, targets: Array) -> Array:
        return 2 * self.compute_pointwise_loss(self.apply_inverse_link(outputs), targets)

    @abstractmethod
    def compute_pointwise_loss(self, predictions: Array, targets: Array) -> Array:
        """Return the loss of each output on each row."""


class SquaredError(RegressionLoss):
    def compute_pointwise_loss(self, predictions: Array, targets: Array) -> Array:
        return np.square(predictions - targets) / 2

    def approximate_hessian_diagonal(self, predictions: Array, targets: Array) -> Array:
        return np.ones((1, predictions.shape[1]))

    def fit_prior(self, targets: Array, weights: Array) -> Array:
        return targets @ weights / weights.sum()


class Poisson(RegressionLoss):
    """Half the Poisson deviance. Near the mean, it is the squared error."""

    def check_targets(self, y: Array) -> None:
        if y.min() < 0 or not y.any(axis=0).all():
            problem = f"{y.min():g}" if y.min() < 0 else "only zeros"
            raise ValueError(
                f"loss='poisson' needs a non-negative y with a sum above zero; got {problem}."
            )

    def fit_scaling(self, y: Array, weights: Array, extremes: Array) -> Self:
        y = y.clip(min=0)
        center = _compute_moments(y, weights)[0]
        deviance = 2 * np.average(xlogy(y / center, y / center), axis=0, weights=weights)
        scale = np.sqrt(deviance.clip(min=MIN_RATE**2)) / TARGET_DEVIATION
        limits = np.log(np.maximum(extremes, MIN_RATE * center))
        return replace(
            self,
            center=center,
            unit=center * scale,
            mean=np.log(center),
            scale=scale,
            limits=limits,
            link=Link("log"),
        )

    def apply_inverse_link(self, outputs: Array) -> Array:
        scale = self.scale[:, None]
        return np.expm1((scale * outputs).clip(-30, 30)) / scale

    def compute_pointwise_loss(self, predictions: Array, targets: Array) -> Array:
        rates = self._compute_relative_values(predictions)
        counts = self._compute_relative_values(targets)
        return (xlogy(counts, counts / rates) + rates - counts) / self.scale[:, None] ** 2

    def approximate_hessian_diagonal(self, predictions: Array, targets: Array) -> Array:
        return self._compute_relative_values(predictions)

    def fit_prior(self, targets: Array, weights: Array) -> Array:
        mean = self._compute_relative_values(targets) @ weights / weights.sum()
        return np.log(np.maximum(mean, MIN_RATE)) / self.scale

    def _compute_relative_values(self, values: Array) -> Array:
        """Return predictions or targets as multiples of the mean target."""
        return np.maximum(1 + self.scale[:, None] * values, 0)


@dataclass(frozen=True, eq=False)
class Pinball(RegressionLoss):
    """The pinball loss with convolution smoothing (He et al., 2023).

    A quantile commutes with any increasing function, so a skewed target is fitted on an asinh
    scale, where its small values get the same relative precision as its large ones.
    """

    is_mean_preserving = False

    quantile: float
    bandwidth: Any = SMOOTHING

    @classmethod
    def from_params(cls, params: dict[str, Any]) -> Self:
        if not (isinstance(quantile := params["quantile"], Real) and 0 < float(quantile) < 1):
            raise ValueError(
                f"loss='quantile' needs a quantile between 0 and 1, such as quantile=0.9; "
                f"got {quantile!r}."
            )
        return cls(float(quantile))

    def fit_scaling(self, y: Array, weights: Array, extremes: Array) -> Self:
        if (width := _select_asinh_widths(y, weights)) is None:
            return super().fit_scaling(y, weights, extremes)
        loss = super().fit_scaling(np.arcsinh(y / width), weights, np.arcsinh(extremes / width))
        return replace(loss, link=Link("asinh", width))

    def fit_bandwidth(self, compute_residuals: Callable[[], Array]) -> Loss:
        noise = np.median(abs(compute_residuals()), axis=1, keepdims=True)
        return replace(self, bandwidth=SMOOTHING * noise.clip(min=0.01))

    def encode_targets(self, y: Array) -> Array:
        return super().encode_targets(
            y if self.link.width is None else np.arcsinh(y / self.link.width)
        )

    def decode_targets(self, targets: Array) -> Array:
        return self.link.invert_outputs(super().decode_targets(targets))

    unscale_targets = decode_targets

    def compute_pointwise_loss(self, predictions: Array, targets: Array) -> Array:
        residuals = predictions - targets
        smoothing = self.bandwidth * np.log1p(
            np.exp(-np.minimum(abs(residuals) / self.bandwidth, 40))
        )
        return self._slope * (np.maximum(residuals, 0) + smoothing - self.quantile * residuals)

    def compute_gradient(self, predictions: Array, targets: Array) -> Array:
        return self._slope * (expit((predictions - targets) / self.bandwidth) - self.quantile)

    def approximate_hessian_diagonal(self, predictions: Array, targets: Array) -> Array:
        # As in IRLS. The exact Hessian is 0 on most rows, which stalls Newton's method.
        return 1 / np.sqrt(np.square(predictions - targets) + self.bandwidth**2)

    def fit_prior(self, targets: Array, weights: Array) -> Array:
        return np.quantile(targets, self.quantile, axis=1, weights=weights, method="inverted_cdf")

    def compute_pseudo_targets(self, targets: Array, residuals: Callable[[Array], Array]) -> Array:
        # A column may affect only the variance. For normal noise, this has the quantile as its
        # mean.
        return targets + ndtri(self.quantile) * np.sqrt(np.pi / 2) * abs(residuals(targets))

    @property
    def _slope(self) -> float:
        """The factor that gives the gradient the variance of the targets."""
        return TARGET_DEVIATION / np.sqrt(self.quantile * (1 - self.quantile))


def _select_asinh_widths(y: Array, weights: Array) -> Array | None:
    """Return each target's width for ``asinh(y / width)``, or None if no target is skewed.

    The width maximizes a normal likelihood (Burbidge, Magee and Robb, 1988).
    """
    widths = np.ones(y.shape[1])
    is_skewed = False
    for index, target in enumerate(y.T):
        if not len(magnitudes := abs(target[target != 0])):
            continue
        # Far above the largest target, asinh is linear.
        candidates = np.append(
            10 * magnitudes.max(), np.quantile(magnitudes, [0.9, 0.5, 0.1, 0.01])
        )
        costs = np.empty(len(candidates))
        for position, width in enumerate(candidates):
            deviation = _compute_moments(np.arcsinh(target / width)[:, None], weights)[1].item()
            log_jacobian = np.average(np.log(np.hypot(target, width)), weights=weights)
            costs[position] = np.log(deviation) + log_jacobian
        costs[0] -= 0.1  # nats per sample: a nearly symmetric target keeps its own scale
        widths[index] = candidates[costs.argmin()]
        is_skewed |= bool(np.ptp(target) and costs.argmin())
    return widths if is_skewed else None


def _compute_moments(y: Array, weights: Array) -> tuple[Array, Array]:
    """Return the mean, and the standard deviation or else 1."""
    # Working relative to one row and to the range is exact for a constant target, and cannot
    # overflow or underflow.
    span = np.ptp(y, axis=0)
    span = np.where(span > 0, span, 1)
    relative = (y - y[0]) / span
    mean = np.average(relative, axis=0, weights=weights)
    deviation = np.sqrt(np.average((relative - mean) ** 2, axis=0, weights=weights))
    return y[0] + span * mean, span * np.where(deviation > 0, deviation, 1)


LOSSES: dict[str, type[RegressionLoss]] = {
    "squared_error": SquaredError,
    "poisson": Poisson,
    "quantile": Pinball,
}
