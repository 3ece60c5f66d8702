"""
Forecasting counts, with a range
================================

Simulated daily orders of twelve shops. One model gives the expected count, and two more give a
band that should hold nine days in ten.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skgwo import GWORBFRegressor

rng = np.random.default_rng(0)
days = pd.date_range("2023-01-01", "2025-06-30")
shops = [f"shop {n}" for n in range(12)]
X = pd.MultiIndex.from_product((days, shops), names=("day", "shop")).to_frame(index=False)
X["offer"] = rng.random(len(X)) < 0.1
size = X["shop"].map(dict(zip(shops, np.linspace(1, 25, 12), strict=True)))
by_weekday = np.array([0.8, 0.7, 0.8, 0.9, 1.3, 1.7, 0.4])[X["day"].dt.day_of_week]
by_season = 1 + 0.3 * np.cos(2 * np.pi * X["day"].dt.day_of_year / 365)
y = rng.poisson(size * by_weekday * by_season * (1 + 0.8 * X["offer"]))

is_past = X["day"] < "2025-01-01"
forecast = X[~is_past].assign(orders=y[~is_past])
for name, settings in {
    "expected": {"loss": "poisson"},
    "low": {"loss": "quantile", "quantile": 0.05},
    "high": {"loss": "quantile", "quantile": 0.95},
}.items():
    model = GWORBFRegressor(**settings, random_state=0).fit(X[is_past], y[is_past])
    forecast[name] = model.predict(X[~is_past])

is_inside = forecast["orders"].between(forecast["low"], forecast["high"])
print(f"Next half year: {forecast['expected'].sum():,.0f} orders expected, ", end="")
print(f"{forecast['orders'].sum():,} came; {is_inside.mean():.0%} of the days are in the band.")

# %%
# Six weeks of one shop, none of which the models have seen.
shown = forecast[forecast["shop"] == "shop 9"].set_index("day")["2025-03-01":"2025-04-11"]
_, ax = plt.subplots(figsize=(9, 3.5), layout="constrained")
ax.fill_between(shown.index, shown["low"], shown["high"], alpha=0.25, label="5% to 95%")
ax.plot(shown["expected"], label="Expected")
ax.plot(shown["orders"], "k.", label="Actual")
ax.plot(shown["orders"][shown["offer"]], "o", color="C3", fillstyle="none", label="Day of an offer")
ax.set(ylabel="Orders per day", ylim=(0, None), title="Forecast for shop 9, made at the new year")
ax.legend(loc="upper left", bbox_to_anchor=(1, 1))
plt.show()
