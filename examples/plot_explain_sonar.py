"""
What tells a mine from a rock
=============================

The sonar model by frequency band: which bands its predictions depend on, what its neurons stand
for, and the reasons for the answer for one echo.
"""

import matplotlib.pyplot as plt
import numpy as np

from skgwo import GWORBFClassifier
from skgwo.datasets import load_sonar
from skgwo.plotting import NeuronDisplay, WaterfallDisplay

sonar = load_sonar(as_frame=True)
X = sonar.data
y = sonar.target_names[sonar.target]
model = GWORBFClassifier(random_state=0).fit(X, y)

bands = np.arange(1, 61)
_, (top, bottom) = plt.subplots(2, sharex=True, figsize=(8, 5), layout="constrained")
for label in model.classes_:
    (line,) = top.plot(bands, X[y == label].median(), label=f"Median {label}, with quartiles")
    top.fill_between(
        bands, *X[y == label].quantile([0.25, 0.75]).values, color=line.get_color(), alpha=0.2
    )
top.set_ylabel("Energy")
top.legend()
bottom.bar(bands, 100 * model.feature_importances_, color="gray")
bottom.set(xlabel="Frequency band, from low to high", ylabel="Importance (%)")

# %%
# Each neuron is a kind of echo, named by the bands that set it apart.
NeuronDisplay.from_estimator(model)

# %%
# The bands that decide one echo, against all the others.
WaterfallDisplay.from_estimator(model, X.iloc[[0]], background=X)
plt.show()
