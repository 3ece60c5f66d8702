"""One step of each update rule from known draws, against independently worked numbers."""

import math
from itertools import permutations

import numpy as np
import pytest
from helpers import sphere
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from skgwo.optimizers import GSA, GWO, JADE, PSO, PSOGSA, RandomSearch, minimize
from skgwo.optimizers._gsa import compute_masses

POSITIONS = np.array([(1, 2), (-3, 0.5), (4, -4.5), (-0.5, -1)])
VELOCITIES = np.array([(0.5, -0.5), (1, 0), (9, -9), (0, 0.25)])


def run_fifth_move(optimizer, attractors=None, **memory):
    """Make move 4 of 10 on the sphere, with the draws (37 n + 11) mod 100 / 100."""
    run = optimizer.start([(-5, 5)] * 2, 10, sampler=lambda rng, shape: POSITIONS)
    run.tell(sphere(run.ask()))
    run.history *= 5
    vars(run.memory).update(velocities=VELOCITIES.copy(), **memory)
    draws = ((37 * n + 11) % 100 / 100 for n in range(1000))

    def random(*shape):
        nonlocal attractors
        if attractors is None:
            return np.fromiter(draws, float, math.prod(shape)).reshape(shape)
        # The worked step draws for all pairs; we draw for those that attract, heaviest first.
        chosen = attractors
        attractors = None
        return random(4, 4, 2)[:, chosen]

    run.random = random
    return run.ask(), run.memory


@pytest.mark.parametrize(
    ("optimizer", "attractors", "expected"),
    [
        (
            GWO(4),
            None,
            [(2.526107, 0.71568), (-2.749573, 0.8616), (-1.331493, -4.724), (-0.596773, -0.07408)],
        ),
        (
            GWO(4, invariant=True),
            None,
            [
                (0.955979, 0.702176),
                (-2.698037, 1.35824),
                (-1.340341, -4.857952),
                (-0.011733, -0.049504),
            ],
        ),
        (
            GSA(4, g0=10, decay=2),
            [3, 0],
            [(1.226107, 0.784091), (-1.791921, 0.15996), (-1.1, 2.6), (0.166677, -0.380144)],
        ),
        (
            PSOGSA(4, g0=10, decay=2),
            [3, 0, 1, 2],
            [(-1.066874, 0.598103), (0.145876, -1.7084), (5, -5), (-0.509601, -0.727052)],
        ),
    ],
)
def test_worked_step(optimizer, attractors, expected):
    assert_allclose(run_fifth_move(optimizer, attractors)[0], expected, atol=1e-6)


def test_worked_pso_step():
    bests = np.array([(1, 1), (-2, 1), (3, -3), (-0.5, -1)])
    pso = PSO(4, inertia=0.9, final_inertia=0.2, c1=2, c2=2, max_velocity=3)
    positions, memory = run_fifth_move(
        pso, personal_bests=bests, personal_best_values=sphere(bests)
    )
    assert_allclose(memory.velocities, [(0.1, -3), (3, -0.32), (-0.55, 3), (0, 0.155)], atol=1e-6)
    assert_allclose(positions, [(1.1, -1), (0, 0.18), (3.45, -1.5), (-0.5, -0.845)], atol=1e-6)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([5, 9.25, 36.25, 1.25], [0.335121, 0.289544, 0, 0.375335]),
        ([1, np.inf, 2, 3], [2 / 3, 0, 1 / 3, 0]),
        ([7, np.inf, 7], [0.5, 0, 0.5]),
        ([np.inf, np.inf], [0.5, 0.5]),
        ([-1e308, -1e308, 1e308], [0.5, 0.5, 0]),
    ],
)
def test_masses(values, expected):
    assert_allclose(compute_masses(np.array(values, dtype=float)), expected, atol=1e-6)


def test_a_new_alpha_demotes_the_old_leaders():
    run = GWO(3).start([(-5, 5)], 10, random_state=0)
    firsts = []
    for value in (3, 2, 1):
        firsts.append(run.ask()[0])
        run.tell([value, 9, 9])
    run.ask()
    assert_array_equal(run.memory.leaders, firsts[::-1])


def test_constant_objective_keeps_the_first_leaders():
    run = GWO().start([(-5, 5)] * 2, 5, random_state=0)
    start = run.ask()
    while not run.done:
        run.tell(np.zeros(len(run.ask())))
    assert_array_equal(run.memory.leaders, start[:3])
    assert_array_equal(run.best_position, start[0])


@pytest.mark.parametrize(
    "optimizer", [GWO(invariant=True), PSO(), GSA(), PSOGSA(), JADE(), GWO()], ids=repr
)
def test_only_standard_gwo_depends_on_the_origin(optimizer):
    def record_path(shift):
        bounds = np.array([(-5, 5)] * 3) + shift
        settings = {"max_iter": 8, "keep_positions": True, "random_state": 0}
        return (
            minimize(lambda x: sphere(x - shift), bounds, optimizer, **settings).positions - shift
        )

    assert np.allclose(record_path(0), record_path(50), atol=1e-8) == (repr(optimizer) != "GWO()")


