"""Joint training: the sonar paper's method."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from .._checks import Array, check_array_size
from .._model import Network, compute_activations
from .._training import TrainingData
from ._base import DataShape, RequestedParams, Strategy, TrainingConfig, TrainingResult

MIN_SQUARED_SPREAD = 1e-12  # relative to the bounds

PAPER_GENERATIONS = 250


class Joint(Strategy):
    """Let the optimizer search the whole network at once, as the sonar paper does.

    A candidate is ``[output weights, spreads, centers, biases]``, started at random. A neuron
    is ``exp(-||x - center||**2 / spread**2)`` and the outputs are linear. A classifier's
    probabilities are the softmax of its outputs at one fitted temperature, which changes no
    prediction. There is no penalty, so ``alpha`` has no effect.

    This is less accurate than :class:`Neuronwise`, but its loss can be anything.

    Parameters
    ----------
    bounds : (low, high), default=None
        One range for every coordinate. None derives bounds from the data. The paper's
        ``(-30, 30)``, with ``scale=False`` on the estimator, does not learn.
    loss : callable, default=None
        ``loss(y, outputs, sample_weight)`` returns the number to minimize, and need not be
        differentiable. `outputs` has shape (n_rows, n_outputs). For a classifier, `y` holds
        indices into ``classes_`` and the largest output is the prediction. For a regressor,
        `y` has the shape of `outputs`, both in the target's own units. None is a regressor's
        ``loss``, and for a classifier the sum of squared errors against one-hot targets.

    Examples
    --------
    >>> from skgwo import GWORBFClassifier
    >>> from skgwo.strategies import Joint
    >>> def error_rate(y, outputs, sample_weight):
    ...     return sample_weight @ (outputs.argmax(axis=1) != y) / sample_weight.sum()
    >>> model = GWORBFClassifier(strategy=Joint(loss=error_rate))
    """

    def __init__(
        self,
        bounds: tuple[float, float] | None = None,
        loss: Callable[[Array, Array, Array], float] | None = None,
    ) -> None:
        self.bounds = bounds
        self.loss = loss

    @property
    def has_custom_loss(self) -> bool:
        return self.loss is not None

    def check_request(self, request: RequestedParams, shape: DataShape) -> None:
        if request.n_centers is None:
            raise ValueError(
                "n_centers='auto' needs strategy='neuronwise'; give the joint strategy a number."
            )
        if request.linear_term:
            raise ValueError("linear_term=True needs strategy='neuronwise'.")
        if self.bounds is not None and not (
            np.shape(self.bounds) == (2,) and self.bounds[0] < self.bounds[1]
        ):
            raise ValueError(f"bounds must be one (low, high) pair; got {self.bounds!r}.")
        if self.loss is not None and not callable(self.loss):
            raise ValueError(
                f"loss must be a function of (y, outputs, sample_weight); got {self.loss!r}."
            )
        n_rows, n_features, n_outputs = shape
        optimizer = request.optimizer
        n_centers = min(request.n_centers, n_rows)
        check_array_size(
            f"Joint training of {n_centers:,} neurons on {n_rows:,} rows",
            optimizer.population_size * max(n_centers, n_outputs) * n_rows,
            "Use fewer neurons or a smaller population_size.",
        )
        optimizer._check_size(n_centers * (n_outputs + 1 + n_features) + n_outputs)

    def select_config(
        self, data: TrainingData, request: RequestedParams, rng: np.random.Generator
    ) -> tuple[TrainingConfig, TrainingData]:
        assert request.n_centers is not None
        n_centers = min(request.n_centers, len(data.rows))
        max_iter = request.max_iter or PAPER_GENERATIONS
        return TrainingConfig.from_data(data, request, max_iter, n_centers, 0.0), data

    def count_steps(self, config: TrainingConfig) -> int:
        return config.count_moves(config.max_iter)

    def run_training(
        self, config: TrainingConfig, rng: np.random.Generator
    ) -> Iterator[TrainingResult]:
        objective = JointObjective(config, self)
        run = config.optimizer.start(objective.bounds, self.count_steps(config), random_state=rng)
        n_evals = []
        while not run.done:
            run.tell(objective.compute_losses(run.ask()))
            if run.done and run.best_value == np.inf:
                raise ValueError("The loss was NaN or infinite for every candidate network.")
            n_evals.append(run.n_evals)
            if run.n_iter:
                network = objective.build_network(run.best_position)
                yield TrainingResult(network, run.history, n_evals, run.n_iter)

    def finalize_network(
        self, result: TrainingResult, config: TrainingConfig, data: TrainingData
    ) -> Network:
        network = result.network
        rows = data.rows
        factor = data.loss.fit_inverse_temperature(
            network.compute_outputs(rows.points), rows.targets, rows.weights
        )
        weights = factor * network.weights
        intercept = factor * network.intercept
        return replace(network, weights=weights, intercept=intercept)


class JointObjective:
    """The training loss of a network as one parameter vector, and that vector's bounds."""

    def __init__(self, config: TrainingConfig, strategy: Joint) -> None:
        rows = config.rows
        loss = config.loss
        n_centers = config.n_centers
        bounds = strategy.bounds
        self.config = config
        self.custom_loss = strategy.loss
        self.prior = loss.fit_prior(rows.targets, rows.weights)
        n_outputs = len(rows.targets)
        n_features = rows.points.n_dims
        sizes = np.array([n_centers * n_outputs, n_centers, n_centers * n_features, n_outputs])
        self.split_indices = sizes.cumsum()[:-1]
        if bounds is None:
            mean, variances = rows.points.compute_moments()
            radius = np.sqrt(variances.sum()) or 1.0
            # Centers lie within the data, and widths do not exceed its radius.
            centers = mean[:, None] + np.outer(np.sqrt(variances), (-1.5, 1.5))
            # Biases stay near the best constant, which then need not be searched for.
            prior = loss.apply_inverse_link(self.prior[:, None])
            biases = prior + np.outer(rows.targets.std(axis=1), (-0.2, 0.2))
            self.bounds = np.concatenate(
                (
                    np.full((sizes[0], 2), (-4, 4)),
                    np.full((sizes[1], 2), (0.6 * radius, radius)),
                    np.tile(centers, (n_centers, 1)),
                    biases,
                )
            )
        else:
            self.bounds = np.full((sizes.sum(), 2), bounds, dtype=float)
        self.min_squared_spread = MIN_SQUARED_SPREAD * np.square(self.bounds[sizes[0]]).max()

    def compute_losses(self, candidates: Array) -> Array | list[float]:
        """Return the loss of each row of `candidates`."""
        rows = self.config.rows
        loss = self.config.loss
        outputs = self._compute_outputs(candidates)
        if self.custom_loss is None:
            return loss.compute_joint_losses(outputs, rows.targets).sum(axis=1) @ rows.weights
        y = loss.decode_targets(rows.targets)
        outputs = loss.mean + loss.scale * outputs.transpose(0, 2, 1)
        outputs = outputs if loss.limits is None else outputs.clip(*loss.limits)
        outputs = loss.link.invert_outputs(outputs)
        return [self.custom_loss(y.copy(), candidate, rows.weights.copy()) for candidate in outputs]

    def build_network(self, candidate: Array) -> Network:
        weights, gamma, centers, biases = (p[0] for p in self._decode_candidates(candidate[None]))
        return Network(self.config.features, centers, gamma, weights, biases, self.prior)

    def _decode_candidates(self, candidates: Array) -> tuple[Array, Array, Array, Array]:
        """Return weights, gamma, centers and biases, each with candidates on the first axis."""
        weights, spreads, centers, biases = np.split(candidates, self.split_indices, axis=1)
        shape = (len(candidates), self.config.n_centers, -1)
        gamma = 1 / np.maximum(spreads**2, self.min_squared_spread)
        return weights.reshape(shape), gamma, centers.reshape(shape), biases

    def _compute_outputs(self, candidates: Array) -> Array:
        """Return an array of shape (n_candidates, n_outputs, n_rows)."""
        weights, gamma, centers, biases = self._decode_candidates(candidates)
        hidden = compute_activations(
            self.config.rows.points, centers.reshape(gamma.size, -1), gamma.ravel()
        )
        return weights.transpose(0, 2, 1) @ hidden.reshape(*gamma.shape, -1) + biases[:, :, None]
