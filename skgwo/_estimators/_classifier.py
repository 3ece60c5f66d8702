"""The classifier."""

from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d

from .._checks import Array, Seed, check_number
from .._model import CrossEntropy, Loss
from .._training import UniqueSamples
from ..optimizers import Optimizer
from ..strategies import Strategy
from ._base import BaseRBFNetwork
from ._validation import warn_on_similar_labels


class GWORBFClassifier(ClassifierMixin, BaseRBFNetwork):
    """A small radial basis function network for classification, trained by a swarm.

    Parameters
    ----------
    n_centers : int or "auto", default=9
        Number of hidden neurons: at most 1,000, and capped at the number of distinct rows.
        "auto" grows the network while validation loss falls, up to 64 neurons, or else averages
        a few small ones. It is larger and slower, and more accurate.
    optimizer : {"gwo", "pso", "gsa", "psogsa", "jade", "random"} or Optimizer, default="gwo"
        The algorithm that fits centers and widths. Pass an instance to set its
        parameters. A search reaches them as ``optimizer__population_size``.
    strategy : {"neuronwise", "joint"} or Strategy, default="neuronwise"
        Whether the optimizer searches one neuron at a time, or the whole network at once as
        in the sonar paper. See :mod:`skgwo.strategies`.
    max_iter : int or "auto", default="auto"
        Generations per neuron, or in all for the joint strategy. "auto" is 250 for that strategy
        and beyond 10,000 distinct rows. Otherwise it is 64, or 100 with ``n_centers="auto"``.
        Those are for 12 candidates: another population gets the same number of evaluations.
    alpha : float or "auto", default="auto"
        Strength of the ridge penalty on the output weights. "auto" chooses it by
        validation within the training data. The joint strategy has no penalty.
    linear_term : bool or "auto", default="auto"
        Whether the outputs also get a linear function of the features. Its penalty is chosen
        by validation, which with "auto" may leave it out. The joint strategy has none.
    categorical_features : array-like, "from_dtype" or None, default="from_dtype"
        The columns that hold categories, as names, positions or a boolean mask; None for no
        column. "from_dtype" takes those of a categorical dtype, and text that is neither
        numbers, dates nor durations.
    scale : bool, default=True
        Whether to scale the features robustly, weight them by relevance and deactivate irrelevant
        ones. Set it to False only if distances between your rows are meaningful.
    class_weight : dict or "balanced", default=None
        Relative weight of each class. "balanced" gives all classes equal total weight.
    n_init : int, default=1
        Number of independent runs. The one with the lowest training loss is kept.
    n_jobs : int, default=None
        Runs to make in parallel, through joblib. The result does not depend on it.
    random_state : int, RandomState, Generator or None, default=None
        Source of all randomness, the optimizer's included.
    verbose : int, default=0
        1 prints the loss about ten times, and 2 after every step.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    n_centers_ : int
        Number of neurons.
    centers_ : ndarray of shape (n_centers, n_features)
        Centers in the units of the data, for reading. If it has categories or times, this is
        an array of objects, with the category nearest to each center.
    gamma_ : ndarray of shape (n_centers,) or (n_centers, n_coordinates)
        Inverse squared widths in scaled space, where a numeric column has one coordinate. It is 2-D
        unless every neuron is isotropic, and 0 where a neuron ignores a coordinate.
    output_weights_ : ndarray of shape (n_centers, n_classes)
        Weights from neurons to logits.
    linear_term_ : bool
        Whether the model has a linear term.
    linear_weights_ : ndarray of shape (n_coordinates, n_classes)
        Weights from the coordinates to the logits. All zero without a linear term.
    intercept_ : ndarray of shape (n_classes,)
        Biases of the logits.
    feature_importances_ : ndarray of shape (n_features,)
        Each column's fraction of the squared change in prediction when its values are shuffled.
        It is exactly 0 for an inactive column, which prediction does not need.
    summary_ : object
        What the fit recorded for `feature_importances_`, :meth:`score_samples` and
        :mod:`skgwo.inspection`. Its layout is private.
    network_ : Network
        Every number that prediction uses, scaling included.
    alpha_ : float
        The penalty strength used; 0 for the joint strategy.
    loss_curve_ : list of float
        Training loss at the start and after each neuron update (joint: each generation).
    evaluation_curve_ : list of int
        Candidates evaluated by each point of `loss_curve_`, in that run alone.
    n_iter_ : int
        Generations run per neuron (joint: in all).
    n_features_in_ : int
        Number of features seen in :meth:`fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Names of those features, if they were all strings.

    See Also
    --------
    GWORBFRegressor : The same network for numeric targets.

    Examples
    --------
    >>> from skgwo import GWORBFClassifier
    >>> from skgwo.datasets import load_sonar
    >>> X, y = load_sonar(return_X_y=True, subset="train")
    >>> model = GWORBFClassifier(optimizer="psogsa", random_state=0).fit(X, y)
    >>> model.score(*load_sonar(return_X_y=True, subset="test")) > 0.75
    True
    """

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
        class_weight: dict[Any, float] | Literal["balanced"] | None = None,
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
        self.class_weight = class_weight

    def predict(self, X: ArrayLike) -> Array:
        """Return the most probable class of each row.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to classify.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels from `classes_`.
        """
        logits = self._compute_outputs(X)
        if logits.shape[1] == 2:  # argmax is slow along so short an axis
            return self.classes_.take(logits[:, 1] > logits[:, 0])
        return self.classes_[logits.argmax(axis=1)]

    def predict_proba(self, X: ArrayLike) -> Array:
        """Return class probabilities.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to classify.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            One column per entry of `classes_`.
        """
        return softmax(self._compute_outputs(X), axis=1)

    def predict_log_proba(self, X: ArrayLike) -> Array:
        """Return the logarithm of :meth:`predict_proba`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to classify.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            One column per entry of `classes_`.
        """
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def decision_function(self, X: ArrayLike) -> Array:
        """Return the logits.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to classify.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            For two classes, the log odds of ``classes_[1]``.
        """
        logits = self._compute_outputs(X)
        return logits[:, 1] - logits[:, 0] if logits.shape[1] == 2 else logits

    def _read_y(self, y: ArrayLike) -> Array:
        values = check_array(
            column_or_1d(y, warn=True), ensure_2d=False, dtype=None, input_name="y"
        )
        # Sorting strings is slow, so sort only the unique labels.
        native = values if values.dtype.isnative else values.astype(values.dtype.newbyteorder())
        codes, labels = pd.factorize(native)
        check_classification_targets(labels.repeat(2))
        check_classification_targets(codes)  # warns if most labels are unique
        self.classes_, indices = np.unique(labels, return_inverse=True)
        warn_on_similar_labels(self.classes_)
        return indices[codes]

    def _make_loss(self) -> Loss:
        return CrossEntropy(len(self.classes_))

    def _apply_class_weight(self, rows: UniqueSamples) -> UniqueSamples:
        totals = np.bincount(rows.y, rows.weights, minlength=len(self.classes_))
        factors = self._compute_class_factors(totals)
        if np.count_nonzero(totals * factors) < 2:
            problem = "only 1 class" if (totals * factors).any() else "no class"
            raise ValueError(
                f"The training data have {problem} with a weight above zero; a classifier needs "
                "rows of at least 2."
            )
        factors = factors / factors.max()
        # Like other weights, these sum to their effective sample size (Kish).
        factors = factors * (totals @ factors / (totals @ factors**2))
        return rows.apply_class_factors(factors)

    def _compute_class_factors(self, totals: Array) -> Array:
        if isinstance(self.class_weight, str) and self.class_weight == "balanced":
            return np.divide(1, totals, out=np.zeros_like(totals), where=totals > 0)
        class_weight = {} if self.class_weight is None else self.class_weight
        if not isinstance(class_weight, dict):
            raise ValueError(
                f"class_weight must be None, 'balanced' or a dict; got {class_weight!r}."
            )
        for label, factor in class_weight.items():
            check_number(f"class_weight[{label!r}]", factor)
        # A fold may lack a class, so an unknown key is a mistake only if a class lacks a key.
        unknown = set(class_weight) - set(self.classes_)
        classes_without_key = set(self.classes_) - set(class_weight)
        if unknown and classes_without_key:
            raise ValueError(
                f"class_weight has the keys {unknown}, which are not among the classes "
                f"{self.classes_.tolist()}."
            )
        return np.array([class_weight.get(label, 1) for label in self.classes_], dtype=float)
