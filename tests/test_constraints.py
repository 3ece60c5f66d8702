"""Equalities, thin feasible sets and integers."""

import math

import numpy as np
import pytest
from helpers import sphere
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import (
    Bounds,
    LinearConstraint,
    NonlinearConstraint,
    linear_sum_assignment,
    milp,
)
from test_minimize import every_optimizer, wrap_with_recorder

from skgwo.optimizers import minimize

RISKS = np.arange(1.0, 9)
MIN_RISK = 1 / np.sum(1 / RISKS)  # by Lagrange, with weights in proportion to 1 / RISKS


def compute_risk(weights):
    return weights**2 @ RISKS


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
def test_weights_that_sum_to_one(unit, seed):
    total = LinearConstraint(np.full(8, unit), unit, unit)
    result = minimize(
        fun := wrap_with_recorder(compute_risk), [(0, 1)] * 8, constraints=total, random_state=seed
    )
    assert result.success and result.fun == pytest.approx(MIN_RISK, abs=1e-8)
    assert abs(np.sum(fun.points, axis=1) - 1).max() < 1e-9 and np.min(fun.points) >= 0


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("thickness", [0, 1e-7, 1e-3])
def test_a_point_on_a_sphere(thickness, seed):
    shell = NonlinearConstraint(sphere, 1 - thickness, 1)
    result = minimize(lambda x: x @ RISKS, [(-2, 3)] * 8, constraints=shell, random_state=seed)
    assert result.success and result.fun == pytest.approx(-np.linalg.norm(RISKS), abs=1e-6)


@every_optimizer
def test_every_optimizer_meets_equalities(optimizer):
    both = [LinearConstraint([1, 1, 1], 1, 1), NonlinearConstraint(sphere, 1, 1)]
    fun = wrap_with_recorder(lambda x: x[0])
    result = minimize(fun, [(-2, 2)] * 3, optimizer, constraints=both, max_iter=60, random_state=0)
    assert result.success and result.fun == pytest.approx(-1 / 3, abs=1e-3)
    assert abs(sphere(np.array(fun.points)) - 1).max() < 1e-8 and result.nfev > 500


def test_a_corner_with_repeated_equalities():
    twice = [LinearConstraint(np.ones((2, 30)), 1, 1), Bounds(0, 0.4)]
    costs = np.arange(30.0)
    result = minimize(lambda x: x @ costs, [(0, 1)] * 30, constraints=twice, random_state=0)
    assert result.fun == pytest.approx(0.4 + 2 * 0.2, abs=1e-6)


def test_an_equality_of_integer_and_real_numbers():
    total = LinearConstraint([[1, 1, 1, 1], [1, 1, 0, 0]], [7.5, 5], [7.5, 5])
    settings = {"constraints": total, "integrality": [1, 1, 0, 0], "random_state": 0}
    result = minimize(lambda x: x**2 @ [1, 2, 1, 1], [(0, 9)] * 4, **settings)
    assert result.x == pytest.approx([3, 2, 1.25, 1.25], abs=1e-5)


def test_an_equality_that_cannot_hold():
    result = minimize(sphere, [(0, 1)] * 2, constraints=LinearConstraint([1, 1], 3, 3))
    assert (result.status, result.nfev) == (4, 0) and result.maxcv == pytest.approx(1)


@every_optimizer
def test_a_nan_constraint_is_not_met(optimizer):
    root = NonlinearConstraint(lambda x: np.nan if x[0] < 1 else 0, -1, 1)
    minimize(
        fun := wrap_with_recorder(sphere), [(-5, 5)] * 2, optimizer, constraints=root, max_iter=20
    )
    assert np.array(fun.points)[:, 0].min() >= 1


def test_nan_at_every_feasible_point():
    result = minimize(lambda x: np.nan, [(-5, 5)] * 2, constraints=Bounds(0, 9), random_state=0)
    assert (result.status, result.maxcv) == (3, 0) and result.x.min() >= 0


