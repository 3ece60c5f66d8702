"""Splitting of the user's rows, for the searches and comparisons around an estimator."""

from collections.abc import Iterable
from typing import Any

from sklearn.model_selection import GroupKFold, KFold, StratifiedGroupKFold, StratifiedKFold
from sklearn.utils import _safe_indexing

from .._checks import Array


def make_shuffled_splitter(n_folds: Any, stratify: bool, groups: Any, seed: int) -> Any:
    """Return a k-fold splitter that shuffles, and keeps any `groups` together."""
    if groups is None:
        kind = StratifiedKFold if stratify else KFold
    else:
        kind = StratifiedGroupKFold if stratify else GroupKFold
    return kind(n_folds, shuffle=True, random_state=seed)


def take_rows(arrays: Iterable[Any], rows: Array) -> list[Any]:
    """Return the same rows of each array. None stays None."""
    return [None if array is None else _safe_indexing(array, rows) for array in arrays]
