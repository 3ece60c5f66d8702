"""Cross-validation of several estimators on the same folds of several data sets."""

import copy
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn import model_selection
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import check_scoring
from sklearn.pipeline import Pipeline
from sklearn.utils import indexable

from .._checks import Array, Seed, check_integer, make_generator
from .._estimators._splitting import make_shuffled_splitter
from ._jobs import Job, ResultRow, format_name, map_by_name, run_jobs, warn_on_unequal_budgets
from ._results import make_curve_columns


def compare_estimators(
    estimators: Sequence[BaseEstimator] | Mapping[str, BaseEstimator],
    X: ArrayLike | Mapping[str, tuple],
    y: ArrayLike | None = None,
    *,
    groups: ArrayLike | None = None,
    cv: Any = 5,
    n_repeats: int = 1,
    scoring: Any = None,
    measure: Callable[[BaseEstimator], Mapping[str, Any]] | None = None,
    n_jobs: int | None = None,
    random_state: Seed = 0,
    verbose: bool = False,
) -> pd.DataFrame:
    """Cross-validate any scikit-learn estimators on identical, shuffled folds.

    Parameters
    ----------
    estimators : list or dict
        The estimators; a dict names them. Any ``random_state`` left at None, however deeply
        nested in estimators, grids or splitters, gets the fold's seed, so that results repeat.
    X : array-like, or dict of tuples
        The features of one data set, or several as ``{name: (X, y)}`` or
        ``{name: (X, y, groups)}``.
    y : array-like, default=None
        The targets of the one data set.
    groups : array-like, default=None
        Rows of one group are never on both sides of a split.
    cv : int, splitter or iterable of splits, default=5
        A number of folds (None is 5), which are shuffled, stratified for classifiers and do not
        split groups. A splitter is seeded if need be, and used once for all.
    n_repeats : int, default=1
        How often to reshuffle a number of folds.
    scoring : str, callable, list or dict, default=None
        One scikit-learn scorer, or several as for :func:`~sklearn.model_selection.cross_validate`.
        None is each estimator's ``score``. Higher is better.
    measure : callable, default=None
        Maps a fitted estimator to a dict of further columns, such as its size.
    n_jobs : int, default=None
        Fits to make in parallel, through joblib. The results do not depend on it.
    random_state : int, Generator, RandomState or None, default=0
        Source of the folds and the seeds.
    verbose : bool, default=False
        Whether to count finished fits on standard error.

    Returns
    -------
    DataFrame
        One row per fit: ``problem``, ``method``, ``run`` (the split), ``n_train``, ``n_test``,
        the held-out ``score``, the fit's ``time``, and ``error``, which is missing unless the
        fit failed. Networks also leave their loss curves, as ``history`` and ``history_nfev``,
        and their ``n_evals``; a warning says if those differ. With several scorers, each has a
        column ``test_<name>``, and ``score`` repeats the first.

    See Also
    --------
    summarize : A readable table of the result.
    corrected_ttest : Whether two estimators differ on one data set.

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> from sklearn.svm import SVC
    >>> from skgwo.comparison import compare_estimators
    >>> from skgwo.datasets import load_sonar
    >>> results = compare_estimators([SVC(), DummyClassifier()], *load_sonar(return_X_y=True))
    >>> results.groupby("method")["score"].mean().idxmax()
    'SVC'
    """
    named = map_by_name("estimators", estimators, format_name)
    if isinstance(scoring, set):
        scoring = sorted(scoring)
    for estimator in named.values():
        check_scoring(estimator, scoring)
    check_integer("n_repeats", n_repeats, 1)
    stratify = all(map(is_classifier, named.values()))
    rng = make_generator(random_state)

    jobs: list[Job] = []
    for problem, (features, targets, group_ids) in _read_datasets(X, y, groups).items():
        splits = _make_splits(cv, n_repeats, stratify, features, targets, group_ids, rng)
        seeds = rng.integers(2**31, size=len(splits)).tolist()
        for method, estimator in named.items():
            for run, (split, seed) in enumerate(zip(splits, seeds, strict=True)):
                fixed_columns = {"problem": problem, "method": method, "run": run}
                fixed_columns |= {"n_train": len(split[0]), "n_test": len(split[1])}
                task = partial(
                    _fit_and_score, estimator, features, targets, split, seed, scoring, measure
                )
                jobs.append((fixed_columns, task))
    results = run_jobs(jobs, n_jobs, verbose)
    if "n_evals" in results:
        remedy = "To compare optimizers, use max_iter='auto' and the same other settings."
        warn_on_unequal_budgets(results, remedy)
    return results


