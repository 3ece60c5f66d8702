"""
From raw echoes to a header
===========================

A 12-bit converter records simulated sonar echoes, and one header of 2 kB labels them as they
arrive. The filter bank is told nothing about the chirp: the data choose its bands and intervals.
"""

import matplotlib.pyplot as plt
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

from skgwo import GWORBFClassifier
from skgwo.datasets import make_sonar_echoes
from skgwo.export import to_c
from skgwo.model_selection import FlashBudgetSearchCV
from skgwo.plotting import FilterBankDisplay
from skgwo.preprocessing import FilterBankFeatures

echoes, y = make_sonar_echoes(400, random_state=0)
X = (2048 + 300 * echoes).round().clip(0, 4095)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)

bank = FilterBankFeatures(sample_rate=4000, channel_names=["hydrophone"])
search = FlashBudgetSearchCV(make_pipeline(bank, GWORBFClassifier(random_state=0)), max_bytes=2048)
search.fit(X_train, y_train)

print(f"{search.flash_bytes_} bytes, {search.score(X_test, y_test):.1%} held out")
print(to_c(search, name="sonar", dtype="int16").split("*/")[0])

# %%
# The chirp's frequency rises with time, and a cylinder's resonances modulate its strength.
FilterBankDisplay.from_estimator(search.best_estimator_.estimator[0], X_test[0])
plt.show()
