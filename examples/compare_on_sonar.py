"""
Which optimizer trains the paper's network best?
================================================

Five optimizers, random search and SciPy's differential evolution each search all 569 parameters
of a 9-neuron network on sonar, 30 times with 3,000 evaluations. There are two answers: who
minimizes the training loss, and what that does for held-out accuracy. The figure is saved as
``sonar_comparison.png``.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.optimize import differential_evolution
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from skgwo import GWORBFClassifier
from skgwo.comparison import compare_optimizers, make_training_problem, rank_sum_table
from skgwo.datasets import load_sonar
from skgwo.plotting import ConvergenceDisplay, ScoreDisplay


def run_scipy_de(fun, bounds, *, max_evals, random_state, **_):
    """SciPy's default population, 15 per parameter, would exceed the budget, so use 30."""
    rng = np.random.default_rng(random_state)
    population = rng.uniform(*np.transpose(bounds), (30, len(bounds)))
    settings = {"polish": False, "tol": 0, "vectorized": True, "updating": "deferred"}
    result = differential_evolution(
        lambda x: fun(x.T),
        bounds,
        maxiter=max_evals // 30 - 1,
        init=population,
        rng=rng,
        **settings,
    )
    result.nfev *= 30  # SciPy counts a vectorized call once
    return result


X, y = load_sonar(return_X_y=True)
problem = make_training_problem(X, y, n_centers=9)
optimizers = {name: name for name in ("GWO", "PSO", "GSA", "PSOGSA", "JADE")}
optimizers |= {"Random search": "random", "SciPy DE": run_scipy_de}
results = compare_optimizers(optimizers, [problem], max_evals=3000, n_jobs=-1, verbose=True)

runs = results.groupby("method", sort=False)
best = runs["value"].median().idxmin()
table = pd.DataFrame({"training loss": runs["value"].mean().round(2)})
table["p"] = rank_sum_table(results, best, pvalues=True).iloc[0]
table["test accuracy"] = runs["test_score"].mean().map("{:.1%}".format)
table["p "] = rank_sum_table(results, best, pvalues=True, metric="test_score").iloc[0]
print(table.to_string())
print(f"p: rank-sum test against {best}, with (+) better, (-) worse and (=) undecided at 5%.")

train, test = problem.train_indices, problem.test_indices
print(f"\nOn the same {len(test)} held-out rows, which are only one split:")
for name, model in (
    ("Our default, neuron-wise training", GWORBFClassifier(random_state=0)),
    ("A scaled SVC", make_pipeline(StandardScaler(), SVC())),
):
    print(f"{name}: {model.fit(X[train], y[train]).score(X[test], y[test]):.1%}")

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
ConvergenceDisplay.from_results(results, ax=left).ax_.set(ylabel="Training loss", ylim=(25, 100))
ScoreDisplay.from_results(results, metric="test_score", ax=right).ax_.set(xlabel="Test accuracy")
figure.savefig("sonar_comparison.png", dpi=120)
print("Saved sonar_comparison.png")
