import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from skgwo.comparison import compare_optimizers
from skgwo.functions import FUNCTION_IDS, get_function
from skgwo.optimizers import GWO

# The minimum, and the value at x_i = low + (high - low) i / (n_dims + 2).
KNOWN = {
    "F1": (0, 88085.9375),
    "F2": (0, 140.625),
    "F3": (0, 9319375),
    "F4": (0, 93.75),
    "F5": (0, 336795984),
    "F6": (0, 87999.6875),
    "F7": (0, 169.435505),
    "F8": (-12569.486618, 156.548969),
    "F9": (0, 536.947588),
    "F10": (0, 19.3763813),
    "F11": (0, 793.773437),
    "F12": (0, 883149643),
    "F13": (0, 1.66339444e9),
    "F14": (0.99800384, 10.9595599),
    "F15": (0.00030748599, 6.19610156),
    "F16": (-1.03162845, 24.3489583),
    "F17": (0.39788736, 118.651095),
    "F18": (3, 278),
    "F19": (-3.86278215, -1.00230887),
    "F20": (-3.32236801, -0.478400792),
    "F21": (-10.15319968, -0.189829235),
    "F22": (-10.40294057, -0.242598016),
    "F23": (-10.53640982, -0.300431504),
    "X1": (-29.630884, -2.16042022),
    "X2": (-1, 3.51442686e-27),
    "X3": (-1, 2.33213963e-6),
}
# Where the median of 30 runs of GWO (30 wolves, 500 moves) lies, from a separate implementation.
BANDS = {
    "F1": (1e-32, 3e-30),
    "F2": (2e-19, 3e-18),
    "F3": (1e-6, 4e-4),
    "F4": (5e-7, 1e-5),
    "F5": (26, 28),
    "F6": (0.25, 1.1),
    "F7": (0.001, 0.004),
    "F8": (-7000, -5400),
    "F9": (1.5, 20),
    "F10": (1e-14, 1e-13),
    "F11": (0, 0.012),
    "F12": (0.02, 0.07),
    "F13": (0.35, 0.9),
    "F14": (0.998, 11),
    "F15": (0.000307, 0.003),
    "F16": (-1.031629, -1.03162),
    "F17": (0.397887, 0.39789),
    "F18": (3, 3.0001),
    "F19": (-3.86279, -3.86),
    "F20": (-3.32237, -3.13),
    "F21": (-10.1532, -10.15),
    "F22": (-10.403, -10.4),
    "F23": (-10.5365, -10.53),
}


@pytest.mark.parametrize("name", KNOWN)
def test_minimum_and_reference_value(name):
    function = get_function(name)
    minimum, probe = KNOWN[name]
    low, high = function.bounds.T
    point = low + (high - low) * np.arange(1, function.n_dims + 1) / (function.n_dims + 2)
    noise = get_function(name)(np.zeros((2, 30))) if name == "F7" else np.zeros(2)
    values = function([function.minimizer, point]) - noise
    assert_allclose([function.minimum, values[0]], minimum, rtol=1e-7, atol=1e-15)
    assert_allclose(values[1], probe, rtol=1e-7)


@pytest.mark.parametrize("name", BANDS)
def test_gwo_reaches_its_published_range(name):
    low, high = BANDS[name]
    assert low <= compare_optimizers(GWO(30), name, max_iter=500)["value"].median() <= high


@given(name=st.sampled_from([n for n in FUNCTION_IDS if n != "F7"]), seed=st.integers(0, 999))
def test_a_shift_moves_the_optimum_within_the_bounds(name, seed):
    plain = get_function(name)
    shifted = get_function(name, shift=seed)
    low, high = shifted.bounds.T
    assert_array_equal(shifted.bounds, plain.bounds)
    assert ((low < shifted.minimizer) & (shifted.minimizer < high)).all()
    assert not np.allclose(shifted.minimizer, plain.minimizer)
    assert shifted(shifted.minimizer) == pytest.approx(plain.minimum, abs=1e-9)
    assert_array_equal(shifted.minimizer, get_function(name, shift=seed).minimizer)


@pytest.mark.parametrize(
    ("name", "n_dims"), [("F8", 1), ("X1", 1), ("X1", 2), ("F17", 2), ("F18", 2)]
)
@pytest.mark.parametrize("shift", [None, 0, 1, 2])
def test_nothing_in_the_bounds_lies_below_the_minimum(name, n_dims, shift):
    function = get_function(name, n_dims, shift=shift)
    points = np.random.default_rng(0).uniform(*function.bounds.T, (50_000, n_dims))
    assert function(points).min() >= function.minimum - 1e-6


def test_dimension_scales_the_minimum():
    assert get_function("Michalewicz", 5).minimum == pytest.approx(-4.687658)
    assert get_function("schwefel_2.26", 2).minimum == pytest.approx(-2 * 418.982887)


def test_noise_is_fresh_and_seeded():
    first, second = (get_function("F7", random_state=1)(np.zeros((99, 30))) for _ in range(2))
    assert_array_equal(first, second)
    assert len(set(first)) == 99 and first.min() >= 0 and first.max() < 1


def test_bad_requests_are_named():
    with pytest.raises(ValueError, match="Rastrigin"):
        get_function("F99")
    with pytest.raises(ValueError, match="2 dimensions only"):
        get_function("Branin", 3)
    with pytest.raises(ValueError, match="seed"):
        get_function("F1", shift=True)
    with pytest.raises(ValueError, match="30 coordinates"):
        get_function("F1")([1, 2])
