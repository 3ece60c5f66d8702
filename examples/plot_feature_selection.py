"""
Selecting features with a binary mask
=====================================

Each candidate is a mask over the wine data's columns, scored by cross-validating nearest
neighbours. A swarm proposes the same mask many times, so the objective remembers its results.
"""

from functools import cache

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_wine
from sklearn.model_selection import StratifiedKFold, cross_val_score, train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skgwo.optimizers import minimize

X, y = load_wine(return_X_y=True, as_frame=True)
X, X_test, y, y_test = train_test_split(X, y, test_size=0.4, stratify=y, random_state=0)
model = make_pipeline(StandardScaler(), KNeighborsClassifier())
cv = StratifiedKFold(3, shuffle=True, random_state=0)


@cache
def compute_cost(mask):
    if not any(mask):
        return np.inf
    accuracy = cross_val_score(model, X.to_numpy()[:, list(mask)], y, cv=cv).mean()
    return 1 - accuracy + 0.01 * sum(mask)


box = [(0, 1)] * X.shape[1]
result = minimize(
    lambda x: compute_cost(tuple(x > 0)), box, integrality=True, max_iter=50, random_state=0
)
chosen = X.columns[result.x > 0]
print(f"{result.nfev} candidates, of which {compute_cost.cache_info().misses} were evaluated")
print("Chosen:", ", ".join(chosen))

# %%
# The search has seen its folds many times, so only other rows can judge its choice.
for columns in (X.columns, chosen):
    accuracy = model.fit(X[columns], y).score(X_test[columns], y_test)
    print(f"{len(columns)} columns: {accuracy:.1%} held out")

plt.step(result.history_nfev, result.history, where="post")
plt.xlabel("Candidates")
plt.ylabel("Error rate + 0.01 per column")
plt.show()
