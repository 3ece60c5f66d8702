"""
A constrained design: the lightest spring
=========================================

Choose a coil spring's wire diameter, coil diameter and whole number of coils, so that it weighs
least within limits on deflection, shear stress, surge frequency and outer diameter.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.optimize import LinearConstraint, NonlinearConstraint

from skgwo.optimizers import JADE, minimize


def compute_weight(x):
    wire, coil, n_coils = x
    return (n_coils + 2) * coil * wire**2


def compute_loads(x):
    """Return deflection, stress and surge as fractions of their limits."""
    wire, coil, n_coils = x
    stress = (4 * coil**2 - wire * coil) / (12566 * wire**3 * (coil - wire)) + 1 / (5108 * wire**2)
    return 71785 * wire**4 / (coil**3 * n_coils), stress, coil**2 * n_coils / (140.45 * wire)


problem = {
    "bounds": [(0.05, 0.2), (0.25, 1.3), (2, 15)],
    "constraints": [
        NonlinearConstraint(compute_loads, -np.inf, 1),
        LinearConstraint([1, 1, 0], ub=1.5),
    ],
    "integrality": [False, False, True],
}
for name, optimizer in {"JADE": JADE(30), "GWO": "gwo", "Random search": "random"}.items():
    result = minimize(
        compute_weight, optimizer=optimizer, max_evals=6000, random_state=0, **problem
    )
    print(f"{name}: weight {result.fun:.6f} at {result.x.round(4)}, feasible: {result.success}")
    plt.step(np.linspace(0, 6000, len(result.history)), result.history, where="post", label=name)

plt.ylim(0.012, 0.02)
plt.xlabel("Candidates")
plt.ylabel("Weight of the best feasible spring")
plt.legend()
plt.show()
