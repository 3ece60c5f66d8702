import numpy as np
import pytest
from helpers import make_fast_classifier
from numpy.testing import assert_allclose
from scipy import signal
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from skgwo.datasets import make_sonar_echoes
from skgwo.preprocessing import SpectralEnvelope


@parametrize_with_checks([SpectralEnvelope()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("snr_db", [100, 4])
@pytest.mark.parametrize(
    ("rate", "band", "n_times", "delay"),
    [(1, (0.05, 0.45), 4096, 0), (48_000, (15_000, 3_000), 9600, 0), (1e6, (1e5, 3e5), 5000, 2000)],
)
def test_envelope_recovers_a_known_response(rate, band, n_times, delay, snr_db):
    taps = [1, 0, 0.3, 0, 0, 0, 0, 0, 0, -0.6]
    pulse = signal.chirp(np.arange(n_times) / rate, band[0], n_times / rate, band[1])
    echo = signal.lfilter(taps, 1, pulse)
    noise = np.random.default_rng(0).normal(
        0, echo.std() / 10 ** (snr_db / 20), n_times + 2 * delay
    )
    times = (delay / rate, (delay + n_times) / rate) if delay else None
    front_end = SpectralEnvelope(frequency_range=band, sample_rate=rate, time_range=times)
    (envelope,) = front_end.fit_transform([np.pad(echo, delay) + noise])
    power = abs(signal.freqz(taps, worN=front_end.frequencies_, fs=rate)[1]) ** 2
    assert np.corrcoef(envelope, power)[0, 1] > (0.995 if snr_db > 50 else 0.95)
    assert envelope.min() >= 0 and envelope.max() == 1


def test_apertures_ignore_energy_off_the_chirp():
    time = np.arange(4096)
    pulse = signal.chirp(time, 0.05, 4096, 0.45)
    early_whistle = 3 * np.cos(2 * np.pi * 0.4 * time) * (time < 1000)
    clean, disturbed, silent, tiny = SpectralEnvelope().fit_transform(
        [pulse, pulse + early_whistle, 0 * pulse, 1e-200 * pulse]
    )
    assert_allclose(disturbed, clean, atol=0.05)
    assert_allclose(tiny, clean)
    assert not silent.any()


def test_pipeline_goes_from_waveform_to_label():
    pipeline = make_pipeline(SpectralEnvelope(), make_fast_classifier())
    assert cross_val_score(pipeline, *make_sonar_echoes(120, random_state=1), cv=3).mean() > 0.85


def test_frequencies_above_nyquist_are_rejected():
    with pytest.raises(ValueError, match=r"frequency_range.*sample_rate"):
        SpectralEnvelope(frequency_range=(1000, 5000)).fit(np.ones((1, 99)))
