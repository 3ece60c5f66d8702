"""Significance tests for comparing methods (Demsar, 2006; Nadeau and Bengio, 2003).

Friedman's test, Wilcoxon's two tests with Holm's correction, and the corrected resampled t-test. On
small samples Wilcoxon's tests are exact even with ties, which SciPy's are not.
"""

import math
import warnings
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.utils import Bunch

from .._checks import Array, check_number
from ._results import (
    check_complete,
    compute_optimum_errors,
    get_measure_column,
    is_tidy,
    make_wide_table,
    merge_ties,
    select_metric,
    to_score_table,
)

MAX_EXACT = 50  # values in all
DEFAULT_LEVEL = 0.05


def friedman_test(
    table: Any, *, higher_is_better: bool | None = None, metric: str | None = None
) -> Bunch:
    """Rank the methods on each problem, and test whether their ranks differ at all.

    Parameters
    ----------
    table : DataFrame or array-like
        The result of a comparison, whose runs are first reduced to the mean score or the
        median value. Or your own table, with one row per problem and one column per method.
    higher_is_better : bool, default=None
        Required for your own table.
    metric : str, default=None
        A held-out score to use instead: ``"test_score"``, or the name of one of several scorers.

    Returns
    -------
    Bunch
        ``ranks`` (mean rank per method, best first, 1 being best; ties share their rank),
        and Friedman's tie-corrected ``statistic`` and ``pvalue``.

    Examples
    --------
    >>> from skgwo.comparison import friedman_test
    >>> errors = {"a": [1, 2, 1, 3], "b": [2, 2, 3, 4], "c": [3, 5, 4, 9]}
    >>> friedman_test(errors, higher_is_better=False).ranks.to_dict()
    {'a': 1.125, 'b': 1.875, 'c': 3.0}
    """
    scores = to_score_table(select_metric(table, metric), higher_is_better)
    if scores.shape[1] < 3:
        raise ValueError("Friedman's test needs at least 3 methods; for 2, use wilcoxon_holm.")
    degrees = scores.shape[1] - 1
    _warn_if_unreachable(stats.chi2.sf(len(scores) * degrees, degrees), f"{len(scores)} problems")
    ranks = scores.rank(axis=1, ascending=False)
    statistic = 0.0
    pvalue = 1.0
    if ranks.nunique(axis=1).max() > 1:  # with nothing but ties, SciPy divides by zero
        statistic, pvalue = stats.friedmanchisquare(*ranks.to_numpy().T)
    mean_ranks = ranks.mean().sort_values(kind="stable").rename("rank")
    return Bunch(ranks=mean_ranks, statistic=float(statistic), pvalue=float(pvalue))


def wilcoxon_holm(
    table: Any,
    *,
    reference: Any = None,
    higher_is_better: bool | None = None,
    metric: str | None = None,
) -> pd.DataFrame:
    """Test pairs of methods across problems with Wilcoxon's signed-rank test.

    The test ranks differences by size, so problems with large values weigh most. Problems on
    which the two methods tie are left out. Up to 50 problems, the p-value is exact.

    Parameters
    ----------
    table : DataFrame or array-like
        As for :func:`friedman_test`.
    reference : str, default=None
        One method to test against each of the others. With fewer pairs, the correction costs less
        power, so choose it before you see the results. None tests all pairs.
    higher_is_better : bool, default=None
        Required for your own table.
    metric : str, default=None
        A held-out score to use instead: ``"test_score"``, or the name of one of several scorers.

    Returns
    -------
    DataFrame
        One row per pair: ``method``, ``other``, the first one's ``wins``, ``ties`` and
        ``losses``, the two-sided ``pvalue``, and ``pvalue_holm``, corrected for these pairs.
    """
    scores = to_score_table(select_metric(table, metric), higher_is_better)
    methods = scores.columns.tolist()
    pairs = list(combinations(methods, 2))
    if reference is not None:
        _check_reference(reference, methods)
        pairs = [(reference, other) for other in methods if other != reference]
    remedy = " Test fewer pairs with reference=." * (len(pairs) >= len(methods))
    sample = f"{len(scores)} problems and Holm's correction for {len(pairs)} pairs"
    _warn_if_unreachable(len(pairs) * 2.0 ** (1 - len(scores)), sample, remedy=remedy)
    records = []
    for method, other in pairs:
        differences = _compute_differences(scores[method], scores[other])
        counts = {
            "wins": sum(differences > 0),
            "ties": sum(differences == 0),
            "losses": sum(differences < 0),
        }
        pvalue = compute_signed_rank_p_value(differences)
        records.append({"method": method, "other": other, **counts, "pvalue": pvalue})
    return _apply_holm_correction(pd.DataFrame(records))