@pytest.mark.parametrize("optimizer", [None, "jade"])
def test_no_bit_is_wrong_in_an_ill_conditioned_ellipsoid(optimizer):
    weights = np.logspace(0, 6, 20)
    is_bit = np.arange(20) < 10
    goal = np.where(is_bit, np.arange(20) % 2, 0.3)
    box = np.where(is_bit[:, None], (0, 1), (-5, 5))
    settings = {"integrality": is_bit, "max_evals": 20_000, "vectorized": True}
    for seed in range(20):
        result = minimize(
            lambda x: (x - goal) ** 2 @ weights, box, optimizer, random_state=seed, **settings
        )
        assert (result.x == goal)[is_bit].all()


@pytest.mark.parametrize("seed", range(5))
def test_a_knapsack(seed):
    values, sizes = np.random.default_rng(seed).integers(1, 40, (2, 30))
    capacity = LinearConstraint(sizes, ub=sizes.sum() // 3)
    best = milp(-values, constraints=capacity, integrality=1, bounds=(0, 1)).fun
    settings = {"constraints": capacity, "integrality": True, "random_state": seed}
    result = minimize(lambda x: -values @ x, [(0, 1)] * 30, max_evals=25_000, **settings)
    assert result.fun == pytest.approx(best)  # SciPy's differential evolution needs as many


@pytest.mark.parametrize("seed", range(3))
def test_minimum_sum_with_a_bounded_product(seed):
    product = NonlinearConstraint(np.prod, 1000, 2000)
    result = minimize(np.sum, [(0, 1e5)] * 3, constraints=product, random_state=seed)
    assert result.success and result.maxcv == 0 and result.fun == pytest.approx(30, rel=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_limits_that_are_tiny_beside_the_values_across_the_bounds(seed):
    total = NonlinearConstraint(lambda x: np.exp(x).sum(), 10, 20)
    result = minimize(sphere, [(0, 100)] * 2, constraints=total, random_state=seed)
    assert result.success and 10 <= np.exp(result.x).sum() <= 20
    assert result.fun == pytest.approx(min(np.log(9) ** 2, 2 * np.log(5) ** 2), rel=0.08)

    volume = NonlinearConstraint(lambda x: np.pi * x[0] ** 2 * x[1], 1, 1)
    result = minimize(
        lambda x: 2 * np.pi * x[0] * x.sum(), [(0, 1000)] * 2, constraints=volume, random_state=seed
    )
    assert result.success and volume.fun(result.x) == pytest.approx(1, abs=1e-8)
    assert result.fun == pytest.approx(3 * (2 * np.pi) ** (1 / 3), rel=1e-5)


@pytest.mark.parametrize(
    "difference",
    [LinearConstraint([1, -1], 0.3, 0.3), NonlinearConstraint(lambda x: x[0] - x[1] - 0.3, 0, 0)],
)
def test_an_equality_between_large_terms(difference):
    bounds = [(5e6, 5e6 + 5)] * 2
    result = minimize(lambda x: sphere(x - 5e6 - 2), bounds, constraints=difference, random_state=0)
    assert result.success and result.x - 5e6 == pytest.approx([2.15, 1.85], abs=1e-3)
    assert result.maxcv < 1e-8


@pytest.mark.parametrize("seed", range(3))
def test_at_most_five_of_many_binary_variables(seed):
    gains = np.random.default_rng(seed).random(200)
    settings = {"constraints": LinearConstraint(np.ones(200), ub=5), "integrality": True}
    result = minimize(lambda x: -gains @ x, [(0, 1)] * 200, random_state=seed, **settings)
    assert result.success and result.x.sum() <= 5
    assert -result.fun > 0.95 * np.sort(gains)[-5:].sum()


@pytest.mark.parametrize("seed", range(3))
def test_an_assignment(seed):
    costs = np.random.default_rng(seed).integers(1, 100, (6, 6))
    sums = np.vstack((np.kron(np.eye(6), np.ones(6)), np.kron(np.ones(6), np.eye(6))))
    settings = {"constraints": LinearConstraint(sums, 1, 1), "integrality": True}
    result = minimize(lambda x: costs.ravel() @ x, [(0, 1)] * 36, random_state=seed, **settings)
    assert result.success and (sums @ result.x == 1).all()
    assert result.fun == costs[linear_sum_assignment(costs)].sum()


def test_a_search_that_evaluates_almost_nothing_is_no_success():
    needle = NonlinearConstraint(lambda x: float(x[0] != 0.5), 0, 0)
    result = minimize(sphere, [(-1, 1)] * 2, "random", x0=[0.5, 0.5], constraints=needle)
    assert (result.success, result.status, result.nfev, result.maxcv) == (False, 5, 1, 0)


@given(
    kind=st.sampled_from(["product", "exponential", "linear"]),
    scale=st.sampled_from(10.0 ** np.arange(-6, 10, 3)),
    offset=st.sampled_from([0, 1e-6, 1, 1e3, 1e9]),
    width=st.sampled_from([0, 1e-6, 1]),
    seed=st.integers(0, 999),
)
@settings(max_examples=60)
def test_success_implies_that_the_constraint_holds(kind, scale, offset, width, seed):
    rng = np.random.default_rng(seed)
    span = max(scale, 1e-6 * offset)
    weights = rng.normal(size=3)
    compute_terms = {
        "product": lambda x: [math.prod(x)],
        "exponential": lambda x: [math.exp(100 * (value - offset) / span) for value in x],
        "linear": lambda x: list(weights * x),
    }[kind]
    low = math.fsum(compute_terms(offset + span * rng.random(3) ** 6))
    high = low + width * abs(low)
    constraint = NonlinearConstraint(lambda x: sum(compute_terms(x)), low, high)
    if kind == "linear":
        constraint = LinearConstraint(weights, low, high)
    bounds = [(offset, offset + span)] * 3
    result = minimize(np.sum, bounds, constraints=constraint, max_iter=30, random_state=seed)

    terms = compute_terms(result.x)
    # Moving a variable by one unit in the last place changes an exponential by so much more.
    amplification = 1 + 100 * (offset / span + 1) * (kind == "exponential")
    tolerance = 2e-10 * abs(low) + 1e-14 * amplification * math.fsum(map(abs, terms))
    assert not result.success or low - tolerance <= math.fsum(terms) <= high + tolerance
    assert result.success or kind != "linear"


def test_a_given_jacobian_replaces_finite_differences():
    evaluation_counts = []
    for jac in ("2-point", lambda x: 2 * x, lambda x: sparse.csr_array(2 * x[None])):
        shell = NonlinearConstraint(fun := wrap_with_recorder(sphere), 1, 1, jac=jac)
        result = minimize(lambda x: x @ RISKS, [(-2, 3)] * 8, constraints=shell, random_state=0)
        assert result.fun == pytest.approx(-np.linalg.norm(RISKS), abs=1e-6)
        evaluation_counts.append(len(fun.points))
    assert max(evaluation_counts[1:]) < evaluation_counts[0] / 2


def test_a_callback_gets_x_and_convergence_as_in_scipy():
    calls = []

    def stop_when_converged(x, convergence):
        calls.append((x, convergence))
        return convergence > 1

    fun = wrap_with_recorder(lambda x: 1 + sphere(x))
    result = minimize(fun, [(-5, 5)] * 2, "jade", callback=stop_when_converged, random_state=0)
    values = 1 + sphere(np.array(fun.points[-12:]))
    assert result.status == 99 and (calls[-1][0] == result.x).all()
    assert calls[-1][1] == pytest.approx(0.01 * values.mean() / values.std())


@pytest.mark.parametrize(
    ("constraint", "message"),
    [
        (LinearConstraint([1, 1, 1], 0, 1), r"A or jac .* 2 variables; got shape \(1, 3\)"),
        (NonlinearConstraint(sphere, 1, 1, jac=lambda x: [1, 2, 3]), "A or jac"),
        (NonlinearConstraint(sphere, [0, 0, 0], 1), r"lb must .* \(1,\).* \(3,\)"),
        (Bounds([0, 0, 0], 1), r"lb must .* \(2,\)"),
        (NonlinearConstraint(sphere, 2, 1), "lb must not exceed"),
    ],
)
def test_constraints_of_the_wrong_shape_are_named(constraint, message):
    with pytest.raises(ValueError, match=message):
        minimize(sphere, [(-1, 1)] * 2, constraints=constraint)
