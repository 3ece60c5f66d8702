"""A small simulator of sonar echoes."""

import numpy as np
from scipy.fft import irfft, rfft, rfftfreq
from scipy.signal import chirp

from .._checks import Array, Seed, check_integer, make_generator

ECHO_LENGTH = 4096
BAND = (0.05, 0.45)  # cycles per sample


def make_sonar_echoes(
    n_samples: int = 208, *, snr_db: tuple[float, float] = (4.0, 15.0), random_state: Seed = None
) -> tuple[Array, Array]:
    """Simulate echoes of a linear FM chirp from cylinders and rocks.

    **These are not measurements.** The waveforms behind :func:`load_sonar` are not public;
    this toy model only exercises a pipeline from waveform to label, and accuracy on it says
    nothing about real sonar.

    The chirp rises from 0.05 to 0.45 cycles per sample over the whole row, which is what
    :class:`~skgwo.preprocessing.SpectralEnvelope` expects by default. A cylinder returns a
    train of evenly spaced, fading reflections, so its spectrum has regular resonances. A rock
    returns reflections of random delay and strength. White noise is added to both.

    Parameters
    ----------
    n_samples : int, default=208
        Number of echoes, half of each class, in random order.
    snr_db : (low, high), default=(4.0, 15.0)
        Each echo's signal-to-noise ratio is drawn uniformly from this range, in decibels.
    random_state : int, Generator, RandomState or None, default=None
        Source of all draws.

    Returns
    -------
    X : ndarray of shape (n_samples, 4096)
        One waveform per row.
    y : ndarray of shape (n_samples,)
        0 for a rock and 1 for a cylinder, which stands for a mine.
    """
    check_integer("n_samples", n_samples, 1)
    if np.shape(snr_db) != (2,) or not -np.inf < snr_db[0] <= snr_db[1] < np.inf:
        raise ValueError(f"snr_db must be a finite (low, high) pair; got {snr_db!r}.")
    rng = make_generator(random_state)
    y = rng.permutation(np.arange(n_samples) % 2)

    # Twice the length keeps the delayed reflections from wrapping round.
    pulse = rfft(chirp(np.arange(ECHO_LENGTH), BAND[0], ECHO_LENGTH, BAND[1]), 2 * ECHO_LENGTH)
    frequencies = rfftfreq(2 * ECHO_LENGTH)
    X = np.empty((n_samples, ECHO_LENGTH))
    for row, is_cylinder in zip(X, y, strict=True):
        delays, strengths = (
            _draw_cylinder_reflections(rng) if is_cylinder else _draw_rock_reflections(rng)
        )
        response = strengths @ np.exp(-2j * np.pi * np.outer(delays, frequencies))
        echo = irfft(pulse * response)[:ECHO_LENGTH]
        noise_level = 10 ** (-rng.uniform(*snr_db) / 20)
        row[:] = echo / echo.std() + noise_level * rng.standard_normal(ECHO_LENGTH)
    return X, y


def _draw_cylinder_reflections(rng: np.random.Generator) -> tuple[Array, Array]:
    # The time that a wave takes round the shell varies with the aspect angle.
    laps = np.arange(4)
    return laps * rng.uniform(12, 16), rng.uniform(0.25, 0.6) ** laps


def _draw_rock_reflections(rng: np.random.Generator) -> tuple[Array, Array]:
    return np.append(0, rng.uniform(2, 40, 6)), np.append(1, rng.normal(0, 0.3, 6))
