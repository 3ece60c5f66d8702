"""The fraction of BBOB's targets that each optimizer reaches. Needs the packages ioh and cmaes.

All 24 noiseless functions, with 500 evaluations per dimension. The targets are 51 errors from
1e2 down to 1e-8.
"""

import argparse

import cmaes
import ioh
import numpy as np
import pandas as pd
from scipy.optimize import OptimizeResult, differential_evolution

from skgwo.comparison import compare_optimizers
from skgwo.optimizers import GWO, OPTIMIZERS, minimize


def run_scipy_de(fun, bounds, *, max_evals, random_state, **_):
    n_moves = max_evals // (15 * len(bounds)) - 1
    return differential_evolution(
        fun, bounds, maxiter=n_moves, tol=0, polish=False, rng=random_state
    )


def run_cma_es(fun, bounds, *, max_evals, random_state, **_):
    """CMA-ES at its default population, restarted whenever it has converged."""
    rng = np.random.default_rng(random_state)
    best = np.inf
    n_evals = 0
    search = None
    while n_evals < max_evals:
        if search is None or search.should_stop():
            seed = int(rng.integers(2**31))
            box = bounds.astype(float)
            search = cmaes.CMA(rng.uniform(*box.T), 0.2 * np.ptp(box), box, seed=seed)
        points = [search.ask() for _ in range(search.population_size)]
        values = fun(np.array(points))
        search.tell(list(zip(points, values, strict=True)))
        best = min(best, values.min())
        n_evals = n_evals + len(points)
    return OptimizeResult(fun=best, nfev=n_evals)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dimensions", nargs="+", type=int, default=[2, 5, 20])
    parser.add_argument("--instances", nargs="+", type=int, default=[1, 2, 3])
    arguments = parser.parse_args()
    optimizers = [minimize, *OPTIMIZERS, GWO(invariant=True), run_scipy_de, run_cma_es]
    table = {}
    for n_dims in arguments.dimensions:
        results = pd.concat(
            compare_optimizers(
                optimizers,
                [ioh.get_problem(function, instance, n_dims) for function in range(1, 25)],
                n_runs=1,
                max_evals=500 * n_dims,
                n_jobs=-1,
                random_state=instance,
            )
            for instance in arguments.instances
        )
        errors = (results["value"] - results["optimum"]).to_numpy()
        results["reached"] = 100 * (errors[:, None] <= np.logspace(2, -8, 51)).mean(axis=1)
        table[f"{n_dims}-D"] = results.groupby("method")["reached"].mean()
    table = pd.DataFrame(table)
    print(table.assign(mean=table.mean(axis=1)).sort_values("mean").round(1).to_string())


if __name__ == "__main__":
    main()
