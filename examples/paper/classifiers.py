"""The paper's Table 8, its convergence figure, and its claim about the number of neurons."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skgwo import GWORBFClassifier
from skgwo.comparison import compare_estimators, corrected_ttest, summarize
from skgwo.datasets import load_sonar
from skgwo.optimizers import GSA, GWO, PSO, PSOGSA
from skgwo.plotting import ConvergenceDisplay
from skgwo.strategies import Joint

PUBLISHED = {"PSO": 92.23, "GSA": 93.67, "PSOGSA": 94.42, "GWO": 96.67}
# The paper's Table 7. For what it omits we take no speed limit, the original articles' decay,
# and for PSOGSA the population and gravity of GSA with the pulls of PSO.
AS_PRINTED = {
    "PSO": PSO(208, inertia=0.3, c1=1, c2=1, max_velocity=np.inf),
    "GSA": GSA(30, g0=1, decay=20),
    "PSOGSA": PSOGSA(30, c1=1, c2=1, g0=1, decay=20),
    "GWO": GWO(12),
}
RECIPES = {
    "As printed": {"strategy": Joint(bounds=(-30, 30)), "scale": False, "max_iter": 250},
    "Joint": {"strategy": "joint"},
    "Default": {},
}


def run(report):
    X, y = load_sonar(return_X_y=True)
    max_iter, n_runs, n_folds = (2, 2, 2) if report.quick else ("auto", 10, 13)
    common = {"n_jobs": report.n_jobs, "verbose": True}
    every_row = np.arange(len(y))
    halves = [load_sonar(as_frame=True, subset=name).data.index for name in ("train", "test")]
    protocols = {
        "training": {"cv": [(every_row, every_row)] * n_runs},
        "folds": {"cv": n_folds, "n_repeats": 2},
        "split": {"cv": [tuple(map(np.array, halves))] * (n_runs // 2)},
    }

    tables = {}
    tests = {}
    figure, axes = plt.subplots(1, 3, figsize=(13, 4), layout="constrained")
    for ax, (recipe, settings) in zip(axes, RECIPES.items(), strict=True):
        optimizers = AS_PRINTED if recipe == "As printed" else {name: name for name in PUBLISHED}
        settings = settings | {"max_iter": max_iter} if report.quick else settings
        models = {
            name: GWORBFClassifier(optimizer=optimizer, **settings)
            for name, optimizer in optimizers.items()
        }
        results = {
            name: compare_estimators(models, X, y, **protocol, **common)
            for name, protocol in protocols.items()
        }
        scores = {name: 100 * summarize(runs).loc["data"] for name, runs in results.items()}
        tables[recipe] = pd.DataFrame(
            {
                "Published": PUBLISHED,
                f"Training rows, best of {n_runs}": scores["training"]["best"],
                f"Held out, 2 x {n_folds} folds": scores["folds"]["mean"],
                "Held out, authors' split": scores["split"]["mean"],
            }
        )
        tests[recipe] = corrected_ttest(results["folds"]).set_index(["method", "other"])
        runs = results["training"]
        title = recipe
        if recipe == "Default":  # losses compare only under one penalty
            fixed = {
                name: model.set_params(alpha=0.003, linear_term=False)
                for name, model in models.items()
            }
            runs = compare_estimators(fixed, X, y, **protocols["training"], **common)
            title += ", with alpha = 0.003"
        ConvergenceDisplay.from_results(runs, ax=ax).ax_.set_title(title)
    table = pd.concat(tables, names=["Recipe", "Optimizer"])
    report.table("table_8", "Table 8: accuracy (%)", table)
    report.table("table_8_tests", "Corrected t-tests on the folds", pd.concat(tests))
    report.figure("sonar_convergence", figure)

    sizes = (2, 9) if report.quick else (2, 4, 9, 18, 36)
    models = {str(size): GWORBFClassifier(size, max_iter=max_iter) for size in sizes}
    _report_sizes(report, compare_estimators(models, X, y, **protocols["folds"], **common))


def _report_sizes(report, results):
    scores = 100 * summarize(results).loc["data", ["mean", "std"]].rename_axis("neurons")
    report.table("neurons", "Held-out accuracy (%) against neurons", scores)
    report.table("neurons_tests", "Corrected t-tests between sizes", corrected_ttest(results))
    figure, ax = plt.subplots(figsize=(6, 3.5), layout="constrained")
    ax.errorbar(scores.index, scores["mean"], scores["std"], marker="o", capsize=3)
    ax.set(xlabel="Neurons", ylabel="Held-out accuracy (%)", title="Mean and spread over folds")
    report.figure("neurons", figure)
