"""The regressor."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils import Tags, check_array

from .._checks import Array, Seed
from .._model import LOSSES, Loss
from ..optimizers import Optimizer
from ..strategies import Strategy
from ._base import BaseRBFNetwork


class GWORBFRegressor(MultiOutputMixin, RegressorMixin, BaseRBFNetwork):
    """A small radial basis function network for regression, trained by a swarm.

    It shares all of its training with :class:`GWORBFClassifier`; only the loss differs.
    Target outliers that no column explains are winsorized. Predictions are clipped to the range
    of the targets, with a margin below 30 samples.

    Parameters
    ----------
    n_centers : int or "auto", default=9
        Number of hidden neurons, or "auto" to grow the network while validation loss falls.
    loss : {"squared_error", "poisson", "quantile"}, default="squared_error"
        What training and validation minimize. "poisson" predicts the mean of any non-negative
        target, such as counts or money, through a log link. "quantile" is the pinball loss,
        on an asinh scale if the target is skewed.
    quantile : float, default=None
        For ``loss="quantile"``, the quantile to predict, between 0 and 1.
    optimizer : {"gwo", "pso", "gsa", "psogsa", "jade", "random"} or Optimizer, default="gwo"
        The algorithm that fits the centers and widths of the neurons.
    strategy : {"neuronwise", "joint"} or Strategy, default="neuronwise"
        Whether the optimizer searches one neuron at a time, or the whole network.
    max_iter : int or "auto", default="auto"
        Generations per neuron, or in all for the joint strategy. "auto" is 250 for that strategy
        and beyond 10,000 distinct rows. Otherwise it is 64, or 100 with ``n_centers="auto"``.
        Those are for 12 candidates: another population gets the same number of evaluations.
    alpha : float or "auto", default="auto"
        Penalty strength, or "auto" to choose it by validation.
    linear_term : bool or "auto", default="auto"
        Whether to add a linear function of the features, or "auto" to decide by validation.
    categorical_features : array-like, "from_dtype" or None, default="from_dtype"
        The columns that hold categories, as names, positions or a boolean mask.
    scale : bool, default=True
        Whether to scale and weight the features. Targets are always standardized.
    n_init : int, default=1
        Number of runs, of which the lowest training loss is kept.
    n_jobs : int, default=None
        Runs to make in parallel.
    random_state : int, RandomState, Generator or None, default=None
        Source of all randomness.
    verbose : int, default=0
        How much progress to print.

    Attributes
    ----------
    output_weights_ : ndarray of shape (n_centers, n_targets)
        Weights from neurons to predictions, on the scale of ``network_.link``.
    intercept_ : ndarray of shape (n_targets,)
        Biases, in the same units.
    target_ndim_ : {1, 2}
        Dimensions of `y` in :meth:`fit`, and so of the predictions.

    See Also
    --------
    GWORBFClassifier : Describes the parameters in full, and the other fitted attributes.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from skgwo import GWORBFRegressor
    >>> X, y = make_friedman1(600, noise=1, random_state=0)
    >>> model = GWORBFRegressor(random_state=0).fit(X[:400], y[:400])
    >>> model.score(X[400:], y[400:]) > 0.8
    True
    """

    def __init__(
        self,
        n_centers: int | Literal["auto"] = 9,
        *,
        loss: Literal["squared_error", "poisson", "quantile"] = "squared_error",
        quantile: float | None = None,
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
        super().__init__(
            n_centers,
            optimizer=optimizer,
            strategy=strategy,
            max_iter=max_iter,
            alpha=alpha,
            linear_term=linear_term,
            categorical_features=categorical_features,
            scale=scale,
            n_init=n_init,
            n_jobs=n_jobs,
            random_state=random_state,
            verbose=verbose,
        )
        self.loss = loss
        self.quantile = quantile

    def predict(self, X: ArrayLike) -> Array:
        """Return predictions.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to predict.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_targets)
            Shaped like the training targets.
        """
        outputs = self._compute_outputs(X)
        values = self.network_.invert_link(outputs)
        return values[:, 0] if self.target_ndim_ == 1 else values

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.loss == "poisson"
        return tags

    def _make_loss(self) -> Loss:
        if not isinstance(self.loss, str) or self.loss not in LOSSES:
            raise ValueError(f"loss must be one of {list(LOSSES)}; got {self.loss!r}.")
        return LOSSES[self.loss].from_params(self.get_params(deep=False))

    def _read_y(self, y: ArrayLike) -> Array:
        try:
            values = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
        except ValueError as error:
            raise ValueError(
                f"y must hold finite numbers; for labels, use GWORBFClassifier. {error}"
            ) from error
        self.target_ndim_ = values.ndim
        return values.reshape(len(values), -1)
