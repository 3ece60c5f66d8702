from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose
from scipy import stats

from skgwo.comparison import corrected_ttest, friedman_test, rank_sum_table, wilcoxon_holm

ORDERED = pd.DataFrame({"a": np.arange(6) * 3 + 9, "b": np.arange(6) * 2 + 5, "c": np.arange(6)})


def to_tidy(wide, measure, index="problem"):
    return wide.rename_axis(index).reset_index().melt(index, var_name="method", value_name=measure)


def test_friedman_by_hand():
    result = friedman_test(ORDERED, higher_is_better=True)
    assert result.ranks.to_dict() == {"a": 1, "b": 2, "c": 3}
    assert_allclose([result.statistic, result.pvalue], [12, np.exp(-6)])


def test_direction_follows_the_column_name():
    assert friedman_test(to_tidy(ORDERED, "score")).ranks.index[0] == "a"
    assert friedman_test(to_tidy(ORDERED, "value")).ranks.index[0] == "c"
    with pytest.raises(ValueError, match="higher_is_better"):
        friedman_test(ORDERED)


def test_wilcoxon_by_hand():
    pairs = wilcoxon_holm(ORDERED, higher_is_better=False)
    assert pairs["losses"].tolist() == [6, 6, 6]
    assert_allclose(pairs[["pvalue", "pvalue_holm"]], [[2 / 64, 6 / 64]] * 3)


@given(arrays(int, (7, 3), elements=st.integers(0, 3)))
def test_tables_with_ties_match_scipy(table):
    pairs = wilcoxon_holm(table / 10, higher_is_better=True)
    for pair in pairs.itertuples():
        differences = table[:, pair.method] - table[:, pair.other]
        expected = stats.wilcoxon(differences).pvalue if differences.any() else 1
        assert pair.pvalue == pytest.approx(expected)
    low, middle, high = sorted(pairs["pvalue"])
    holm = np.minimum([3 * low, max(3 * low, 2 * middle), max(3 * low, 2 * middle, high)], 1)
    assert_allclose(sorted(pairs["pvalue_holm"]), holm)
    expected = stats.friedmanchisquare(*table.T).pvalue if np.ptp(table, axis=1).any() else 1
    assert friedman_test(table, higher_is_better=True).pvalue == pytest.approx(expected)


def test_corrected_ttest_by_hand():
    folds = pd.DataFrame({"a": [0.9, 0.8, 0.7, 0.9, 0.8], "b": [0.8, 0.8, 0.5, 0.8, 0.7]})
    results = to_tidy(folds, "score", "run").assign(problem="p", n_train=80, n_test=20)
    statistic = 0.1 / np.sqrt((1 / 5 + 1 / 4) * 0.005)
    for pairs in (corrected_ttest(results), corrected_ttest(folds, test_train_ratio=0.25)):
        assert_allclose(pairs[["statistic", "pvalue"]], [[statistic, 2 * stats.t.sf(statistic, 4)]])
    assert corrected_ttest(folds.assign(b=folds["a"]), test_train_ratio=0.25)["pvalue"].item() == 1


def test_incomplete_tables_are_rejected():
    results = pd.concat([to_tidy(ORDERED, "score")] * 2, ignore_index=True)
    results.loc[7, "score"] = np.nan
    with pytest.raises(ValueError, match="'b' has no finite number for"):
        wilcoxon_holm(results)
    with pytest.raises(ValueError, match="labels in the index"):
        friedman_test(ORDERED.assign(name=list("uvwxyz")), higher_is_better=True)
    with pytest.raises(ValueError, match="one problem"):
        corrected_ttest(results.assign(run=0))


def test_rounding_makes_no_winners():
    table = pd.DataFrame({"a": [0.1 + 0.2] * 8, "b": [0.3] * 8, "c": [0.7 - 0.4] * 8})
    folds = [
        {"problem": problem, "method": method, "score": score}
        for problem in range(8)
        for method, scores in {
            "a": (0.1, 0.2, -0.3),
            "b": (-0.3, 0.2, 0.1),
            "c": (0.2, -0.3, 0.1),
        }.items()
        for score in scores
    ]
    for same in (table, pd.DataFrame(folds)):
        assert friedman_test(same, higher_is_better=True).pvalue == 1
        assert (wilcoxon_holm(same, higher_is_better=True)[["ties", "pvalue"]] == [8, 1]).all(
            axis=None
        )
    assert (corrected_ttest(table, test_train_ratio=0.25)["pvalue"] == 1).all()


def test_rank_sum_table_by_hand():
    runs = np.arange(5.0)
    values = {"ours": [10 + runs] * 3, "theirs": [runs, 10.5 + runs, 20 + runs]}
    results = pd.concat(
        pd.DataFrame({"problem": problem, "method": method, "value": 79 + found, "optimum": 79})
        for method, by_problem in values.items()
        for problem, found in zip("pqr", by_problem, strict=True)
    )
    table = rank_sum_table(results, "ours")
    assert table.loc["p"].tolist() == ["1.20e+01 ± 1.58e+00", "2.00e+00 ± 1.58e+00 (+)"]
    assert [cell[-2] for cell in table["theirs"][:3]] == list("+=-")
    assert table.loc["+/=/-", "theirs"] == "1/1/1"
    # Two of the 252 ways to deal ten ranks into two halves are this extreme.
    assert rank_sum_table(results, "ours", pvalues=True).loc["p", "theirs"] == f"{2 / 252:.2g} (+)"
    with pytest.raises(ValueError, match="one of"):
        rank_sum_table(results, "other")
    with pytest.raises(ValueError, match="failed"):
        rank_sum_table(results.replace(79.0, np.nan), "ours")


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_the_unit_of_the_scores_does_not_matter(dtype):
    rng = np.random.default_rng(0)
    for n_problems in [8, 20, 70] * 20:
        integers = rng.integers(8000, 9900, (n_problems, 1)) + rng.integers(6, size=(n_problems, 2))
        expected = wilcoxon_holm(integers, higher_is_better=True)
        for scaled in (integers / 100, integers / 1e4, integers / 1e30):
            assert wilcoxon_holm(scaled.astype(dtype), higher_is_better=True).equals(expected)


def test_tied_signed_ranks_are_exact():
    differences = np.array([1, 1, 1, 2, 2, -1, 3, 3, -2, 1, 2, 4, -1, 2, 1])
    ranks = stats.rankdata(abs(differences))
    signs = np.array(list(product((0, 1), repeat=15)))
    expected = 2 * np.mean(signs @ ranks >= ranks[differences > 0].sum())
    found = wilcoxon_holm(np.c_[differences, 0 * differences], higher_is_better=True)["pvalue"][0]
    assert found == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(
    ("ours", "theirs"), [([0, 0, 0], [1, 1, 1]), ([0, 0, 1, 2, 2], [2, 2, 3, 3, 1, 5])]
)
def test_tied_rank_sums_are_exact(ours, theirs):
    methods = ["a"] * len(ours) + ["b"] * len(theirs)
    results = pd.DataFrame({"problem": "p", "method": methods, "value": ours + theirs})
    expected = stats.mannwhitneyu(ours, theirs, method=stats.PermutationMethod()).pvalue
    assert rank_sum_table(results, "b", pvalues=True).loc["p", "a"] == f"{expected:.2g} (=)"
