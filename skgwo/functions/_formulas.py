"""The formulas. Each maps an array of shape (n_points, n_dims) to n_points values."""

import json
from importlib.resources import files

import numpy as np
from numpy import cos, exp, pi, sin, sqrt

from .._checks import Array

_TEXT = (files("skgwo.functions") / "constants.json").read_text(encoding="utf-8")
CONSTANTS = {name: np.array(values) for name, values in json.loads(_TEXT).items()}


def _make_indices(x: Array) -> Array:
    return np.arange(1, x.shape[1] + 1)


def _compute_boundary_penalty(x: Array, edge: float) -> Array:
    return 100 * sphere(np.maximum(abs(x) - edge, 0) ** 2)


def sphere(x: Array) -> Array:
    return np.vecdot(x, x)


def schwefel_2_22(x: Array) -> Array:
    return abs(x).sum(1) + abs(x).prod(1)


def schwefel_1_2(x: Array) -> Array:
    return sphere(x.cumsum(1))


def schwefel_2_21(x: Array) -> Array:
    return abs(x).max(1)


def rosenbrock(x: Array) -> Array:
    return 100 * sphere(x[:, 1:] - x[:, :-1] ** 2) + sphere(x[:, :-1] - 1)


def offset_sphere(x: Array) -> Array:
    return sphere(x + 0.5)


def quartic(x: Array) -> Array:
    return (_make_indices(x) * (x * x) ** 2).sum(1)


def schwefel_2_26(x: Array) -> Array:
    return -(x * sin(sqrt(abs(x)))).sum(1)


def rastrigin(x: Array) -> Array:
    return (x**2 - 10 * cos(2 * pi * x) + 10).sum(1)


def ackley(x: Array) -> Array:
    return -20 * exp(-0.2 * sqrt((x**2).mean(1))) - exp(cos(2 * pi * x).mean(1)) + 20 + np.e


def griewank(x: Array) -> Array:
    return sphere(x) / 4000 - cos(x / sqrt(_make_indices(x))).prod(1) + 1


def penalised_1(x: Array) -> Array:
    y = 1 + (x + 1) / 4
    ripples = 10 * sin(pi * y) ** 2
    chain = ((y[:, :-1] - 1) ** 2 * (1 + ripples[:, 1:])).sum(1)
    total = ripples[:, 0] + chain + (y[:, -1] - 1) ** 2
    return pi / x.shape[1] * total + _compute_boundary_penalty(x, 10)


def penalised_2(x: Array) -> Array:
    ripples = sin(3 * pi * x) ** 2
    chain = ((x[:, :-1] - 1) ** 2 * (1 + ripples[:, 1:])).sum(1)
    last = (x[:, -1] - 1) ** 2 * (1 + sin(2 * pi * x[:, -1]) ** 2)
    return 0.1 * (ripples[:, 0] + chain + last) + _compute_boundary_penalty(x, 5)


def foxholes(x: Array) -> Array:
    squares = (x[:, :, None] - CONSTANTS["foxholes_a"]) ** 2
    depths = np.arange(1, 26) + (squares * squares * squares).sum(1)
    return 1 / (1 / 500 + (1 / depths).sum(1))


def kowalik(x: Array) -> Array:
    b = 1 / CONSTANTS["kowalik_b_inverse"]
    x1, x2, x3, x4 = x.T[:, :, None]
    return sphere(CONSTANTS["kowalik_a"] - x1 * (b**2 + b * x2) / (b**2 + b * x3 + x4))


def six_hump_camel(x: Array) -> Array:
    u, v = x.T
    return 4 * u**2 - 2.1 * u**4 + u**6 / 3 + u * v - 4 * v**2 + 4 * v**4


def branin(x: Array) -> Array:
    u, v = x.T
    valley = v - 5.1 * u**2 / (4 * pi**2) + 5 * u / pi - 6
    return valley**2 + 10 * (1 - 1 / (8 * pi)) * cos(u) + 10


def goldstein_price(x: Array) -> Array:
    u, v = x.T
    first = 19 - 14 * u + 3 * u**2 - 14 * v + 6 * u * v + 3 * v**2
    second = 18 - 32 * u + 12 * u**2 + 48 * v - 36 * u * v + 27 * v**2
    return (1 + (u + v + 1) ** 2 * first) * (30 + (2 * u - 3 * v) ** 2 * second)


def hartmann(x: Array) -> Array:
    a, c, p = (CONSTANTS[f"hartmann{x.shape[1]}_{name}"] for name in "acp")
    return -(c * exp(-(a * (x[:, None] - p) ** 2).sum(2))).sum(1)


def shekel(n_wells: int, x: Array) -> Array:
    a = CONSTANTS["shekel_a"][:n_wells]
    c = CONSTANTS["shekel_c"][:n_wells]
    return -(1 / (c + sphere(x[:, None] - a))).sum(1)


def michalewicz_terms(x: Array, index: Array | int) -> Array:
    return -sin(x) * sin(index * x**2 / pi) ** 20


def michalewicz(x: Array) -> Array:
    return michalewicz_terms(x, _make_indices(x)).sum(1)


def xin_she_yang_3(x: Array) -> Array:
    return (exp(-((x / 15) ** 10).sum(1)) - 2 * exp(-sphere(x))) * (cos(x) ** 2).prod(1)


def xin_she_yang_4(x: Array) -> Array:
    return (sphere(sin(x)) - exp(-sphere(x))) * exp(-sphere(sin(sqrt(abs(x)))))
