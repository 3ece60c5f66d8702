"""The cost and the decisions of the internal validation, observed through `fit`."""

import numpy as np
import pytest

from skgwo import GWORBFRegressor
from skgwo.optimizers import GWO


def count_searches(n_rows, **params):
    """Fit on noisy data, and return the generation counts of all searches, and the model."""
    generation_counts = []

    class RecordingGWO(GWO):
        def prepare(self, run):
            generation_counts.append(run.max_iter)
            super().prepare(run)

    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 2))
    y = np.sin(X[:, 0]) + rng.normal(size=n_rows)
    model = GWORBFRegressor(3, optimizer=RecordingGWO(), random_state=0, **params).fit(X, y)
    return generation_counts, model


def test_fixed_hyperparameters_need_no_validation():
    generation_counts, _ = count_searches(300, alpha=0.3, linear_term=False)
    assert generation_counts == [16] * 12  # 4 sweeps of 3 neurons share 64 generations each


@pytest.mark.parametrize(("n_rows", "n_folds"), [(1170, 2), (1230, 1)])
def test_folds_are_added_until_400_rows_are_held_out(n_rows, n_folds, monkeypatch):
    # With one value of alpha, each fold takes one sweep of 3 searches.
    monkeypatch.setattr("skgwo.strategies._neuronwise._selection.ALPHAS", (0.3,))
    assert count_searches(n_rows, scale=False)[0].count(8) == 3 * n_folds


def test_validation_costs_less_than_the_final_training():
    generation_counts, model = count_searches(1000)
    assert generation_counts[-12:] == [16] * 12 and set(generation_counts[:-12]) == {8}
    assert sum(generation_counts[:-12]) < sum(generation_counts[-12:]) and model.alpha_ >= 0.3


def test_under_six_observations_nothing_is_validated():
    assert count_searches(5)[0] == [16] * 12
    assert len(count_searches(6)[0]) > 12
