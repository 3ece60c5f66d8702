"""The options of `minimize`, which hold for every optimizer."""

import numpy as np
import pytest
from helpers import ShrinkingCloud, sphere
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize
from scipy.optimize import Bounds, LinearConstraint, NonlinearConstraint

from skgwo.optimizers import JADE, OPTIMIZERS, minimize

BOUNDS = [(-5, 5)] * 3
every_optimizer = pytest.mark.parametrize("optimizer", [*OPTIMIZERS, ShrinkingCloud()], ids=str)


def wrap_with_recorder(fun):
    def record_point(x):
        record_point.points.append(x.copy())
        return fun(x)

    record_point.points = []
    return record_point


@pytest.mark.parametrize("seed", range(3))
def test_the_default_works_far_from_the_origin(seed):
    result = minimize(lambda x: sphere(x - 1000), [(997, 1007)] * 5, random_state=seed)
    assert result.fun < 1e-8 and result.success and result.status == 0


@pytest.mark.parametrize("optimizer", ["pso", "psogsa"])
def test_swarms_do_not_stick_to_a_bound(optimizer):
    for seed in range(20):
        settings = {"vectorized": True, "random_state": seed}
        assert minimize(lambda x: sphere(x - 1), [(0, 100)] * 2, optimizer, **settings).fun < 0.01


@every_optimizer
def test_a_small_finite_region_is_found(optimizer):
    def compute_island(x):
        return np.where((abs(x - 0.7) < 0.05).all(axis=1), sphere(x), np.nan)

    for seed in range(20):
        settings = {"vectorized": True, "patience": 3, "random_state": seed}
        assert minimize(compute_island, [(0, 1)] * 2, optimizer, **settings).success


def test_corners_in_place_of_bounds():
    with pytest.raises(ValueError, match=r"write \[\(-5.0, 9.0\), \(-5.0, 9.0\)\]"):
        minimize(sphere, [(-5, -5), (9, 9)])


@pytest.mark.parametrize("fun", [optimize.rosen, lambda x: (x**2).sum(axis=0), lambda x: x[0]])
def test_candidates_as_columns_are_an_error_even_if_square(fun):
    with pytest.raises(ValueError, match="as rows"):
        minimize(fun, [(-5, 5)] * 12, vectorized=True)


def test_a_square_generation_of_rows_is_fine():
    scalar, batched = (
        minimize(sphere, [(-5, 5)] * 12, vectorized=v, max_iter=3, random_state=0)
        for v in (False, True)
    )
    assert scalar.fun == batched.fun and batched.nfev == 48


def test_a_callback_in_scipys_form():
    def stop_early(*, intermediate_result):
        assert intermediate_result.fun == sphere(intermediate_result.x)
        raise StopIteration

    ours = minimize(sphere, BOUNDS, callback=stop_early)
    theirs = optimize.minimize(sphere, [1, 1, 1], method="Nelder-Mead", callback=stop_early)
    assert (ours.status, ours.success, ours.nit) == (theirs.status, theirs.success, 0)


@pytest.mark.parametrize("vectorized", [False, True])
@pytest.mark.parametrize("args", [(2, 3), [2, 3], 2])
def test_args(args, vectorized):
    def shifted(x, shift, floor=3):
        return sphere(x - shift) + floor

    result = minimize(shifted, BOUNDS, args=args, vectorized=vectorized, random_state=0)
    assert_allclose([*result.x, result.fun], [2, 2, 2, 3], atol=1e-5)


@every_optimizer
def test_integer_variables(optimizer):
    fun = wrap_with_recorder(lambda x: sphere(x - [0.4, 2.3, 9]))
    box = [(-5, 5), (-5, 5), (-2.5, 3.7)]
    result = minimize(fun, box, optimizer, integrality=[0, 1, 1], max_iter=80, random_state=0)
    points = np.array(fun.points)
    assert not (points[:, 1:] % 1).any() and (points[:, 0] % 1).any()
    assert points[:, 2].min() >= -2 and points[:, 2].max() == 3
    assert result.x[1:].tolist() == [2, 3] and result.fun == fun(result.x)


def test_x0_never_rounds_to_beyond_a_bound():
    assert minimize(lambda x: -x[0], [(0, 2.7)], x0=[2.6], integrality=True, max_iter=0).x == 2


