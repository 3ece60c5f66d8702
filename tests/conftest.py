import os

# Lets scikit-learn run its array API check, which it would otherwise skip.
os.environ.setdefault("SCIPY_ARRAY_API", "1")
os.environ.setdefault("MPLBACKEND", "Agg")

import pytest
from hypothesis import settings
from sklearn.datasets import load_iris

from skgwo.datasets import load_sonar

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture
def sonar():
    return load_sonar(return_X_y=True)


@pytest.fixture
def iris():
    return load_iris(return_X_y=True)