def _read_datasets(X: Any, y: Any, groups: Any) -> dict[str, list[Any]]:
    if not isinstance(X, Mapping):
        if y is None:
            raise ValueError("Pass X and y, or a dict of data sets such as {'sonar': (X, y)}.")
        return {"data": indexable(X, y, groups)}
    if y is not None or groups is not None:
        raise ValueError("With a dict of data sets, y and groups belong in each one's tuple.")
    sets = map_by_name("data sets", X, str)
    for name, parts in sets.items():
        if not isinstance(parts, tuple | list) or len(parts) not in (2, 3):
            raise ValueError(f"Data set {name!r} must be (X, y) or (X, y, groups).")
    return {name: indexable(*(*parts, None)[:3]) for name, parts in sets.items()}


def _make_splits(
    cv: Any, n_repeats: int, stratify: bool, X: Any, y: Any, groups: Any, rng: np.random.Generator
) -> list[tuple[Array, Array]]:
    cv = 5 if cv is None else cv
    if not isinstance(cv, Integral):
        if n_repeats != 1:
            raise ValueError("n_repeats needs a number as cv; a splitter does its own repeating.")
        if hasattr(cv, "split"):
            _set_random_states(cv := copy.deepcopy(cv), int(rng.integers(2**31)))
        return list(model_selection.check_cv(cv).split(X, y, groups))
    stratify = stratify and np.ndim(y) == 1
    return [
        split
        for seed in rng.integers(2**31, size=n_repeats).tolist()
        for split in make_shuffled_splitter(cv, stratify, groups, seed).split(X, y, groups)
    ]


def _fit_and_score(
    estimator: BaseEstimator,
    X: Any,
    y: Any,
    split: tuple[Array, Array],
    seed: int,
    scoring: Any,
    measure: Callable[[BaseEstimator], Mapping[str, Any]] | None,
) -> ResultRow:
    _set_random_states(seeded := clone(estimator), seed)
    result = model_selection.cross_validate(
        seeded, X, y, cv=[split], scoring=scoring, error_score="raise", return_estimator=True
    )
    scores = {name: values[0] for name, values in result.items() if name.startswith("test_")}
    if np.isnan(list(scores.values())).any():
        raise ValueError("The score is undefined on this fold.")
    (fitted,) = result["estimator"]
    extra = {} if measure is None else measure(fitted)
    scores = {"score": next(iter(scores.values()))} | (scores if len(scores) > 1 else {})
    return {**scores, "time": result["fit_time"][0], **_get_loss_curve(fitted), **extra}


def _set_random_states(item: Any, seed: int) -> None:
    """Set each `random_state` that is None, anywhere within a clone."""
    if isinstance(item, FrozenEstimator | type):  # a clone shares these with the original
        return
    if getattr(item, "random_state", 0) is None and (
        hasattr(item, "fit") or hasattr(item, "split")
    ):
        item.random_state = seed
    if hasattr(item, "get_params"):
        item = item.get_params(deep=False)
    parts = (
        item.values() if isinstance(item, dict) else item if isinstance(item, list | tuple) else ()
    )
    for part in parts:
        _set_random_states(part, seed)


def _get_loss_curve(model: Any) -> ResultRow:
    if isinstance(model, Pipeline):
        return _get_loss_curve(model[-1])
    if hasattr(model, "best_estimator_"):
        return _get_loss_curve(model.best_estimator_)
    if not hasattr(model, "evaluation_curve_"):
        return {}
    curve = make_curve_columns(model.evaluation_curve_, model.loss_curve_)
    return {"n_evals": model.evaluation_curve_[-1] * getattr(model, "n_init", 1), **curve}
