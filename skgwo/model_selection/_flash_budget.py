"""A greedy search over the mechanisms that spend a budget of flash."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn import model_selection
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone, is_classifier
from sklearn.metrics import check_scoring, mean_pinball_loss, mean_poisson_deviance, r2_score
from sklearn.utils import Tags, get_tags, indexable
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted

from .._checks import Array, check_integer
from .._estimators._splitting import make_shuffled_splitter, take_rows
from .._wrappers import BitWidths, unwrap_model
from ..export import Int16Estimator, c_footprint
from ..export._quantization import SUPPORTED_BIT_WIDTHS
from ..preprocessing import FilterBankFeatures
from ..strategies._neuronwise._selection import ALPHAS
from ._budget_trainer import BudgetTrainer, Candidate

N_FOLDS = 3
MIN_VALIDATION_SAMPLES = 600  # the default folds are used until this many rows are held out
MAX_CENTERS = 64
MIN_CENTERS = 8  # the first candidate drops columns until this many neurons fit
MIN_SAMPLES_PER_CENTER = 6
COLUMN_FRACTIONS = (0.65, 0.4)
STREAMING_CODE_BYTES = 1250  # of a filter bank and a network together
# Of what that leaves. A filter is cheap in flash, but costs as many cycles as seven features.
BYTES_PER_FEATURE = 28
BYTES_PER_FILTER = 150


class _Fold(NamedTuple):
    trainer: BudgetTrainer
    X: Any  # held out
    y: Any


class FlashBudgetSearchCV(MetaEstimatorMixin, BaseEstimator):
    """Search for the most accurate int16 model that fits a budget of flash.

    Cross-validation chooses the columns, the number and kind of neurons, the scaling, the linear
    term, the penalty and the bit widths. ``to_c(search, dtype="int16")`` then takes at most
    `max_bytes` on an ATmega328P with ``-Os``, including the code of ``predict``, and
    :meth:`predict` gives exactly that header's results. No compiler is needed.

    Parameters
    ----------
    estimator : estimator
        A classifier or regressor of skgwo, which may be :doc:`wrapped </deployment>` in a Pipeline
        or a threshold. Its optimizer trains the neurons. A numeric `alpha` or a boolean
        `linear_term` is kept, and `n_centers` and `n_init` are ignored. If it begins with a
        :class:`~skgwo.preprocessing.FilterBankFeatures`, the budget covers that too, and the search
        trades its features and filters against neurons.
    max_bytes : int
        The budget, for constants and code.
    scoring : str or callable, default=None
        One scikit-learn scorer. None is the negative Brier score of a classifier, with its
        `class_weight`, and for a regressor R2 or the negative of its own `loss`.
    cv : int, splitter or iterable of splits, default=None
        None takes up to three shuffled folds, until 600 rows are held out. A number of folds is
        shuffled too. Both are stratified for classifiers, and do not split groups.
    n_jobs : int, default=None
        Candidates and folds to fit in parallel, through joblib. The result does not depend on it.

    Attributes
    ----------
    best_estimator_ : Int16Estimator
        The best candidate, trained on all rows. Its ``estimator`` is the floating-point model.
    flash_bytes_ : int
        The upper bound of its size, from :func:`~skgwo.export.c_footprint`.
    cv_results_ : dict of ndarray
        For each candidate that fitted: its ``params`` and each ``param_<name>``, its
        ``mean_flash_bytes`` and ``mean_n_centers``, ``split<k>_test_score``, ``mean_test_score``,
        ``std_test_score``, ``rank_test_score``, and ``mean_test_accuracy`` or ``mean_test_r2``.
    best_index_ : int
        The best candidate's index in `cv_results_`.
    best_params_ : dict
        Its parameters.
    best_score_ : float
        Its mean held-out score, which is optimistic because it was selected.
    n_splits_ : int
        The number of folds used.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skgwo import GWORBFClassifier
    >>> from skgwo.model_selection import FlashBudgetSearchCV
    >>> search = FlashBudgetSearchCV(GWORBFClassifier(random_state=0), max_bytes=1024)
    >>> search.fit(*load_iris(return_X_y=True)).flash_bytes_ <= 1024
    True
    """

    def __init__(
        self,
        estimator: Any,
        max_bytes: int,
        *,
        scoring: str | Callable[..., float] | None = None,
        cv: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.max_bytes = max_bytes
        self.scoring = scoring
        self.cv = cv
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Run the search, and train its best candidate on all rows.

        Parameters
        ----------
        X : {array-like, DataFrame, sparse matrix} of shape (n_samples, n_features)
            The inputs as the chip will measure them, or windows for a filter bank.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            Labels or targets.
        groups : array-like of shape (n_samples,), default=None
            Rows of one group are never on both sides of a split.

        Returns
        -------
        self : object
            The fitted search.

        Raises
        ------
        ValueError
            If no model fits. The message gives the smallest size.
        """
        check_integer("max_bytes", self.max_bytes, 1)
        scorer = (
            _score_by_loss if self.scoring is None else check_scoring(self.estimator, self.scoring)
        )
        X, y, groups = indexable(X, y, groups)
        estimator = _limit_filter_bank(self.estimator, self.max_bytes, X, y, groups)
        trainer = BudgetTrainer(estimator, X, y, groups)
        start = _choose_start(trainer, self.max_bytes)
        records: dict[Candidate, Array] = {}
        with Parallel(self.n_jobs) as parallel:
            splits = self._split_rows(X, y, groups)
            folds = parallel(
                delayed(_make_fold)(estimator, X, y, groups, *split) for split in splits
            )

            def compute_mean_score(candidate: Candidate) -> float:
                return np.nan_to_num(records[candidate][:, 0].mean(), nan=-np.inf)

            def select_best(*candidates: Candidate) -> Candidate:
                new = [c for c in dict.fromkeys(candidates) if c not in records]
                results = parallel(
                    delayed(_evaluate_candidate)(fold, candidate, self.max_bytes, scorer)
                    for candidate in new
                    for fold in folds
                )
                records.update(
                    zip(new, np.reshape(results, (len(new), len(folds), 4)), strict=True)
                )
                return max(candidates, key=compute_mean_score)

            base = select_best(start, *_vary_alpha(start, trainer))
            changes = list(_iter_changes(base, trainer))
            best = select_best(base, *(base._replace(**change) for change in changes))
            combined = base
            for change in sorted(changes, key=lambda c: compute_mean_score(base._replace(**c))):
                if compute_mean_score(base._replace(**change)) > compute_mean_score(base):
                    combined = combined._replace(**change)
            best = select_best(best, combined)
            n_centers = np.nan_to_num(records[best][:, 3].mean())
            select_best(
                best, *(best._replace(max_centers=int(n)) for n in n_centers // [2, 4] if n)
            )

        # On all rows a table may grow, so that a candidate which fitted in the folds does not.
        for best in sorted(records, key=compute_mean_score, reverse=True):
            if (model := trainer.fit_candidate(best, self.max_bytes, is_final=True)) is not None:
                break
        else:
            raise _make_budget_error(trainer, self.max_bytes)
        records = {
            c: rows for c, rows in records.items() if c == best or not np.isnan(rows[:, 2]).any()
        }
        self.cv_results_ = _tabulate_results(records, "accuracy" if is_classifier(self) else "r2")
        self.best_index_ = list(records).index(best)
        self.best_params_ = best._asdict()
        self.best_score_ = float(self.cv_results_["mean_test_score"][self.best_index_])
        self.best_estimator_ = model
        self.flash_bytes_ = c_footprint(model, dtype="int16").flash
        self.n_splits_ = len(folds)
        return self

    def predict(self, X: ArrayLike) -> Array:
        """Return the header's labels, or its predictions divided by their scale."""
        return self._get_model().predict(X)

    @available_if(is_classifier)
    def predict_proba(self, X: ArrayLike) -> Array:
        """Return the header's probabilities, before it rounds them to 255ths."""
        return self._get_model().predict_proba(X)

    @available_if(is_classifier)
    def decision_function(self, X: ArrayLike) -> Array:
        """Return the header's log odds against the first class."""
        return self._get_model().decision_function(X)

    def score(self, X: ArrayLike, y: ArrayLike) -> float:
        """Return `scoring`, or else the accuracy of a classifier or the R2 of a regressor."""
        return check_scoring(self._get_model(), self.scoring)(self._get_model(), X, y)

    @property
    def classes_(self) -> Array:
        return self._get_model().classes_

    @property
    def n_features_in_(self) -> int:
        return self._get_model().n_features_in_

    @property
    def feature_names_in_(self) -> Array:
        return self._get_model().feature_names_in_

    def __sklearn_tags__(self) -> Tags:
        tags = get_tags(self.estimator)
        tags.transformer_tags = None
        return tags

    def _get_model(self) -> Int16Estimator:
        check_is_fitted(self, "best_estimator_")
        return self.best_estimator_

    def _split_rows(self, X: Any, y: Any, groups: Any) -> list[tuple[Array, Array]]:
        cv = N_FOLDS if self.cv is None else self.cv
        if isinstance(cv, int | np.integer):
            cv = make_shuffled_splitter(cv, is_classifier(self), groups, 0)
        splits = list(model_selection.check_cv(cv).split(X, y, groups))
        n_held_out = np.cumsum([len(test) for _, test in splits])
        n_splits = np.searchsorted(n_held_out, MIN_VALIDATION_SAMPLES) + 1
        return splits[:n_splits] if self.cv is None else splits


def _limit_filter_bank(estimator: Any, max_bytes: int, X: Any, y: Any, groups: Any) -> Any:
    """Return a clone whose filter bank, if any, is in proportion to the budget.

    A candidate with fewer columns then drops more features, and the filters that only they need.
    """
    estimator = clone(estimator)
    table_bytes = max_bytes - STREAMING_CODE_BYTES
    for bank in estimator.get_params().values():
        if isinstance(bank, FilterBankFeatures):
            bank._check_params()
            bank.n_features = min(bank.n_features, max(table_bytes // BYTES_PER_FEATURE, 1))
            bank.max_filters = min(bank.max_filters, max(table_bytes // BYTES_PER_FILTER, 1))
            if bank.n_segments == "auto":  # once, and not in every fold
                bank.n_segments = clone(bank).fit(X, y, groups).n_segments_
    return estimator


def _make_fold(estimator: Any, X: Any, y: Any, groups: Any, train: Array, test: Array) -> _Fold:
    parts = take_rows((X, y, groups), train)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # all rows gave them
        trainer = BudgetTrainer(estimator, *parts)
    return _Fold(trainer, *take_rows((X, y), test))


def _choose_start(trainer: BudgetTrainer, max_bytes: int) -> Candidate:
    """Return the candidate with the most columns at which enough neurons fit."""
    config = trainer.config
    max_centers = int(np.clip(config.rows.n_observations // MIN_SAMPLES_PER_CENTER, 2, MAX_CENTERS))
    min_centers = min(MIN_CENTERS, max_centers)
    linear_terms = _list_linear_terms(trainer)
    start = Candidate(
        len(trainer.ranking),
        "linear",
        "diagonal",
        linear_terms[0],
        SUPPORTED_BIT_WIDTHS[0],
        max_centers,
        config.alpha,
        encodes_numbers=False,
    )
    for bit_widths in SUPPORTED_BIT_WIDTHS[:0:-1]:  # precision that costs no neuron is free
        candidate = start._replace(bit_widths=bit_widths)
        if trainer.count_centers(candidate, max_bytes) == max_centers:
            return candidate
    counts = {}
    n_columns = start.n_columns
    while True:
        for widths, linear_term in (("diagonal", linear_terms[0]), ("isotropic", linear_terms[-1])):
            candidate = start._replace(n_columns=n_columns, widths=widths, linear_term=linear_term)  # type: ignore[arg-type]
            counts[candidate] = trainer.count_centers(candidate, max_bytes)
            if counts[candidate] >= min_centers:
                return candidate
        if n_columns <= 1:
            break
        n_columns = int(min(n_columns, max_bytes / 4) * 0.75) or 1
    # Few neurons fit in any case, so keep the most columns with nearly the most neurons.
    smallest = _make_smallest(trainer)
    if trainer.fit_candidate(smallest, max_bytes, is_final=True) is None:
        raise _make_budget_error(trainer, max_bytes)
    counts[smallest] = 1
    max_count = max(counts.values())
    return next(candidate for candidate, count in counts.items() if count >= 0.6 * max_count)


def _list_linear_terms(trainer: BudgetTrainer) -> list[bool]:
    linear_term = trainer.estimator.linear_term
    return [True, False] if isinstance(linear_term, str) else [bool(linear_term)]


def _make_smallest(trainer: BudgetTrainer) -> Candidate:
    linear_term = _list_linear_terms(trainer)[-1]
    return Candidate(
        1, "linear", "isotropic", linear_term, BitWidths(8, 8, 8), 1, trainer.config.alpha, False
    )


def _make_budget_error(trainer: BudgetTrainer, max_bytes: int) -> ValueError:
    smallest = trainer.fit_candidate(_make_smallest(trainer), 2**31, is_final=True)
    return ValueError(
        f"No model fits max_bytes={max_bytes:,}. The smallest, with one column and one neuron, "
        f"needs {c_footprint(smallest, dtype='int16').flash:,} bytes."
    )


def _vary_alpha(candidate: Candidate, trainer: BudgetTrainer) -> list[Candidate]:
    """Return weaker penalties, which more neurons often need, or else a stronger one."""
    if not isinstance(trainer.estimator.alpha, str):
        return []
    alphas = [alpha for alpha in ALPHAS if alpha < candidate.alpha][:3]
    alphas += [alpha for alpha in ALPHAS if alpha > candidate.alpha][-1:] * (len(alphas) < 3)
    return [candidate._replace(alpha=alpha) for alpha in alphas]


def _iter_changes(base: Candidate, trainer: BudgetTrainer) -> Iterator[dict[str, Any]]:
    yield {"scaling": "asinh"}
    yield {"widths": "isotropic" if base.widths == "diagonal" else "diagonal"}
    if len(_list_linear_terms(trainer)) > 1:
        yield {"linear_term": not base.linear_term}
    index = SUPPORTED_BIT_WIDTHS.index(base.bit_widths)
    for bit_widths in SUPPORTED_BIT_WIDTHS[
        index + 1 : index + 2 + (not is_classifier(trainer.estimator))
    ]:
        yield {"bit_widths": bit_widths}
    if trainer.has_numeric_lookups:
        yield {"encodes_numbers": True}
    for fraction in COLUMN_FRACTIONS:
        yield {"n_columns": int(np.ceil(fraction * base.n_columns))}
    if base.n_columns < len(trainer.ranking):
        yield {"n_columns": min(int(1.5 * base.n_columns + 1), len(trainer.ranking))}


def _evaluate_candidate(
    fold: _Fold, candidate: Candidate, max_bytes: int, scorer: Callable[..., float]
) -> list[float]:
    """Return the score, the accuracy or R2, the bytes and the neurons; NaN if it does not fit."""
    if (model := fold.trainer.fit_candidate(candidate, max_bytes)) is None:
        return [np.nan] * 4
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        scores = [scorer(model, fold.X, fold.y), model.score(fold.X, fold.y)]
    n_centers = unwrap_model(model, "fit").estimator.n_centers_
    return [*scores, c_footprint(model, dtype="int16").flash, n_centers]


def _score_by_loss(model: Int16Estimator, X: Any, y: Any) -> float:
    network: Any = unwrap_model(model, "score").estimator
    if is_classifier(model):
        y = np.ravel(y)
        errors = np.square(model.predict_proba(X) - (y[:, None] == model.classes_)).sum(axis=1)
        return -np.average(errors, weights=compute_sample_weight(network.class_weight, y))
    predictions = model.predict(X)
    if network.loss == "quantile":
        return -mean_pinball_loss(y, predictions, alpha=network.quantile)
    if network.loss == "poisson":
        return -mean_poisson_deviance(
            np.ravel(y), predictions.ravel().clip(min=1e-9 * np.mean(y) + 1e-300)
        )
    return r2_score(y, predictions)


def _tabulate_results(records: dict[Candidate, Array], metric: str) -> dict[str, Any]:
    scores, metrics, sizes, n_centers = np.array(list(records.values())).transpose(2, 0, 1)
    params = [candidate._asdict() for candidate in records]
    means = pd.Series(scores.mean(axis=1))
    return {
        "params": params,
        **{f"param_{name}": column.to_numpy() for name, column in pd.DataFrame(params).items()},
        "mean_flash_bytes": sizes.mean(axis=1),
        "mean_n_centers": n_centers.mean(axis=1),
        **{f"split{index}_test_score": column for index, column in enumerate(scores.T)},
        "mean_test_score": means.to_numpy(),
        "std_test_score": scores.std(axis=1),
        "rank_test_score": means.rank(method="min", ascending=False, na_option="bottom").to_numpy(
            int
        ),
        f"mean_test_{metric}": metrics.mean(axis=1),
    }
