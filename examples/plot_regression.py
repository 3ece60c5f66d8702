"""
Regression
==========

The regressor chooses its own size. Beyond the data, it holds its value at the edge.
"""

import matplotlib.pyplot as plt
import numpy as np

from skgwo import GWORBFRegressor

rng = np.random.default_rng(0)
X = rng.uniform(0, 10, (300, 1))
y = np.sin(X[:, 0] ** 2 / 6) + rng.normal(0, 0.15, 300)
model = GWORBFRegressor(n_centers="auto", random_state=0).fit(X, y)

grid = np.linspace(-4, 14, 500)[:, None]
plt.scatter(X, y, s=8, color="gray", label="Training rows")
plt.plot(grid, model.predict(grid), label=f"{model.n_centers_} neurons")
plt.xlabel("x")
plt.ylabel("y")
plt.legend()
plt.show()
