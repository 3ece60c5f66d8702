"""Times evorbf and mealpy for speed.py, in their own environment. Prints seconds."""

import sys
import timeit

import numpy as np
from evorbf import NiaRbfClassifier
from mealpy import GWO, PSO, FloatVar


def fit_evorbf(X, y):
    search = {"optim": "OriginalGWO", "optim_params": {"epoch": 250, "pop_size": 12}}
    NiaRbfClassifier(size_hidden=9, obj_name="AS", verbose=False, seed=0, **search).fit(X, y)


def solve_sphere(optimizer):
    bounds = FloatVar(lb=[-100] * 30, ub=[100] * 30)
    problem = {
        "obj_func": lambda x: np.sum(x**2),
        "bounds": bounds,
        "minmax": "min",
        "log_to": None,
    }
    optimizer(epoch=500, pop_size=30).solve(problem, seed=0)


with np.load(sys.argv[2]) as data:
    X = data["X"]
    y = data["y"]
work = {
    "evorbf": lambda: fit_evorbf(X, y),
    "gwo": lambda: solve_sphere(GWO.OriginalGWO),
    "pso": lambda: solve_sphere(PSO.OriginalPSO),
}
print(min(timeit.repeat(work[sys.argv[1]], number=1, repeat=3)))
