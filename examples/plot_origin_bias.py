"""
GWO's pull toward the origin
============================

GWO excels when the optimum is at zero, as it is in most test functions. Move the optimum, and
its lead is gone; the invariant step does not mind.
"""

import matplotlib.pyplot as plt

from skgwo.comparison import compare_optimizers, summarize
from skgwo.functions import get_function
from skgwo.optimizers import GWO
from skgwo.plotting import ConvergenceDisplay, SurfaceDisplay

problems = {"Sphere": get_function("F1", 10), "Shifted sphere": get_function("F1", 10, shift=0)}
optimizers = ["gwo", GWO(invariant=True), "pso", "gsa", "psogsa", "random"]
results = compare_optimizers(optimizers, problems, n_runs=10, max_evals=3000)
print(summarize(results)[["median", "best", "worst"]])

_, axes = plt.subplots(1, 2, figsize=(10, 4), layout="constrained", sharey=True)
for ax, problem in zip(axes, problems, strict=True):
    ConvergenceDisplay.from_results(results, problem, ax=ax)
    ax.set_title(problem)

# %%
# The pack on a shifted Rastrigin function.
SurfaceDisplay.from_function(get_function("Rastrigin", 2, shift=0), optimizer="gwo")
plt.show()