def corrected_ttest(
    table: Any, *, test_train_ratio: float | None = None, metric: str | None = None
) -> pd.DataFrame:
    """Test each pair of estimators on the folds of one data set.

    Folds share training rows, so a plain paired t-test finds differences that are not there.
    This is Nadeau and Bengio's corrected resampled t-test, which widens the variance.

    Parameters
    ----------
    table : DataFrame or array-like
        The result of :func:`compare_estimators` for one data set. Or your own table, with one
        row per fold and one column per method.
    test_train_ratio : float, default=None
        Test rows per training row: ``1 / (k - 1)`` for k folds. Required for your own table.
    metric : str, default=None
        A held-out score to use instead: ``"test_score"``, or the name of one of several scorers.

    Returns
    -------
    DataFrame
        One row per pair: ``method``, ``other``, their mean ``difference``, the ``statistic``,
        the two-sided ``pvalue``, and ``pvalue_holm``, corrected for all pairs.
    """
    if is_tidy(table := select_metric(table, metric)):
        if not {"problem", "run"} <= set(table.columns) or table["problem"].nunique() != 1:
            raise ValueError(
                "corrected_ttest takes the runs of one problem. Select one, or compare across "
                "problems with friedman_test and wilcoxon_holm."
            )
        if test_train_ratio is None and "n_test" in table.columns:
            test_train_ratio = table["n_test"].mean() / table["n_train"].mean()
        table = make_wide_table(table, "run")
    if test_train_ratio is None:
        raise ValueError("Give test_train_ratio, which is 1 / (k - 1) for k folds.")
    check_number("test_train_ratio", test_train_ratio)
    scores = check_complete(table)
    records = []
    for method, other in combinations(scores.columns, 2):
        differences = _compute_differences(scores[method], scores[other])
        error = np.sqrt((1 / len(differences) + test_train_ratio) * differences.var(ddof=1))
        with np.errstate(divide="ignore"):
            statistic = differences.mean() / error if differences.any() else 0.0
        pvalue = 2 * stats.t.sf(abs(statistic), len(differences) - 1)
        pair = {"method": method, "other": other, "difference": differences.mean()}
        records.append(pair | {"statistic": statistic, "pvalue": pvalue})
    return _apply_holm_correction(pd.DataFrame(records))


def _compute_differences(first: pd.Series, second: pd.Series) -> Array:
    """Subtract so that 0.9 - 0.8 ties with 0.8 - 0.7, as in exact arithmetic."""
    differences = (first - second).to_numpy()
    sizes = np.maximum(abs(first), abs(second)).to_numpy()
    return np.sign(differences) * merge_ties(abs(differences), sizes)


def _apply_holm_correction(pairs: pd.DataFrame) -> pd.DataFrame:
    ascending = pairs["pvalue"].sort_values()
    adjusted = (ascending * np.arange(len(pairs), 0, -1)).cummax().clip(upper=1)
    return pairs.assign(pvalue_holm=adjusted)


