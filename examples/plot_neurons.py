"""
Where the neurons go
====================

A network's centres and half-height outlines, over two moons and over the wine data.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_wine, make_moons

from skgwo import GWORBFClassifier
from skgwo.plotting import NetworkDisplay

_, axes = plt.subplots(1, 2, figsize=(10, 4.5), layout="constrained")
data = {"Moons": make_moons(400, noise=0.2, random_state=0), "Wine": load_wine(return_X_y=True)}
for ax, (name, (X, y)) in zip(axes, data.items(), strict=True):
    model = GWORBFClassifier(n_centers=4, random_state=0).fit(X, y)
    NetworkDisplay.from_estimator(model, X, y, ax=ax)
    ax.set_title(name)
plt.show()