def test_integers_start_equally_likely():
    run = OPTIMIZERS["random"](8000).start([(0, 3)], integrality=True, random_state=0)
    assert_allclose(np.bincount(run.ask()[:, 0].astype(int)) / 8000, [0.25] * 4, atol=0.02)


@every_optimizer
def test_a_feasible_point_beats_any_other(optimizer):
    fun = wrap_with_recorder(sphere)
    constraints = [
        LinearConstraint([1, 1, 0], lb=2),
        NonlinearConstraint(lambda x: x[2] ** 3, 1, 27),
    ]
    result = minimize(fun, BOUNDS, optimizer, constraints=constraints, random_state=0)
    points = np.array(fun.points)
    assert (points[:, :2].sum(axis=1) >= 2).all() and (points[:, 2] >= 1).all()
    assert result.success and result.maxcv == 0 and result.nfev == len(points)
    assert (
        result.fun
        == sphere(points).min()
        == result.history[-1]
        < (9 if optimizer == "random" else 4.5)
    )


def test_violation_leads_to_a_tiny_feasible_region():
    ball = NonlinearConstraint(lambda x: sphere(x.round(3) - 3), -np.inf, 1.1e-4)  # with no slope
    result = minimize(lambda x: x[0], BOUNDS, constraints=ball, random_state=0)
    assert result.fun == pytest.approx(2.9895, abs=1e-4) and result.history[0] == np.inf


@every_optimizer
def test_without_a_feasible_point_the_minimum_violation_is_returned(optimizer):
    result = minimize(sphere, BOUNDS, optimizer, constraints=Bounds([6, -9, -9], 9), random_state=0)
    assert not result.success and result.status == 4 and "feasible" in result.message
    assert result.maxcv == 6 - result.x[0] < 1.2


@every_optimizer
def test_a_full_population_as_x0(optimizer):
    x0 = np.random.default_rng(0).uniform(-5, 5, (7, 3))
    fun = wrap_with_recorder(sphere)
    result = minimize(fun, BOUNDS, optimizer, x0=x0, max_evals=30)
    assert_array_equal(fun.points[:7], x0)
    assert result.nfev == 28


@pytest.mark.parametrize("vectorized", [False, True])
def test_workers_give_the_serial_result(vectorized):
    settings = {"vectorized": vectorized, "max_iter": 4, "random_state": 0}
    serial, shared = (minimize(lambda x: x.T[0] ** 2, BOUNDS, n_jobs=n, **settings) for n in (1, 2))
    assert_array_equal(serial.history, shared.history)


@pytest.mark.parametrize("n_calls", [5, 41])
def test_ctrl_c_keeps_the_best_point(n_calls):
    def raise_interrupt(x):
        if len(fun.points) > n_calls:
            raise KeyboardInterrupt
        return -len(fun.points)

    with pytest.raises(KeyboardInterrupt, match=f"fun=-{n_calls}") as caught:
        minimize(fun := wrap_with_recorder(raise_interrupt), BOUNDS)
    result = caught.value.result
    assert_array_equal(result.x, fun.points[-2])
    assert result.nfev == n_calls and not result.success


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"integrality": [0, 2]}, "3 booleans"),
        ({"integrality": True, "bounds": [(0.2, 0.8)]}, "no integer"),
        ({"constraints": {"type": "ineq", "fun": sum}}, "NonlinearConstraint"),
        ({"x0": np.zeros((3, 3))}, "at least 4"),
        ({"optimizer": OPTIMIZERS["jade"](p=2)}, "fraction from 0 to 1"),
    ],
)
def test_bad_options_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        minimize(**{"fun": sphere, "bounds": BOUNDS} | arguments)


@pytest.mark.parametrize(
    ("max_evals", "population"), [(None, 12), (100, 10), (6400, 20), (10**6, 100)]
)
def test_jade_sizes_its_population_by_the_budget(max_evals, population):
    assert minimize(np.sum, [(0, 1)], max_iter=0, max_evals=max_evals).nfev == population
    assert minimize(np.sum, [(0, 1)], JADE(7), max_iter=0, max_evals=max_evals).nfev == 7
