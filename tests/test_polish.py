"""The polish keeps every promise of `minimize`."""

import numpy as np
import pytest
from helpers import sphere
from numpy.testing import assert_array_equal
from scipy.optimize import LinearConstraint, rosen
from test_minimize import every_optimizer, wrap_with_recorder

from skgwo.optimizers import minimize

BOUNDS = [(-5, 5)] * 8


@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
def test_polish_is_on_unless_an_optimizer_is_named(unit):
    def error(*optimizer, **settings):
        bounds = unit * np.array(BOUNDS)

        def compute_objective(x):
            return rosen(x / unit) / unit

        return (
            unit
            * minimize(
                compute_objective, bounds, *optimizer, max_evals=3000, random_state=0, **settings
            ).fun
        )

    assert error() == error("jade", polish=True) < 1e-10
    assert error("jade") == error(polish=False) > 1e-3


@every_optimizer
def test_the_bounds_the_count_and_integers(optimizer):
    fun = wrap_with_recorder(lambda x: sphere(x - [0.3, 9, 1.4, 7]))
    seen = []
    result = minimize(
        fun,
        [(-5, 5), (-5, 5), (-3, 3), (2, 2)],
        optimizer,
        polish=True,
        integrality=[0, 0, 1, 0],
        constraints=LinearConstraint([1, 0, 1, 0], ub=1.25),
        max_evals=700,
        callback=seen.append,
        keep_positions=True,
        random_state=0,
    )
    points = np.array(fun.points)
    values = sphere(np.array(fun.points) - [0.3, 9, 1.4, 7])
    assert abs(points).max() <= 5 and (points[:, 3] == 2).all() and not (points[:, 2] % 1).any()
    assert (points[:, 0] + points[:, 2] <= 1.25).all() and len(points) == result.nfev <= 700
    assert result.x == pytest.approx([0.25, 5, 1, 2], abs=1e-6)
    assert_array_equal(result.history, np.minimum.accumulate(values)[result.history_nfev - 1])
    assert [step.fun for step in seen] == result.history.tolist()
    assert len(result.positions) == result.nit + 1 == len(seen)


def test_the_callback_and_ctrl_c_interrupt_the_polish():
    settings = {"max_evals": 1000, "random_state": 0}
    stopped = minimize(rosen, BOUNDS, callback=lambda best: best.nit == 50, **settings)
    assert (stopped.status, stopped.nfev) == (99, 510)

    def raise_interrupt(x):
        if len(fun.points) > 503:
            raise KeyboardInterrupt
        return rosen(x)

    with pytest.raises(KeyboardInterrupt) as caught:
        minimize(fun := wrap_with_recorder(raise_interrupt), BOUNDS, **settings)
    assert caught.value.result.fun == min(map(rosen, fun.points[:-1]))
    assert caught.value.result.nfev == 503


@pytest.mark.parametrize("settings", [{"vectorized": True}, {"n_jobs": 2}])
def test_batches_and_workers_give_the_serial_result(settings):
    def fun(x):
        return np.sum((x - 1) ** 2 * np.arange(1, 9), axis=-1)

    serial, other = (
        minimize(fun, BOUNDS, max_iter=12, random_state=0, **s) for s in ({}, settings)
    )
    assert_array_equal(serial.history, other.history)


@pytest.mark.parametrize("kind", ["noisy", "stepped", "partly NaN"])
def test_polish_does_no_harm_where_slopes_mislead(kind):
    def error(seed, polish):
        rng = np.random.default_rng(seed)
        fun = {
            "noisy": lambda x: sphere(x - 1) + rng.normal(0, 0.01),
            "stepped": lambda x: np.floor(1000 * sphere(x - 1)),
            "partly NaN": lambda x: np.nan if x[0] > 1 or rng.random() < 0.2 else sphere(x - 1),
        }[kind]
        result = minimize(fun, BOUNDS, polish=polish, max_evals=3000, random_state=seed)
        assert (np.diff(result.history) <= 0).all()
        return sphere(result.x - 1)

    polished, plain = (np.median([error(seed, p) for seed in range(9)]) for p in (True, False))
    assert polished < 1.5 * plain + 1e-10


def test_patience_ends_the_polish():
    result = minimize(lambda x: 1, BOUNDS, patience=5, random_state=0)
    assert "patience" in result.message and result.nit < 12
    result = minimize(rosen, BOUNDS, patience=3, max_evals=10**5, random_state=0)
    assert result.fun < 1e-9 and result.nfev < 10**4


def test_many_variables():
    scales = np.logspace(0, 1, 150)
    assert (
        minimize(lambda x: x**2 @ scales, [(-1, 3)] * 150, max_evals=9000, random_state=0).fun
        < 1e-6
    )


def test_flags_are_checked():
    with pytest.raises(ValueError, match="polish"):
        minimize(sphere, BOUNDS, polish="yes")
