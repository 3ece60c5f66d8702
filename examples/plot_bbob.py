"""
CMA-ES on the BBOB benchmark
============================

Plug in CMA-ES from the ``cmaes`` package, and compare it on the 24 BBOB functions of the ``ioh``
package in five dimensions.
"""

import cmaes
import ioh
import matplotlib.pyplot as plt
import numpy as np

from skgwo.comparison import compare_optimizers, rank_sum_table
from skgwo.optimizers import Optimizer
from skgwo.plotting import TargetDisplay


class CMAES(Optimizer):
    """CMA-ES in the unit cube, from the best of the starting population."""

    def __init__(self, population_size=10):
        self.population_size = population_size

    def prepare(self, run):
        start = (run.best_position - run.lower) / (run.upper - run.lower)
        cube = np.tile([0.0, 1.0], (len(start), 1))
        seed = int(run.rng.integers(2**31))
        run.memory.cma = cmaes.CMA(start, 0.2, cube, seed=seed, population_size=len(run.values))
        run.memory.asked = []

    def move(self, run):
        memory = run.memory
        if memory.asked:
            memory.cma.tell(list(zip(memory.asked, run.values, strict=True)))
        memory.asked = [memory.cma.ask() for _ in run.values]
        return run.lower + np.array(memory.asked) * (run.upper - run.lower)


problems = [ioh.get_problem(function, instance=1, dimension=5) for function in range(1, 25)]
optimizers = [CMAES(), "jade", "gwo", "pso", "random"]
results = compare_optimizers(optimizers, problems, n_runs=5, max_evals=1500, n_jobs=-1)

print("Functions on which each is better than JADE / undecided / worse:")
print(rank_sum_table(results, "JADE").loc["+/=/-"].drop("JADE").to_string())
TargetDisplay.from_results(results)
plt.show()
