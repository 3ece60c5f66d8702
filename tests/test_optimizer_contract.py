"""What every optimizer must do, a user's own included."""

import pickle

import numpy as np
import pytest
from helpers import ShrinkingCloud, make_fast_classifier, sphere
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.optimize import Bounds, OptimizeResult
from sklearn.base import clone

from skgwo.optimizers import GSA, GWO, JADE, PSO, PSOGSA, RandomSearch, get_optimizer, minimize

SWARMS = [GWO(), GWO(invariant=True), PSO(), GSA(), PSOGSA(), JADE(), ShrinkingCloud()]
BOUNDS = [(-5, 5)] * 4
every_optimizer = pytest.mark.parametrize("optimizer", [*SWARMS, RandomSearch()], ids=repr)


@every_optimizer
@given(
    half_widths=st.lists(
        st.tuples(st.floats(-1e6, 1e6), st.floats(0, 1e6)), min_size=1, max_size=4
    ),
    seed=st.integers(0, 99),
)
def test_result_is_the_best_of_points_within_bounds(optimizer, half_widths, seed):
    bounds = np.array([(low, low + side) for low, side in half_widths])
    assume(len(bounds) != 2 or np.ptp(bounds, axis=1).any())  # which is taken for two corners
    seen = []
    result = minimize(
        lambda x: seen.append(x) or sphere(x), bounds, optimizer, max_iter=6, random_state=seed
    )
    seen = np.array(seen)
    assert ((bounds[:, 0] <= seen) & (seen <= bounds[:, 1])).all()
    assert sphere(result.x) == result.fun == sphere(seen).min()
    assert result.nfev == len(seen) == 12 * 7
    assert_array_equal(result.history, np.minimum.accumulate(sphere(seen))[result.history_nfev - 1])


@pytest.mark.parametrize("optimizer", SWARMS, ids=repr)
@pytest.mark.parametrize("half_widths", [[1e-6] * 4, [1e6] * 4, [1e-4, 1, 1e2, 1e6]])
def test_defaults_beat_random_search_in_any_bounds(optimizer, half_widths):
    def compute_median_error(algorithm):
        bounds = np.outer(half_widths, (-1, 1))

        def compute_error(x):
            return sphere(x / half_widths - 0.1)

        runs = (
            minimize(compute_error, bounds, algorithm, vectorized=True, random_state=s)
            for s in range(3)
        )
        return np.median([run.fun for run in runs])

    assert compute_median_error(optimizer) < compute_median_error("random") / 1000


