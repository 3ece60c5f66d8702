import numpy as np
import pytest
from numpy.testing import assert_array_equal

from skgwo.datasets import load_sonar, make_sonar_echoes


def test_sonar_matches_the_uci_copy():
    sonar = load_sonar()
    assert sonar.data.shape == (208, 60)
    assert sonar.data.sum() == pytest.approx(3510.8897, abs=1e-8)
    assert list(sonar.target_names[sonar.target]) == ["rock"] * 97 + ["mine"] * 111
    assert "Gorman" in sonar.DESCR and "CC BY 4.0" in sonar.DESCR and sonar.frame is None


def test_subsets_partition_the_rows():
    train = load_sonar(subset="train")
    test = load_sonar(subset="test")
    assert np.bincount(train.target).tolist() == [55, 49]
    assert np.bincount(test.target).tolist() == [42, 62]
    assert len(np.unique(np.vstack((train.data, test.data)), axis=0)) == 208
    with pytest.raises(ValueError, match="subset"):
        load_sonar(subset="validation")


def test_frames_hold_the_same_data(sonar):
    bunch = load_sonar(as_frame=True)
    assert list(bunch.frame.columns) == [*bunch.feature_names, "target"]
    assert_array_equal(bunch.frame, np.column_stack(sonar))


def test_echoes_have_the_requested_noise():
    clean, y = make_sonar_echoes(6, snr_db=(300, 300), random_state=0)
    noisy, _ = make_sonar_echoes(6, snr_db=(10, 10), random_state=0)
    snr = 10 * np.log10(clean.var(axis=1) / (noisy - clean).var(axis=1))
    assert snr == pytest.approx(10, abs=0.4)
    assert y.sum() == 3