@pytest.mark.parametrize("optimizer", [GSA(), PSOGSA()], ids=repr)
def test_default_gravity_is_a_quarter_of_a_cubes_diagonal(optimizer):
    absolute = type(optimizer)(g0=math.hypot(10, 10, 10) / 4)
    first, second = (
        minimize(sphere, [(-5, 5)] * 3, o, max_iter=5, keep_positions=True, random_state=0)
        for o in (optimizer, absolute)
    )
    assert_allclose(first.positions, second.positions, atol=1e-9)


def test_pso_limits_its_speed_to_a_tenth_of_each_range():
    bounds = [(-5, 5), (0, 1000)]
    result = minimize(sphere, bounds, "pso", max_iter=9, keep_positions=True, random_state=0)
    assert_allclose(abs(np.diff(result.positions, axis=0)).max(axis=(0, 1)), [1, 100])


def test_random_search_redraws_from_the_starting_distribution():
    run = RandomSearch(2000).start(
        [(-9, 9)], 1, sampler=lambda rng, shape: rng.normal(3, 0.1, shape), random_state=0
    )
    first = run.ask()
    run.tell(sphere(first))
    assert not np.array_equal(first, run.ask())
    assert_allclose([run.ask().mean(), run.ask().std()], [3, 0.1], atol=0.01)


@pytest.mark.parametrize("optimizer", [PSO(4, max_velocity=np.inf), PSOGSA(4)], ids=repr)
def test_a_clipped_coordinate_turns_back_at_half_speed(optimizer):
    def velocities(bounds):
        run = optimizer.start(bounds, 10, x0=POSITIONS, random_state=0)
        run.tell(sphere(run.ask()))
        vars(run.memory).update(velocities=20 * VELOCITIES, g0=0)
        return run.ask(), run.memory.velocities

    free_positions, free = velocities([(-999, 999)] * 2)
    is_clipped = abs(free_positions) > 5
    assert 0 < is_clipped.sum() < 8
    assert_allclose(velocities([(-5, 5)] * 2)[1], np.where(is_clipped, -0.5 * free, free))


def test_jade_draws_its_parameters_as_published():
    run = JADE(4000).start([(-5, 5)] * 2, random_state=0)
    run.tell(sphere(run.ask()))
    run.ask()
    normal = stats.norm(0.9, 0.1).rvs(40_000, random_state=0)
    cauchy = stats.cauchy(0.5, 0.1).rvs(40_000, random_state=0)
    assert stats.ks_2samp(run.memory.F, np.minimum(cauchy[cauchy > 0], 1)).pvalue > 0.001
    assert stats.ks_2samp(run.memory.CR, np.minimum(normal, 1)).pvalue > 0.001


@pytest.mark.parametrize("seed", range(5))
def test_jade_trials_follow_the_mutation_rule(seed):
    run = JADE(4).start([(-5, 5)] * 2, x0=POSITIONS, random_state=seed)
    run.tell(sphere(run.ask()))
    for i, (trial, x) in enumerate(zip(run.ask(), POSITIONS, strict=True)):
        others = permutations(np.delete(POSITIONS, i, axis=0), 2)
        mutants = np.array([x + run.memory.F[i] * (POSITIONS[3] - x + a - b) for a, b in others])
        mutants = np.where(abs(mutants) > 5, (x + 5 * np.sign(mutants)) / 2, mutants)
        assert (trial != x).any() and (np.isclose(mutants, trial) | (trial == x)).all(axis=1).any()


def test_jade_learns_from_strictly_better_trials():
    run = JADE(4, c=0.1).start([(-5, 5)] * 2, x0=POSITIONS, random_state=0)
    run.tell([5, 5, 5, 5])
    trials = run.ask()
    (f0, f1, *_) = run.memory.F
    (cr0, cr1, *_) = run.memory.CR
    run.tell([4, 2, 5, 6])
    run.ask()
    assert_array_equal(run.memory.parents, [*trials[:2], *POSITIONS[2:]])
    assert sorted(run.memory.archive.tolist()) == sorted(POSITIONS[:2].tolist())
    assert run.memory.mu_CR == pytest.approx(0.81 + 0.1 * (cr0 + 3 * cr1) / 4)
    assert run.memory.mu_F == pytest.approx(0.45 + 0.1 * (f0**2 + 3 * f1**2) / (f0 + 3 * f1))


def test_jade_takes_the_mutant_at_the_crossover_rate():
    run = JADE(50).start([(-5, 5)] * 400, random_state=0)
    run.tell(sphere(parents := run.ask()))
    assert_allclose((run.ask() != parents).mean(axis=1), run.memory.CR, atol=0.08)


def test_jade_draws_on_its_archive():
    run = JADE(40).start([(-5, 5)], x0=np.zeros((40, 1)), random_state=0)
    run.tell(sphere(run.ask()))
    run.memory.archive = np.ones((40, 1))
    trials = run.ask()[:, 0]
    assert 10 < np.count_nonzero(trials) < 30
    assert_allclose(trials[trials != 0], -run.memory.F[trials != 0])