@every_optimizer
def test_seeded_runs_repeat_and_leave_no_trace(optimizer, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = pickle.dumps((np.random.get_state(), optimizer))
    first, again, other = (
        minimize(sphere, BOUNDS, optimizer, max_iter=5, random_state=seed) for seed in (1, 1, 2)
    )
    assert_array_equal(first.x, again.x)
    assert first.fun != other.fun
    assert pickle.dumps((np.random.get_state(), optimizer)) == before
    assert capsys.readouterr() == ("", "") and not list(tmp_path.iterdir())
    assert isinstance(first, OptimizeResult) and "positions" not in first


@every_optimizer
def test_budget_is_never_exceeded(optimizer):
    calls = []
    larger = clone(optimizer).set_params(population_size=30)
    result = minimize(lambda x: calls.append(x) or 0.0, BOUNDS, larger, max_evals=1000)
    assert result.nfev == len(calls) == 990
    assert "max_evals" in result.message


@every_optimizer
def test_scalar_vectorised_and_hand_written_loops_agree(optimizer):
    shapes = []
    settings = {"max_iter": 9, "random_state": 3}
    scalar = minimize(sphere, BOUNDS, optimizer, **settings)
    batched = minimize(
        lambda x: shapes.append(x.shape) or sphere(x),
        BOUNDS,
        optimizer,
        vectorized=True,
        **settings,
    )
    run = optimizer.start(Bounds([-5] * 4, [5] * 4), **settings)
    while not run.done:
        run = pickle.loads(pickle.dumps(run))  # a search can be checkpointed
        run.tell(sphere(run.ask()))
    assert shapes == [(12, 4)] * 10
    assert_array_equal(scalar.x, batched.x)
    assert_array_equal(scalar.x, run.best_position)


@every_optimizer
def test_result_is_never_worse_than_x0(optimizer):
    def compute_needle(x):
        return float((x != 1.25).any())

    assert minimize(compute_needle, Bounds(-5, 5), optimizer, x0=[1.25] * 4, max_iter=5).fun == 0


@every_optimizer
def test_constant_objective_stays_finite_and_exhausts_patience(optimizer):
    result = minimize(
        lambda x: 1, BOUNDS, optimizer, patience=7, keep_positions=True, random_state=0
    )
    assert result.success and result.fun == 1 and result.nit == 7 and "patience" in result.message
    assert np.isfinite(result.positions).all() and result.positions.shape == (8, 12, 4)


@every_optimizer
@pytest.mark.parametrize("failure", [np.nan, np.inf, -np.inf])
def test_failed_evaluations_rank_worst(optimizer, failure):
    settings = {"max_iter": 20, "random_state": 0}
    some = minimize(lambda x: failure if x[0] < 1 else sphere(x), BOUNDS, optimizer, **settings)
    assert some.success and some.x[0] >= 1 and some.fun == sphere(some.x)
    none = minimize(lambda x: failure, BOUNDS, optimizer, **settings)
    assert not none.success and "finite" in none.message and np.isfinite(none.x).all()


@every_optimizer
def test_objective_may_overwrite_its_argument(optimizer):
    def overwrite_argument(x):
        value = sphere(x)
        x[:] = 99
        return value

    first, second = (
        minimize(f, BOUNDS, optimizer, max_iter=5, random_state=0)
        for f in (sphere, overwrite_argument)
    )
    assert_array_equal(first.x, second.x)


@every_optimizer
@pytest.mark.parametrize("strategy", ["neuronwise", "joint"])
def test_optimizer_trains_the_classifier(optimizer, strategy, sonar):
    model = make_fast_classifier(optimizer=optimizer, strategy=strategy, max_iter=50).fit(*sonar)
    assert model.loss_curve_[-1] < 0.95 * model.loss_curve_[0]


def test_callback_stops_the_run():
    def raise_stop_iteration(best):
        if best.nit == 3:
            raise StopIteration

    for callback in (raise_stop_iteration, lambda best: best.nit == 3):
        result = minimize(sphere, BOUNDS, callback=callback)
        assert (result.nit, result.nfev) == (3, 48) and "callback" in result.message


def test_names_ignore_case():
    assert type(get_optimizer("PsoGSA")) is PSOGSA


def test_ask_and_tell_must_alternate():
    run = GWO().start(BOUNDS, 0)
    assert_array_equal(run.ask(), run.ask())
    run.tell(np.zeros(12))
    with pytest.raises(RuntimeError, match="ask"):
        run.tell(np.zeros(12))
    with pytest.raises(RuntimeError, match="all of its 0 moves"):
        run.ask()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"bounds": (-1, 1)}, "pair per dimension"),
        ({"bounds": [(0, 1), (2,)]}, "pairs of numbers"),
        ({"bounds": [(0, 1), (2, 1)]}, r"bounds\[1\] has low > high"),
        ({"bounds": [(0, None)]}, "finite"),
        ({"x0": [9, 0, 0, 0]}, "within bounds"),
        ({"x0": [0]}, "x0 must have shape"),
        ({"optimizer": "wolf"}, "'gwo', 'pso'"),
        ({"optimizer": GWO}, r"Write GWO\(\)"),
        ({"optimizer": GWO(2)}, "at least 3"),
        ({"optimizer": PSO(c1=np.nan)}, "c1"),
        ({"optimizer": GSA(10**6)}, "smaller population_size"),
        ({"max_evals": 5}, "max_evals must be an integer of at least 10"),
        ({"max_iter": True}, "max_iter"),
        ({"random_state": "a"}, "random_state"),
        ({"fun": lambda x: x}, "one value per candidate"),
        ({"fun": lambda x: None}, "real numbers"),
        ({"fun": lambda x: 1j}, "real numbers"),
        ({"fun": np.sum, "vectorized": True}, "one value per candidate"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        minimize(**{"fun": sphere, "bounds": BOUNDS} | arguments)
