"""
The best model in 1 kB
======================

Ten digits, from 64 pixels, in one kilobyte of flash with the code included. Neurons, pixels and
bits all cost bytes, so the search validates mixtures of them. No compiler is needed.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from skgwo import GWORBFClassifier
from skgwo.export import to_c
from skgwo.model_selection import FlashBudgetSearchCV
from skgwo.plotting import FlashBudgetDisplay

X_train, X_test, y_train, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
search = FlashBudgetSearchCV(GWORBFClassifier(random_state=0), max_bytes=1024)
search.fit(X_train, y_train)

print(search.best_params_)
print(f"{search.flash_bytes_} bytes, {search.score(X_test, y_test):.1%} held out")
print(to_c(search, name="digits", dtype="int16").split("*/")[0])

# %%
FlashBudgetDisplay.from_estimator(search)
plt.show()
