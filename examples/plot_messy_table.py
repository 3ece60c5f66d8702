"""
A messy table, from fit to explanation
======================================

Simulated deliveries, with text, dates, gaps and an id. The table goes in as it is.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skgwo import GWORBFClassifier
from skgwo.inspection import describe_neurons
from skgwo.plotting import NeuronDisplay, WaterfallDisplay

rng = np.random.default_rng(0)
n = 4000
X = pd.DataFrame(
    {
        "order": [f"A-{number}" for number in range(n)],
        "sent": pd.Timestamp("2025-01-01") + pd.to_timedelta(rng.integers(365, size=n), "D"),
        "carrier": rng.choice(["post", "courier", "freight"], n),
        "region": rng.choice(["north", "south", "east", "west", "islands"], n),
        "kilos": np.where(rng.random(n) < 0.1, np.nan, rng.lognormal(1, 1, n).round(1)),
        "price": rng.lognormal(4, 0.5, n).round(2),
    }
)
# What really makes a parcel late: December, the islands, and heavy parcels sent by post.
risks = (
    (X["sent"].dt.month == 12)
    | (X["region"] == "islands")
    | (X["carrier"] == "post") & (X["kilos"] > 5)
)
y = np.where(rng.random(n) < np.where(risks, 0.9, 0.05), "late", "on time")

# Without a linear term, the neurons alone explain the predictions.
model = GWORBFClassifier(n_centers=4, linear_term=False, random_state=0).fit(X[:3000], y[:3000])
print(f"Held-out accuracy: {model.score(X[3000:], y[3000:]):.1%}")

_, ax = plt.subplots(figsize=(6, 2.5), layout="constrained")
(100 * pd.Series(model.feature_importances_, X.columns)).sort_values().plot.barh(ax=ax)
ax.set_xlabel("Importance (%)")

# %%
# What each neuron stands for, and the held-out order that is most typical of it.
print(describe_neurons(model, X[3000:].set_index("order", drop=False)).round(2).to_string())
NeuronDisplay.from_estimator(model)

# %%
# An outlier or a new category still gets a prediction, but ``score_samples`` flags it.
typical = X.iloc[[3001]]
rows = pd.concat([typical, typical.assign(price=-9999), typical.assign(carrier="drone")])
late = model.predict_proba(rows)[:, 0]
familiar = model.score_samples(rows)
print(rows.assign(late=late.round(2), familiar=familiar.round(3)).to_string())

# %%
# The reasons for one decision: a heavy parcel that goes by post.
parcel = X[3000:].query("carrier == 'post' and kilos > 8 and region == 'north'").head(1)
WaterfallDisplay.from_estimator(model, parcel, background=X[:3000])
plt.show()
