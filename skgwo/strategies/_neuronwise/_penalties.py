"""The penalties of neuron-wise training."""

from typing import NamedTuple

from ..._training import MIN_SAMPLE_SIZE

BASE_SIZE = 9
MAX_DIAGONAL_FEATURES = 32
MIN_RIDGE = 1e-9  # even for alpha=0, coinciding neurons must leave the output layer solvable


class Penalties(NamedTuple):
    weights: float  # on the output weights
    centers: float = 0.6  # on a center's distance from where it started
    widths: float = 2.0  # on the deviation of a log width from its mean
    features: float = 6.0  # per feature of a sparse neuron


def uses_diagonal_widths(alpha: float, n_features: int) -> bool:
    """Diagonal widths double the search dimension, and need data clean enough for a low alpha."""
    return alpha < 1 and 2 <= n_features <= MAX_DIAGONAL_FEATURES


def make_penalties(alpha: float, n_centers: int, n_rows: int) -> Penalties:
    # More neurons have smaller weights, which would weaken a fixed ridge.
    ridge, *neuron_penalties = Penalties(max(alpha, MIN_RIDGE) * max(n_centers / BASE_SIZE, 1))
    # On very few rows, no gain would outweigh the full penalties.
    return Penalties(
        ridge, *(strength * min(n_rows / MIN_SAMPLE_SIZE, 1) ** 2 for strength in neuron_penalties)
    )
