"""The paper's Tables 4-6 on F1-F23, and the same with shifted optima."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.optimize import OptimizeResult, differential_evolution

from skgwo.comparison import (
    compare_optimizers,
    friedman_test,
    rank_sum_table,
    summarize,
    wilcoxon_holm,
)
from skgwo.functions import FUNCTION_IDS, get_function
from skgwo.optimizers import GSA, GWO, JADE, PSO, PSOGSA
from skgwo.plotting import ConvergenceDisplay, SurfaceDisplay

POPULATION = 30
# The paper gives no settings for these runs. These are the usual ones of GWO's PSO baseline.
PAPERS_PAIR = {
    "GWO": GWO(POPULATION),
    "PSO": PSO(POPULATION, inertia=0.9, final_inertia=0.2, c1=2, c2=2, max_velocity=6),
}


def run_scipy_de(fun, bounds, *, max_evals, random_state, **_):
    """SciPy's differential evolution, with the same population and budget, and no polishing."""
    rng = np.random.default_rng(random_state)
    result = differential_evolution(
        lambda columns: fun(columns.T),
        bounds,
        init=rng.uniform(*bounds.T, (POPULATION, len(bounds))),
        maxiter=max_evals // POPULATION - 1,
        tol=0,
        polish=False,
        vectorized=True,
        updating="deferred",
        rng=rng,
    )
    return OptimizeResult(fun=result.fun, nfev=POPULATION * (result.nit + 1))


def run(report):
    names = [name for name in FUNCTION_IDS if name.startswith("F")]
    if report.quick:
        names = names[::8]
    settings = {
        "n_runs": 2 if report.quick else 30,
        "max_evals": POPULATION * (11 if report.quick else 501),
        "n_jobs": report.n_jobs,
        "verbose": True,
    }
    plain = compare_optimizers(PAPERS_PAIR, names, **settings)
    table = summarize(plain.drop(columns="optimum"))[["mean", "std", "median"]].unstack().loc[names]
    table.columns = [f"{method} {statistic}" for statistic, method in table.columns]
    published = pd.read_csv(Path(__file__).with_name("published_means.csv"), index_col=0)
    table = table.join(published.add_suffix(" mean, published")).sort_index(axis=1)
    report.table("functions", "GWO against PSO, beside the published means", table)
    report.table("functions_test", "Wilcoxon test on the medians", wilcoxon_holm(plain))
    for start in range(0, len(names), 8):
        report.figure(
            f"functions_{start // 8 + 1}", _plot_landscapes(plain, names[start : start + 8])
        )

    contestants = PAPERS_PAIR | {
        "GSA": GSA(POPULATION),
        "PSOGSA": PSOGSA(POPULATION),
        "Invariant GWO": GWO(POPULATION, invariant=True),
        "JADE": JADE(POPULATION),
        "DE": run_scipy_de,
    }
    problems = {name: get_function(name, shift=0) for name in names}
    shifted = compare_optimizers(contestants, problems, **settings)
    medians = summarize(shifted)["median"].unstack().loc[names, list(contestants)]
    report.table("shifted", "Median errors with shifted optima", medians)
    report.table("shifted_runs", "Rank-sum tests against GWO", rank_sum_table(shifted, "GWO"))
    # Rounding keeps differences in the last digits of a solved problem from counting as wins.
    errors = medians.round(8)
    friedman = friedman_test(errors, higher_is_better=False)
    title = f"Mean ranks with shifted optima (Friedman p = {friedman.pvalue:.2g})"
    report.table("shifted_ranks", title, friedman.ranks.to_frame())
    report.table("shifted_tests", "Wilcoxon tests", wilcoxon_holm(errors, higher_is_better=False))


def _plot_landscapes(results, names):
    figure = plt.figure(figsize=(14, 11), layout="constrained")
    for index, name in enumerate(names):
        surface = figure.add_subplot(4, 4, 2 * index + 1, projection="3d")
        SurfaceDisplay.from_function(name, optimizer=None, ax=surface)
        surface.set_title(f"{name}: {get_function(name).name}")
        surface.tick_params(labelsize=7)
        ConvergenceDisplay.from_results(results, name, ax=figure.add_subplot(4, 4, 2 * index + 2))
    return figure
