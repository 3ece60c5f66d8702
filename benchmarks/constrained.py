"""`minimize` beside SciPy's differential evolution, on constrained problems with known optima.

They are from the CEC 2006 set (Liang et al.), with the equalities exact. Each solver gets 20,000
candidates, and succeeds if it ends within 0.1% of the optimum and 1e-6 of the constraints.
"""

import time
import warnings

import numpy as np
import pandas as pd
from scipy.optimize import NonlinearConstraint, differential_evolution
from sklearn.utils.parallel import Parallel, delayed

from skgwo.optimizers import minimize

BUDGET = 20_000
N_RUNS = 10


def compute_g05_constraints(x):
    a, b, c, d = x
    sines = np.sin(np.array([-c, -d, c, c - d, d, d - c]) - 0.25).reshape(3, 2).sum(axis=1)
    return [*(1000 * sines + [894.8 - a, 894.8 - b, 1294.8]), c - d - 0.55, d - c - 0.55]


def compute_g07_constraints(x):
    a, b, c, d, e, f, g, h, i, j = x
    return [
        4 * a + 5 * b - 3 * g + 9 * h - 105,
        10 * a - 8 * b - 17 * g + 2 * h,
        -8 * a + 2 * b + 5 * i - 2 * j - 12,
        3 * (a - 2) ** 2 + 4 * (b - 3) ** 2 + 2 * c**2 - 7 * d - 120,
        5 * a**2 + 8 * b + (c - 6) ** 2 - 2 * d - 40,
        a**2 + 2 * (b - 2) ** 2 - 2 * a * b + 14 * e - 6 * f,
        (a - 8) ** 2 / 2 + 2 * (b - 4) ** 2 + 3 * e**2 - f - 30,
        -3 * a + 6 * b + 12 * (i - 8) ** 2 - 7 * j,
    ]


def compute_g07_cost(x):
    a, b = x[:2]
    squares = (x[2:] - [10, 5, 3, 1, 0, 11, 10, 7]) ** 2 @ [1, 4, 1, 2, 5, 7, 2, 1]
    return a**2 + b**2 + a * b - 14 * a - 16 * b + squares + 45


def compute_g10_constraints(x):
    a, b, c, d, e, f, g, h = x
    return [
        (d + f) / 400 - 1,
        (e + g - d) / 400 - 1,
        (h - e) / 100 - 1,
        833.33252 * d + 100 * a - a * f - 83333.333,
        1250 * (e - d) + b * d - b * g,
        1_250_000 + c * e - c * h - 2500 * e,
    ]


# The objective, the bounds, the constraints, how many are = 0 and then <= 0, and the optimum
PROBLEMS = {
    "g03": (lambda x: -(10**5) * x.prod(), [(0, 1)] * 10, lambda x: [x @ x - 1], (1, 0), -1),
    "g05": (
        lambda x: 3 * x[0] + 1e-6 * x[0] ** 3 + 2 * x[1] + 2e-6 / 3 * x[1] ** 3,
        [(0, 1200)] * 2 + [(-0.55, 0.55)] * 2,
        compute_g05_constraints,
        (3, 2),
        5126.4981,
    ),
    "g06": (
        lambda x: (x[0] - 10) ** 3 + (x[1] - 20) ** 3,
        [(13, 100), (0, 100)],
        lambda x: [100 - np.sum((x - 5) ** 2), np.sum((x - [6, 5]) ** 2) - 82.81],
        (0, 2),
        -6961.81388,
    ),
    "g07": (compute_g07_cost, [(-10, 10)] * 10, compute_g07_constraints, (0, 8), 24.3062091),
    "g10": (
        lambda x: x[:3].sum(),
        [(100, 10_000)] + [(1000, 10_000)] * 2 + [(10, 1000)] * 5,
        compute_g10_constraints,
        (0, 6),
        7049.24802,
    ),
    "g13": (
        lambda x: np.exp(x.prod()),
        [(-2.3, 2.3)] * 2 + [(-3.2, 3.2)] * 3,
        lambda x: [x @ x - 10, x[1] * x[2] - 5 * x[3] * x[4], x[0] ** 3 + x[1] ** 3 + 1],
        (3, 0),
        0.0539498,
    ),
}


def run_scipy_de(fun, bounds, *, constraints, max_evals, random_state):
    """With its own polish, which the budget does not count."""
    n_moves = max_evals // (15 * len(bounds)) - 1
    return differential_evolution(
        fun, bounds, maxiter=n_moves, tol=0, constraints=constraints, rng=random_state
    )


def evaluate_solver(solver, name, seed):
    warnings.simplefilter("ignore")
    fun, bounds, conditions, counts, optimum = PROBLEMS[name]
    constraint = NonlinearConstraint(conditions, np.repeat([0, -np.inf], counts), 0)
    start = time.perf_counter()
    x = solver(fun, bounds, constraints=constraint, max_evals=BUDGET, random_state=seed).x
    seconds = time.perf_counter() - start
    values = np.array(conditions(x))
    is_feasible = np.maximum(constraint.lb - values, values).max() < 1e-6
    is_solved = is_feasible and abs(fun(x) / optimum - 1) < 1e-3
    return {"problem": name, "solver": solver.__name__, "solved": is_solved, "seconds": seconds}


if __name__ == "__main__":
    calls = (
        delayed(evaluate_solver)(solver, name, seed)
        for solver in (minimize, run_scipy_de)
        for name in PROBLEMS
        for seed in range(N_RUNS)
    )
    results = pd.DataFrame(Parallel(-1)(calls))
    print(results.pivot_table(["solved", "seconds"], "problem", "solver").round(2).to_string())
