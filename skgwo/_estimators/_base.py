"""The scikit-learn interface and the `fit` procedure that both estimators share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.callback import CallbackSupportMixin, with_callbacks
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, check_consistent_length, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from .._checks import (
    Array,
    Seed,
    check_array_size,
    check_flag,
    check_integer,
    check_number,
    make_generator,
    resolve_plugin,
)
from .._diagnostics import FitSummary, summarize_fit
from .._features import Matrix
from .._model import Loss, Network, unscale_outputs
from .._parsing import convert_targets, reject_lazy_frame
from .._training import (
    MAX_SUBSAMPLE_SIZE,
    PreprocessingOptions,
    TrainingData,
    UniqueSamples,
    deduplicate_samples,
    prepare_training_data,
)
from ..optimizers import Optimizer, get_optimizer
from ..strategies import STRATEGIES, Strategy
from ..strategies._base import DataShape, RequestedParams, TrainingConfig, TrainingResult
from ._callbacks import Progress, route_to_callbacks
from ._parallel import iter_best_runs, use_single_thread
from ._validation import (
    check_groups,
    check_weights,
    read_rows,
    read_training_rows,
    warn_on_drift,
    warn_on_ignored_columns,
)

MAX_CENTERS = 1000


class BaseRBFNetwork(
    CallbackSupportMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator, ABC
):
    """An RBF network trained by a swarm. Subclasses supply the targets and the loss."""

    network_: Network
    summary_: FitSummary | None

    # Groups that a splitter keeps together should stay together in our own folds, too.
    __metadata_request__fit: ClassVar = {"groups": True}

    def __init__(
        self,
        n_centers: int | Literal["auto"] = 9,
        *,
        optimizer: str | Optimizer = "gwo",
        strategy: str | Strategy = "neuronwise",
        max_iter: int | Literal["auto"] = "auto",
        alpha: float | Literal["auto"] = "auto",
        linear_term: bool | Literal["auto"] = "auto",
        categorical_features: ArrayLike | Literal["from_dtype"] | None = "from_dtype",
        scale: bool = True,
        n_init: int = 1,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.n_centers = n_centers
        self.optimizer = optimizer
        self.strategy = strategy
        self.max_iter = max_iter
        self.alpha = alpha
        self.linear_term = linear_term
        self.categorical_features = categorical_features
        self.scale = scale
        self.n_init = n_init
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def set_params(self, **params: Any) -> Self:
        """Set parameters, also those of an optimizer or a strategy that is given by name.

        Parameters
        ----------
        **params : dict
            Parameters, such as ``optimizer__population_size``.

        Returns
        -------
        self
            This estimator.
        """
        for name, resolve in (("optimizer", get_optimizer), ("strategy", _get_strategy)):
            value = params.get(name, getattr(self, name))
            if isinstance(value, str) and any(key.startswith(f"{name}__") for key in params):
                params[name] = resolve(value)
        return super().set_params(**params)

    @with_callbacks
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Train the network. If this fails or is interrupted, the estimator is unchanged.

        Parameters
        ----------
        X : {array-like, DataFrame, sparse matrix} of shape (n_samples, n_features)
            Numbers at any scale, categories, text, booleans, dates or durations, with or
            without missing values.
        y : array-like of shape (n_samples,)
            Labels or targets. A regressor also takes shape (n_samples, n_targets).
        sample_weight : array-like of shape (n_samples,), default=None
            Relative weights. If all are integers up to 10, they equal repeating the rows.
        groups : array-like of shape (n_samples,), default=None
            The subject of each row, if the model is for new subjects. A subject's rows then stay
            together in every internal fold. None infers groups from X.
        **params : dict
            Metadata that a callback requests, such as ``X_val`` and ``y_val``. It needs
            ``enable_metadata_routing=True``.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        with self._rollback_on_error(), use_single_thread(), np.errstate(under="ignore"):
            hook_arguments = route_to_callbacks(self, X, y, sample_weight, params)
            strategy, config, data, run_rngs = self._plan_fit(X, y, sample_weight, groups)
            result, progress = self._run_training(strategy, data, config, run_rngs, hook_arguments)
            self.__dict__.update(build_fitted_attributes(strategy, result, config, data))
            progress.end_fit()
        return self

    def transform(self, X: ArrayLike) -> Array:
        """Return the activations of the hidden layer.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows in the units of the training data.

        Returns
        -------
        ndarray of shape (n_samples, n_centers)
            Values from 0 (far from a center) to 1 (on it).
        """
        rows = self._validate_rows(X)
        return self.network_.hidden(rows).astype(rows.dtype, copy=False)

    def score_samples(self, X: ArrayLike) -> Array:
        """Return a novelty score for each row. Lower is more anomalous.

        Outliers, unseen categories and unusual combinations of values all lower the score.

        Parameters
        ----------
        X : {array-like, DataFrame, sparse matrix} of shape (n_samples, n_features)
            Rows like those of :meth:`fit`.

        Returns
        -------
        ndarray of shape (n_samples,)
            An empirical p-value: about 1% of rows from the training distribution are below 0.01.
        """
        rows = self._validate_rows(X)
        return self._get_summary("score_samples").novelty_detector.score_samples(rows)

    @property
    def feature_importances_(self) -> Array:
        return self._get_summary("feature_importances_").importances

    @property
    def n_centers_(self) -> int:
        return len(self.network_.centers)

    @property
    def centers_(self) -> Array:
        network = self.network_
        features = self.network_.features
        is_used = network.gamma_by_coordinate.max(axis=0) > 0
        return features.decode_values(features.inverse_transform(network.centers, is_used))

    @property
    def gamma_(self) -> Array:
        return self.network_.gamma

    @property
    def output_weights_(self) -> Array:
        return self.network_.weights

    @property
    def linear_term_(self) -> bool:
        return self.network_.linear is not None

    @property
    def linear_weights_(self) -> Array:
        network = self.network_
        shape = network.centers.shape[1], len(network.prior)
        return np.zeros(shape) if network.linear is None else network.linear

    @property
    def intercept_(self) -> Array:
        return self.network_.intercept

    @property
    def _n_features_out(self) -> int:
        return self.n_centers_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = True
        tags.input_tags.categorical = True
        tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @abstractmethod
    def _read_y(self, y: ArrayLike) -> Array:
        """Return class indices, or a column per target."""

    @abstractmethod
    def _make_loss(self) -> Loss:
        """Return the loss, once `_read_y` has seen the targets."""

    def _apply_class_weight(self, rows: UniqueSamples) -> UniqueSamples:
        return rows

    def _get_summary(self, purpose: str) -> FitSummary:
        check_is_fitted(self, "network_")
        if self.summary_ is None:
            raise NotFittedError(
                f"This model comes from a file of version 1, which lacks what {purpose} needs. "
                "Refit it."
            )
        return self.summary_

    def _compute_outputs(self, X: ArrayLike) -> Array:
        rows = self._validate_rows(X)
        warn_on_drift(self, rows)
        return self.network_.outputs(rows)

    def _validate_rows(self, X: ArrayLike) -> Matrix:
        check_is_fitted(self, "network_")
        return read_rows(self, X, self.network_.features)

    def _plan_fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: Any, groups: Any
    ) -> tuple[Strategy, TrainingConfig, TrainingData, list[np.random.Generator]]:
        """Validate, preprocess and select the hyperparameters. Also return each run's generator."""
        strategy, request = self._check_params()
        data_rng, config_rng, *run_rngs = self._spawn_generators(2 + self.n_init)
        targets = self._check_shapes(X, y, strategy, request)
        data = self._prepare_data(X, targets, sample_weight, groups, strategy, data_rng)
        return strategy, *strategy.select_config(data, request, config_rng), run_rngs

    def _check_params(self) -> tuple[Strategy, RequestedParams]:
        for name in ("n_centers", "max_iter", "alpha"):
            if isinstance(value := getattr(self, name), str) and value != "auto":
                raise ValueError(f"{name} must be 'auto' or a number; got {value!r}.")
        if not isinstance(self.n_centers, str):
            check_integer("n_centers", self.n_centers, 1)
            if self.n_centers > MAX_CENTERS:
                raise ValueError(
                    f"n_centers={self.n_centers:,} is above the limit of {MAX_CENTERS:,}. "
                    "Use fewer, or n_centers='auto'."
                )
        if not isinstance(self.alpha, str):
            check_number("alpha", self.alpha)
        if not isinstance(self.max_iter, str):
            check_integer("max_iter", self.max_iter, 1)
        check_integer("n_init", self.n_init, 1)
        if not (isinstance(self.linear_term, str) and self.linear_term == "auto"):
            check_flag("linear_term, if not 'auto',", self.linear_term)
        check_flag("scale", self.scale)
        if not isinstance(self.verbose, bool):
            check_integer("verbose", self.verbose, 0)
        if self.n_jobs is not None and (
            not isinstance(self.n_jobs, int | np.integer) or not self.n_jobs
        ):
            raise ValueError(f"n_jobs must be None or a non-zero integer; got {self.n_jobs!r}.")
        return _get_strategy(self.strategy), RequestedParams(
            get_optimizer(self.optimizer)._resolve_population_size(),
            None if isinstance(self.max_iter, str) else int(self.max_iter),
            None if isinstance(self.n_centers, str) else int(self.n_centers),
            None if isinstance(self.alpha, str) else float(self.alpha),
            None if isinstance(self.linear_term, str) else bool(self.linear_term),
        )

    def _spawn_generators(self, count: int) -> list[np.random.Generator]:
        """Return independent streams, so that no stage of a fit affects another's draws."""
        seed = check_random_state(None) if self.random_state is None else self.random_state
        return [make_generator(int(s)) for s in make_generator(seed).integers(2**62, size=count)]

    def _check_shapes(
        self, X: ArrayLike, y: ArrayLike, strategy: Strategy, request: RequestedParams
    ) -> Array:
        """Return y as numbers. Reject oversized input before any value of X is parsed."""
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        reject_lazy_frame(X)
        if getattr(X, "shape", ())[1:] == (0,):
            raise ValueError(
                f"X has no feature columns: found 0 feature(s) (shape={np.shape(X)}) while a "
                "minimum of 1 is required. If it was read from a file, check the separator."
            )
        validate_data(self, X, skip_check_array=True)
        y = self._read_y(convert_targets(y))
        n_outputs = y.shape[1] if y.ndim == 2 else y.max() + 1
        shape = DataShape(
            min(len(y), MAX_SUBSAMPLE_SIZE), getattr(self, "n_features_in_", 1), n_outputs
        )
        check_array_size(
            f"Training {n_outputs:,} outputs on {shape.n_rows:,} rows",
            8 * n_outputs * shape.n_rows,
            "If the labels are measurements, use GWORBFRegressor.",
        )
        strategy.check_request(request, shape)
        return y

    def _prepare_data(
        self,
        X: ArrayLike,
        y: Array,
        sample_weight: Any,
        groups: Any,
        strategy: Strategy,
        rng: np.random.Generator,
    ) -> TrainingData:
        check_consistent_length(X, y)
        weights = check_weights(sample_weight, len(y))
        groups = check_groups(groups, len(y))
        parsed, columns = read_training_rows(self, X, weights > 0)
        rows = self._apply_class_weight(deduplicate_samples(parsed, y, weights, groups))
        options = PreprocessingOptions(self._make_loss(), self.scale, not strategy.has_custom_loss)
        data = prepare_training_data(rows, columns, options, rng)
        warn_on_ignored_columns(self, data)
        return data

    def _run_training(
        self,
        strategy: Strategy,
        data: TrainingData,
        config: TrainingConfig,
        rngs: list[np.random.Generator],
        hook_arguments: list[dict[str, Any]],
    ) -> tuple[TrainingResult, Progress]:
        """Iterate over the steps of one run, or over several runs, until done or stopped."""
        if len(rngs) == 1:
            results = strategy.run_training(config, rngs[0])
            progress = Progress(self, "step", strategy.count_steps(config), hook_arguments)
        else:
            results = iter_best_runs(strategy, config, rngs, self.n_jobs)
            progress = Progress(self, "run", len(rngs), hook_arguments)
        while True:
            progress.begin_stage()
            result = next(results)
            if progress.end_stage(
                result.losses[-1], partial(build_fitted_attributes, strategy, result, config, data)
            ):
                return result, progress

    @contextmanager
    def _rollback_on_error(self) -> Iterator[None]:
        """Restore the previous fitted attributes if the block raises."""
        previous = {name: value for name, value in vars(self).items() if name.endswith("_")}
        try:
            yield
        except BaseException:
            params = {name: value for name, value in vars(self).items() if not name.endswith("_")}
            self.__dict__ = params | previous
            raise


def _get_strategy(strategy: str | Strategy) -> Strategy:
    return resolve_plugin("strategy", strategy, Strategy, STRATEGIES)  # type: ignore[type-abstract]


def build_fitted_attributes(
    strategy: Strategy, result: TrainingResult, config: TrainingConfig, data: TrainingData
) -> dict[str, Any]:
    """Return the fitted attributes of a model whose training ends with this result."""
    network = strategy.finalize_network(result, config, data)
    return {
        "network_": unscale_outputs(network, data.loss),
        "summary_": summarize_fit(network, data),
        "alpha_": config.alpha,
        "loss_curve_": list(result.losses),
        "evaluation_curve_": list(result.n_evals),
        "n_iter_": result.n_iter,
    }
