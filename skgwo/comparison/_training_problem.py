"""The sonar paper's training objective, as a problem for any optimizer."""

from copy import copy
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn import model_selection
from sklearn.base import clone, is_classifier
from sklearn.metrics import check_scoring
from sklearn.utils import indexable
from sklearn.utils.multiclass import type_of_target

from .._checks import Array, Seed, make_generator
from .._estimators import GWORBFClassifier, GWORBFRegressor, Model
from .._estimators._base import build_fitted_attributes
from .._estimators._parallel import use_single_thread
from .._estimators._splitting import take_rows
from ..strategies import Joint
from ..strategies._base import TrainingResult
from ..strategies._joint import JointObjective
from ._results import read_curve

MAX_BATCH_ACTIVATIONS = 2**22


class TrainingProblem:
    """A network's training loss as a function of all of its parameters.

    :func:`make_training_problem` creates it. Call it with one vector for a number, or with
    candidates as rows for a number each. A vector is laid out as in
    :class:`~skgwo.strategies.Joint`.

    Attributes
    ----------
    name : str
        Its name in results.
    bounds : ndarray of shape (n_dims, 2)
        The lowest and highest value of each parameter.
    train_indices, test_indices : ndarray
        The rows on each side of the split.
    """

    def __init__(
        self, estimator: Model, data: list[Any], split: tuple[Array, Array], scoring: Any
    ) -> None:
        self.train_indices, self.test_indices = split
        X, y, groups = take_rows(data, self.train_indices)
        self._test_data = take_rows(data[:2], self.test_indices)
        self._estimator = estimator
        self._scorer = check_scoring(estimator, scoring)
        with use_single_thread(), np.errstate(under="ignore"):
            strategy, self._config, self._data, _ = estimator._plan_fit(X, y, None, groups)
        assert isinstance(strategy, Joint)
        self._strategy = strategy
        self._objective = JointObjective(self._config, strategy)
        self.bounds = self._objective.bounds
        self.name = f"training {self._config.n_centers} neurons"

    def __call__(self, x: ArrayLike) -> Any:
        candidates = self._check_vectors(x, max_ndim=2).reshape(-1, len(self.bounds))
        batch_size = MAX_BATCH_ACTIVATIONS // (self._config.n_centers * len(self._config.rows)) + 1
        losses = np.empty(len(candidates))
        for start in range(0, len(candidates), batch_size):
            batch = slice(start, start + batch_size)
            losses[batch] = self._objective.compute_losses(candidates[batch])
        return losses if np.ndim(x) == 2 else float(losses[0])

    def build_estimator(self, x: ArrayLike) -> Model:
        """Return the fitted estimator that a solution describes.

        Parameters
        ----------
        x : array-like of shape (n_dims,)
            A solution, such as a cell of the results' ``x`` column.

        Returns
        -------
        estimator
            It predicts, and can be saved, exported and inspected.
        """
        vector = self._check_vectors(read_curve(x), max_ndim=1)
        result = TrainingResult(self._objective.build_network(vector), [self(vector)], [1], 0)
        estimator = copy(self._estimator)
        with use_single_thread(), np.errstate(under="ignore"):
            attributes = build_fitted_attributes(self._strategy, result, self._config, self._data)
        estimator.__dict__.update(attributes)
        return estimator

    def compute_test_score(self, x: ArrayLike) -> float:
        """Return a solution's score on the held-out rows.

        Parameters
        ----------
        x : array-like of shape (n_dims,)
            A solution.

        Returns
        -------
        float
            By default a classifier's accuracy, or a regressor's R2.
        """
        return float(self._scorer(self.build_estimator(x), *self._test_data))

    def _check_vectors(self, x: ArrayLike, max_ndim: int) -> Array:
        vectors = np.asarray(x, dtype=float)
        if not 1 <= vectors.ndim <= max_ndim or vectors.shape[-1] != len(self.bounds):
            raise ValueError(
                f"A solution has {len(self.bounds)} parameters, on the last axis of x; got the "
                f"shape {vectors.shape}. If the candidates are columns, as in SciPy, pass x.T."
            )
        return vectors


def make_training_problem(
    X: ArrayLike,
    y: ArrayLike,
    n_centers: int = 9,
    *,
    estimator: Model | None = None,
    test_size: float | int = 0.25,
    groups: ArrayLike | None = None,
    scoring: Any = None,
    random_state: Seed = 0,
) -> TrainingProblem:
    """Return the objective of ``strategy="joint"`` on a split, for :func:`compare_optimizers`.

    Parameters
    ----------
    X : {array-like, DataFrame, sparse matrix} of shape (n_samples, n_features)
        The rows. They are preprocessed as in ``fit``, from the training side alone.
    y : array-like of shape (n_samples,) or (n_samples, n_targets)
        Labels or targets.
    n_centers : int, default=9
        Number of neurons.
    estimator : GWORBFClassifier or GWORBFRegressor, default=None
        A template for the other settings, such as ``scale``, ``loss`` or the bounds of a
        :class:`~skgwo.strategies.Joint`. None is a regressor if `y` has fractions or several
        columns, and else a classifier.
    test_size : float or int, default=0.25
        The fraction or number of rows, or of groups, to hold out.
    groups : array-like of shape (n_samples,), default=None
        Rows of one group stay on one side. Without groups, classes are stratified.
    scoring : str or callable, default=None
        The scorer for ``test_score``. None is the estimator's ``score``.
    random_state : int, Generator, RandomState or None, default=0
        Source of the split and of the preprocessing's draws.

    Returns
    -------
    TrainingProblem
        A vectorized function with ``bounds``.

    Examples
    --------
    >>> from skgwo.comparison import make_training_problem
    >>> from skgwo.datasets import load_sonar
    >>> from skgwo.optimizers import minimize
    >>> problem = make_training_problem(*load_sonar(return_X_y=True))
    >>> result = minimize(problem, problem.bounds, "pso", max_evals=600, vectorized=True)
    >>> problem.build_estimator(result.x).n_centers_
    9
    """
    X, y, groups = indexable(X, y, groups)
    if estimator is None:
        is_continuous = type_of_target(y, "y") not in ("binary", "multiclass")
        estimator = GWORBFRegressor() if is_continuous else GWORBFClassifier()
    if not isinstance(estimator, Model):
        raise TypeError(
            f"estimator must be a GWORBFClassifier or GWORBFRegressor; got {estimator!r}."
        )
    seed = int(make_generator(random_state).integers(2**31))
    estimator = clone(estimator).set_params(n_centers=n_centers, random_state=seed)
    if not isinstance(estimator.strategy, Joint):
        estimator.set_params(strategy="joint")
    kind = "Group" if groups is not None else "Stratified" * is_classifier(estimator)
    splitter = getattr(model_selection, f"{kind}ShuffleSplit")(
        1, test_size=test_size, random_state=seed
    )
    return TrainingProblem(estimator, [X, y, groups], next(splitter.split(X, y, groups)), scoring)
