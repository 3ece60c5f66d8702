"""Fair comparisons of optimizers and of estimators, with summaries and statistics."""

from ._compare_estimators import compare_estimators
from ._compare_optimizers import compare_optimizers
from ._results import summarize
from ._significance import corrected_ttest, friedman_test, rank_sum_table, wilcoxon_holm
from ._training_problem import TrainingProblem, make_training_problem

__all__ = [
    "TrainingProblem",
    "compare_estimators",
    "compare_optimizers",
    "corrected_ttest",
    "friedman_test",
    "make_training_problem",
    "rank_sum_table",
    "summarize",
    "wilcoxon_holm",
]
