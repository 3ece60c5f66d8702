"""The fitted network and its forward pass."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .._checks import Array
from .._features import FeatureMap, Matrix, Points, iter_row_batches
from ._losses import Link, Loss

MIN_PRUNED_ROWS = 200  # for fewer, pruning the network takes longer than it saves
MAX_FLOAT32_ERROR = 1e-4  # of a logit

# Returns (n_outputs, n_parts, n_points) terms and a baseline, which sum to the unclipped outputs.
type Split = Callable[[Points], tuple[Array, Array]]


@dataclass(frozen=True)
class Network:
    """The parameters of a fitted model.

    Attributes
    ----------
    features : FeatureMap
        The map from columns to coordinates in scaled space. A complete numeric column has one.
    centers : ndarray of shape (n_centers, n_coordinates)
        Centers in scaled space.
    gamma : ndarray of shape (n_centers,) or (n_centers, n_coordinates)
        Inverse squared widths in scaled space; 0 where a neuron ignores a coordinate.
    weights : ndarray of shape (n_centers, n_outputs)
        Output weights.
    intercept : ndarray of shape (n_outputs,)
        Output biases.
    prior : ndarray of shape (n_outputs,)
        The best constant outputs.
    reach : float or None
        Only from files of versions 1 and 2: outputs shrink toward `prior` where the largest
        activation is below this.
    linear : ndarray of shape (n_coordinates, n_outputs) or None
        Weights of the linear term, if there is one.
    limits : ndarray of shape (2, n_outputs) or None
        The minimum and maximum output: for a regressor, the range of the training targets.
    link : {"identity", "log", "asinh"}
        The outputs are the predictions, their logarithms, or ``asinh(prediction / link_width)``.
    link_width : ndarray of shape (n_outputs,) or None
        For the link "asinh", the magnitude above which it is logarithmic.
    """

    features: FeatureMap
    centers: Array
    gamma: Array
    weights: Array
    intercept: Array
    prior: Array
    reach: float | None = None
    linear: Array | None = None
    limits: Array | None = None
    link: str = "identity"
    link_width: Array | None = None

    def invert_link(self, outputs: Array) -> Array:
        """Return a regressor's predictions for outputs of shape (..., n_outputs)."""
        return Link(self.link, self.link_width).invert_outputs(outputs)

    @property
    def n_parameters(self) -> int:
        """The number of values that prediction needs, including scaling and encodings."""
        is_active = self.features.active_mask
        gamma = self.gamma_by_coordinate[:, is_active]
        n_used = np.count_nonzero(gamma, axis=1)
        n_widths = np.where((gamma == gamma[:, :1]).all(axis=1), 1, n_used)
        linear = None if self.linear is None else self.linear[is_active]
        arrays = (self.weights, self.intercept, linear, self.limits, self.link_width)
        shrinkage_parameters = () if self.reach is None else (self.prior, self.reach)
        n_other_parameters = sum(
            np.size(array) for array in (*arrays, *shrinkage_parameters) if array is not None
        )
        return int(n_used.sum() + n_widths.sum() + n_other_parameters + self.features.n_parameters)

    def hidden(self, X: Matrix) -> Array:
        """Return the activations of raw rows, of shape (n_rows, n_centers)."""
        return self._apply_in_batches(self.compute_hidden, X, len(self.centers))

    def outputs(self, X: Matrix) -> Array:
        """Return logits or target values for raw rows, of shape (n_rows, n_outputs)."""
        if (
            self.features.scaling is None
            or not isinstance(X, np.ndarray)
            or len(X) < MIN_PRUNED_ROWS
        ):
            return self._apply_in_batches(self.compute_outputs, X, len(self.prior))
        dtype = np.float32 if X.dtype == np.float32 and self._is_float32_safe() else float
        network, indices = self._prune_coordinates(dtype)
        transform = partial(self.features.transform_pruned, numeric_indices=indices, dtype=dtype)
        return self._apply_in_batches(network.compute_outputs, X, len(self.prior), transform)

    def parts(self, X: Matrix, split: Split | None = None, n_parts: int = 0) -> Array:
        """Split `outputs` along a third axis, by default by neuron and then the linear term.

        The last part is the baseline, which absorbs the effect of clipping to `limits`.
        """
        n_parts = n_parts or len(self.centers) + 1
        n_outputs = len(self.prior)
        compute = partial(self._compute_parts, split=split or self._split_by_neuron)
        return self._apply_in_batches(compute, X, n_outputs * (n_parts + 1)).reshape(
            -1, n_outputs, n_parts + 1
        )

    @property
    def gamma_by_coordinate(self) -> Array:
        """`gamma`, always of shape (n_centers, n_coordinates)."""
        return np.broadcast_to(self.gamma.reshape(len(self.centers), -1), self.centers.shape)

    def compute_hidden(self, points: Points) -> Array:
        """Return the activations of mapped rows, of shape (n_centers, n_rows)."""
        return compute_activations(points, self.centers, self.gamma)

    def compute_outputs(self, points: Points) -> Array:
        """Return the outputs for mapped rows, of shape (n_outputs, n_rows)."""
        hidden = self.compute_hidden(points)
        centered_outputs = self.weights.T @ hidden + (self.intercept - self.prior)[:, None]
        if self.linear is not None:
            centered_outputs += points.apply_slopes(self.linear)
        return self._clip_outputs(
            self.prior[:, None] + self._compute_shrinkage_factor(hidden) * centered_outputs
        )

    def _prune_coordinates(self, dtype: type) -> tuple[Network, Array]:
        """Return the network with only its active numeric coordinates, and their indices."""
        n_numeric = len(self.features.low)
        is_kept = self.features.active_mask | (self.gamma_by_coordinate * self.centers).any(axis=0)
        is_kept[n_numeric:] = True
        network = replace(
            self,
            centers=self.centers[:, is_kept].astype(dtype),
            gamma=(self.gamma[:, is_kept] if self.gamma.ndim == 2 else self.gamma).astype(dtype),
            weights=self.weights.astype(dtype),
            linear=None if self.linear is None else self.linear[is_kept].astype(dtype),
        )
        return network, np.flatnonzero(is_kept[:n_numeric])

    @np.errstate(all="ignore")
    def _is_float32_safe(self) -> bool:
        """Whether a bound of the rounding error is small, relative to the outputs' scale."""
        features = self.features
        assert features.scaling is not None
        gamma = self.gamma_by_coordinate
        scaling = features.scaling
        offsets = np.ones(gamma.shape[1])  # each coordinate's error, in units of the epsilon
        offsets[: len(features.low)] = scaling.factor * (1 + abs(scaling.median) / scaling.width)
        errors = (1 + (gamma * self.centers**2).sum(axis=1) + gamma**0.5 @ offsets) @ abs(
            self.weights
        )
        errors += 0 if self.linear is None else offsets @ abs(self.linear)
        scale = (
            1
            if self.limits is None or self.link != "identity"
            else np.ptp(self.limits, axis=0) / 10
        )
        magnitudes = np.r_[scaling.width, (features.high - features.low) / scaling.width + 1, scale]
        is_in_range = (abs(np.log10(magnitudes)) < 15).all()
        return bool(is_in_range and (errors * 2.0**-24 < MAX_FLOAT32_ERROR * scale).all())

    def _split_by_neuron(self, points: Points) -> tuple[Array, Array]:
        parts = np.zeros((len(self.prior), len(self.centers) + 1, len(points)))
        parts[:, :-1] = self.weights.T[:, :, None] * self.compute_hidden(points)
        if self.linear is not None:
            parts[:, -1] = points.apply_slopes(self.linear)
        return parts, self.intercept

    def _compute_parts(self, points: Points, split: Split) -> Array:
        parts, baseline = split(points)
        shrinkage = self._compute_shrinkage_factor(self.compute_hidden(points))
        parts *= shrinkage
        baseline = self.prior[:, None] + np.outer(baseline - self.prior, shrinkage)
        totals = baseline + parts.sum(axis=1)
        baseline += self._clip_outputs(totals) - totals
        return np.concatenate((parts, baseline[:, None]), axis=1).reshape(-1, len(points))

    def _compute_shrinkage_factor(self, hidden: Array) -> Array:
        if self.reach is None:
            return np.ones(hidden.shape[1])
        return np.minimum(hidden.max(axis=0), self.reach) / self.reach

    def _clip_outputs(self, outputs: Array) -> Array:
        return outputs if self.limits is None else outputs.clip(*self.limits[:, :, None])

    @np.errstate(under="ignore")  # the caller may have set np.seterr(all="raise")
    def _apply_in_batches(
        self,
        compute: Callable[[Points], Array],
        X: Matrix,
        width: int,
        transform: Callable[[Matrix], Points] | None = None,
    ) -> Array:
        transform = transform or self.features.transform
        result = np.empty((width, X.shape[0]))
        for batch in iter_row_batches(X, X.shape[0], max(width, *self.weights.shape)):
            result[:, batch] = compute(transform(X[batch]))
        return result.T


def unscale_outputs(network: Network, loss: Loss) -> Network:
    """Return the network with the inverse target scaling folded into its weights."""
    return replace(
        network,
        weights=loss.scale * network.weights,
        intercept=loss.mean + loss.scale * network.intercept,
        prior=loss.mean + loss.scale * network.prior,
        linear=None if network.linear is None else loss.scale * network.linear,
        limits=loss.limits,
        link=loss.link.name,
        link_width=loss.link.width,
    )


def compute_activations(points: Points, centers: Array, gamma: Array) -> Array:
    """Return ``exp(-sum(gamma * (point - center)**2))``, of shape (n_centers, n_points)."""
    with np.errstate(over="ignore", invalid="ignore"):
        distances = points.compute_squared_distances(centers, gamma)
    # fmin replaces the NaN of an overflow with a large distance.
    np.fmin(distances, 1000.0, out=distances)
    return np.exp(
        np.minimum(np.negative(distances, out=distances), 0, out=distances), out=distances
    )