def rank_sum_table(
    results: pd.DataFrame,
    reference: str,
    *,
    level: float = DEFAULT_LEVEL,
    pvalues: bool = False,
    metric: str | None = None,
) -> pd.DataFrame:
    """Test each optimizer against one of them, problem by problem.

    This is Wilcoxon's two-sided rank-sum test on the runs, exact for up to 25 of each. As is usual
    for such tables, it is not corrected for their number of tests.

    Parameters
    ----------
    results : DataFrame
        From :func:`compare_optimizers`.
    reference : str
        The method to test the others against.
    level : float, default=0.05
        The significance level.
    pvalues : bool, default=False
        Whether the cells show p-values in place of means and standard deviations.
    metric : str, default=None
        A held-out score to use instead: ``"test_score"``, or the name of one of several scorers.

    Returns
    -------
    DataFrame
        Text, with a row per problem and a column per method. A cell shows the error to the
        optimum if that is known, and ends in ``(+)`` if the method is better than the
        reference, ``(-)`` if worse and ``(=)`` if undecided. The last row, ``+/=/-``, counts them.

    Examples
    --------
    >>> from skgwo.comparison import compare_optimizers, rank_sum_table
    >>> results = compare_optimizers(["jade", "random"], ["F1", "F9"], n_runs=5, max_evals=1200)
    >>> rank_sum_table(results, "JADE").loc["+/=/-", "RandomSearch"]
    '0/0/2'
    """
    results = select_metric(results, metric)
    measure = get_measure_column(results)
    methods = results["method"].unique().tolist()
    if "n_train" in results.columns:
        raise ValueError("Folds share training rows, so use corrected_ttest for estimators.")
    _check_reference(reference, methods)
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1; got {level!r}.")
    results = results.assign(errors=compute_optimum_errors(results))

    entries: dict[str, dict[str, str]] = {}
    for problem, runs in results.groupby("problem", sort=False, observed=True):
        if runs[measure].isna().any() or runs["method"].nunique() < len(methods):
            raise ValueError(f"Some runs on {problem!r} failed or are missing. Drop it first.")
        costs = merge_ties(runs[measure].to_numpy(float)) * (-1 if measure == "score" else 1)
        entries[problem] = {}
        for method in methods:
            is_method = (runs["method"] == method).to_numpy()
            errors = runs["errors"][is_method]
            text = "" if pvalues else f"{errors.mean():.2e} ± {errors.std():.2e}"
            if method != reference:
                sign, pvalue = _compare_with_reference(
                    costs[is_method], costs[runs["method"] == reference], level
                )
                text = f"{text or format(pvalue, '.2g')} ({sign})"
            entries[problem][method] = text
    counts = results.groupby(["method", "problem"], observed=True).size()
    n_reference = int(counts[reference].min())
    n_other = int(counts.drop(reference).min()) if len(methods) > 1 else n_reference
    n_orders = math.comb(n_reference + n_other, n_other)
    _warn_if_unreachable(2 / n_orders, f"{n_reference} and {n_other} runs", level)
    table = pd.DataFrame.from_dict(entries, orient="index").rename_axis("problem")
    totals = {
        m: "/".join(str(table[m].str.endswith(f"({s})").sum()) for s in "+=-") for m in methods
    }
    table.loc["+/=/-"] = totals | {reference: ""}
    return table


def _check_reference(reference: Any, methods: list[Any]) -> None:
    if reference not in methods:
        raise ValueError(f"reference must be one of {methods}; got {reference!r}.")


def _warn_if_unreachable(
    min_p_value: float, sample: str, level: float = DEFAULT_LEVEL, remedy: str = ""
) -> None:
    if min_p_value >= level:
        warnings.warn(
            f"With {sample}, the smallest possible p-value is {min(min_p_value, 1):.2g}, so this "
            f"test cannot reach the {100 * level:g}% level.{remedy}",
            stacklevel=3,
        )


def _compare_with_reference(
    costs: np.ndarray, reference: np.ndarray, level: float
) -> tuple[str, float]:
    pvalue = compute_rank_sum_p_value(costs, reference)
    is_better = np.less.outer(costs, reference).sum() > np.greater.outer(costs, reference).sum()
    return "=" if pvalue >= level else "+" if is_better else "-", pvalue


def compute_signed_rank_p_value(differences: Array) -> float:
    differences = differences[differences != 0]
    if len(differences) > MAX_EXACT:
        return float(stats.wilcoxon(differences).pvalue)
    ranks = _compute_doubled_ranks(abs(differences))
    return _compute_two_sided_p_value(
        _count_subsets(ranks).sum(axis=0), ranks[differences > 0].sum()
    )


def compute_rank_sum_p_value(first: Array, second: Array) -> float:
    pooled = np.concatenate((first, second))
    if pooled.min() == pooled.max():
        return 1.0
    if len(pooled) > MAX_EXACT:
        return float(stats.mannwhitneyu(first, second).pvalue)
    ranks = _compute_doubled_ranks(pooled)
    return _compute_two_sided_p_value(_count_subsets(ranks)[len(first)], ranks[: len(first)].sum())


def _compute_doubled_ranks(values: Array) -> Array:
    return (2 * stats.rankdata(values)).astype(int)  # an average rank can be a half-integer


def _count_subsets(ranks: Array) -> Array:
    """Return how many subsets there are of each size and sum."""
    counts = np.zeros((len(ranks) + 1, ranks.sum() + 1))
    counts[0, 0] = 1
    for rank in ranks:
        counts[1:, rank:] += counts[:-1, :-rank].copy()
    return counts


def _compute_two_sided_p_value(counts: Array, observed: int) -> float:
    return float(
        min(2 * min(counts[: observed + 1].sum(), counts[observed:].sum()) / counts.sum(), 1)
    )
