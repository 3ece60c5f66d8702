"""`FilterBankFeatures` and `make_windows`, in Python."""

import json
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import make_fast_classifier, make_fast_regressor, make_tones
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import freqz
from sklearn import config_context
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import skgwo
from skgwo.inspection import contributions, describe_neurons
from skgwo.plotting import FilterBankDisplay, WaterfallDisplay
from skgwo.preprocessing import FilterBankFeatures, make_windows
from skgwo.preprocessing._filters import list_filters
from skgwo.preprocessing._forward_selection import RESIDUAL_FLOOR, RIDGE, ForwardSelector


@parametrize_with_checks([FilterBankFeatures(4)])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.fixture(scope="module")
def model():
    bank = FilterBankFeatures(8, n_segments=4, sample_rate=50, channel_names=["noise", "gyro_x"])
    return make_pipeline(bank, make_fast_classifier()).fit(*make_tones())


def run_recursion(samples, band_shift, low_shift, is_band):
    band, low = 0, samples[0]
    for sample in samples:
        band += (sample - low - band) * 2.0**-band_shift
        low += band * 2.0**-low_shift
        yield band if is_band else low


def test_every_filter_is_the_documented_recursion_and_is_stable():
    samples = 5 + np.random.default_rng(0).normal(size=200)
    for bank_filter in list_filters(65_535):
        expected = list(run_recursion(samples, *bank_filter))
        np.testing.assert_allclose(bank_filter.compute_output(samples), expected, atol=1e-8)
        assert abs(np.roots(bank_filter.coefficients[1])).max(initial=0) < 1


def test_features_are_the_named_statistics():
    X, y = make_tones()
    bank = FilterBankFeatures(100, n_segments=4, max_filters=50).fit(X, y)
    assert len(set(bank.statistics_)) == 5
    for index, actual in enumerate(bank.transform(X[:1])[0]):
        median = np.sort(X[:, bank.channels_[index]], axis=None)[(X[:, 0].size - 1) // 2]
        samples = X[0, bank.channels_[index]] - median
        outputs = np.array([*run_recursion(samples, *bank.filters_[index])])
        outputs = outputs[slice(*bank.intervals_[index])]
        levels = outputs + median * (bank.filters_[index, 2] == 0)
        expected = {
            "mean": levels.mean(),
            "mean magnitude": abs(outputs).mean(),
            "maximum": levels.max(),
            "minimum": levels.min(),
            "fraction above": np.mean(outputs > bank.thresholds_[index]),
        }
        assert actual == pytest.approx(expected[bank.statistics_[index]], abs=1e-6)


def test_the_bands_end_at_half_power(model):
    bank = model[0]
    for _, bank_filter, (index, *_) in bank._iter_filters():
        peak = abs(freqz(*bank_filter.coefficients, 4096, include_nyquist=True)[1]).max()
        edges = [edge for edge in bank.bands_[index] if 0 < edge < 24.99]
        gains = abs(freqz(*bank_filter.coefficients, edges, fs=50)[1])
        np.testing.assert_allclose(gains, peak / 2**0.5, rtol=0.02)


@given(st.integers(0, 2**32 - 1), st.integers(1, 3))
def test_selection_is_greedy_in_wilks_lambda(seed, n_targets):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(12, 40)).astype(np.float32)
    targets = values[:4].T @ rng.normal(size=(4, n_targets)) + rng.normal(size=(40, n_targets))
    selector = ForwardSelector(targets, np.ones(40, bool), 5, 12)
    selector.add_candidates(values, np.arange(12).repeat(4).reshape(12, 4))
    centered = targets - targets.mean(axis=0)
    standardized = (values - values.mean(axis=1, keepdims=True)) / values.std(axis=1)[:, None]
    standardized /= 40**0.5
    total = centered.T @ centered
    total += RESIDUAL_FLOOR * np.trace(total) / n_targets * np.eye(n_targets)

    def compute_determinant(rows):
        gram = standardized[rows] @ standardized[rows].T + RIDGE * np.eye(len(rows))
        products = standardized[rows] @ centered
        return np.linalg.det(total - products.T @ np.linalg.solve(gram, products))

    selected = selector.keys[:, 0].tolist()
    for count in range(5):
        others = set(range(12)) - set(selected[:count])
        best = min(compute_determinant([*selected[:count], row]) for row in others)
        assert compute_determinant(selected[: count + 1]) == pytest.approx(best, rel=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_a_short_burst_is_located_in_channel_time_and_frequency(seed):
    rng = np.random.default_rng(seed)
    y = np.arange(300) % 2
    X = rng.normal(size=(300, 3, 256))
    X[:, 2, 160:192] += y[:, None] * np.sin(0.7 * np.arange(32) + rng.uniform(0, 7, (300, 1)))
    bank = FilterBankFeatures(1).fit(X, y)
    assert bank.channels_ == [2] and bank.n_segments_ >= 4
    start, stop = bank.intervals_[0]
    assert min(stop, 192) - max(start, 160) >= (stop - start) / 2
    assert bank.bands_[0, 0] < 0.7 / (2 * np.pi) < bank.bands_[0, 1]


def test_groups_expose_intervals_that_only_memorize_recordings():
    counts = []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        groups = np.arange(60).repeat(5)
        y = groups % 2
        X = rng.normal(size=(60, 64))[groups] * (1 + 0.3 * y[:, None])
        X += 0.01 * rng.normal(size=X.shape)
        counts.append([FilterBankFeatures(4).fit(X, y, g).n_segments_ for g in (groups, None)])
    grouped, ungrouped = np.log2(counts).mean(axis=0)
    assert grouped + 1 < ungrouped


@pytest.mark.parametrize("max_filters", [1, 3])
def test_max_filters_is_respected(max_filters):
    bank = FilterBankFeatures(12, max_filters=max_filters, n_segments=4).fit(*make_tones())
    assert len(bank.channels_) == 12
    assert len(np.unique(np.c_[bank.channels_, bank.filters_], axis=0)) == max_filters


def test_units_labels_and_a_constant_channel_do_not_matter():
    X, y = make_tones()
    expected = FilterBankFeatures(6).fit(X, y)
    changed = np.concatenate((X * 2.0**-30 + 1, np.full_like(X[:, :1], 7)), axis=1)
    original = changed.copy()
    actual = FilterBankFeatures(6).fit(changed, np.array(["b", "a", "c"])[y])
    assert (actual.get_feature_names_out() == expected.get_feature_names_out()).all()
    assert (changed == original).all()
    assert np.isfinite(FilterBankFeatures().fit_transform(0 * X, y)).all()


def test_one_channel_may_be_two_dimensional():
    X, y = make_tones()
    expected = FilterBankFeatures(4).fit_transform(X[:, 1:], y)
    for table in (X[:, 1], pd.DataFrame(X[:, 1]).add_prefix("t"), X[:, 1].tolist()):
        np.testing.assert_array_equal(FilterBankFeatures(4).fit_transform(table, y), expected)


def test_names_give_the_channel_band_statistic_and_interval():
    bank = FilterBankFeatures(1, sample_rate=50, channel_names=["noise", "gyro_x"])
    bank.fit(*make_tones())
    bank.channels_[0], bank.filters_[0], bank.statistic_indices_[0] = 1, (0, 0, 0), 1
    bank.intervals_[0] = 0, 64
    assert bank.get_feature_names_out() == ["gyro_x, 0 to 25 Hz, mean magnitude, 0 to 1.3 s"]
    bank.set_params(sample_rate=None, channel_names=None)
    expected = "channel 1, 0 to 0.5 cycles/sample, mean magnitude, samples 0 to 64"
    assert bank.get_feature_names_out() == [expected]


def test_regression_recovers_an_amplitude():
    rng = np.random.default_rng(0)
    y = rng.uniform(1, 5, 300)
    X = y[:, None] * np.sin(np.arange(100) / 2 + rng.uniform(0, 7, (300, 1)))
    X += rng.normal(size=X.shape)
    pipeline = make_pipeline(FilterBankFeatures(8), make_fast_regressor()).fit(X[:200], y[:200])
    assert pipeline.score(X[200:], y[200:]) > 0.95


def test_searches_route_groups():
    X, y = make_tones()
    groups = np.arange(len(y)) // 6
    pipeline = make_pipeline(FilterBankFeatures(6), make_fast_classifier())
    assert cross_val_score(pipeline, X, y, cv=3).mean() > 0.9
    with config_context(enable_metadata_routing=True):
        search = GridSearchCV(
            pipeline, {"filterbankfeatures__n_features": [3, 6]}, cv=GroupKFold(2)
        )
        assert search.fit(X, y, groups=groups).best_score_ > 0.9


def test_inspection_reports_the_features(model):
    X = make_tones(1)[0][:10]
    names = list(model[0].get_feature_names_out())
    values = contributions(model, X, by="column")[0]
    assert set(names) <= set(values.columns)
    np.testing.assert_allclose(values.sum(axis=1), model.decision_function(X)[:, 0], atol=1e-8)
    assert "gyro_x" in describe_neurons(model).to_string()
    labels = WaterfallDisplay.from_estimator(model, X[:1], background=X).ax_.get_yticklabels()
    assert any("gyro_x" in label.get_text() for label in labels)


def test_the_display_has_a_rectangle_per_feature(model):
    bank = model[0]
    window = make_tones()[0][0]
    display = FilterBankDisplay.from_estimator(bank, window, channel="gyro_x")
    boxes = np.array([patch.get_bbox().extents for patch in display.ax_.patches])
    np.testing.assert_allclose(boxes[:, ::2], bank.intervals_[bank.channels_ == 1] / 50)
    np.testing.assert_allclose(boxes[:, 3], bank.bands_[bank.channels_ == 1, 1])
    np.testing.assert_array_equal(display.waveform_ax_.lines[0].get_ydata(), window[1])
    with pytest.raises(ValueError, match="channel must be an index or one of"):
        FilterBankDisplay.from_estimator(bank, window, channel=2)


def test_a_saved_pipeline_predicts_the_same(model, tmp_path):
    skgwo.save(model, tmp_path / "model.json")
    loaded = skgwo.load(tmp_path / "model.json")
    X = make_tones(1)[0]
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert (loaded[0].get_feature_names_out() == model[0].get_feature_names_out()).all()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("channels_", 2),
        ("channels_", -1),
        ("statistic_indices_", 5),
        ("intervals_", [0, 65]),
        ("intervals_", [3, 3]),
        ("filters_", [0, -9, 1]),
    ],
)
def test_a_corrupt_filter_bank_is_rejected(name, value, model, tmp_path):
    skgwo.save(model, path := tmp_path / "model.json")
    document = json.loads(path.read_text())
    document["steps"][0]["attributes"][name]["values"][0] = value
    path.write_text(json.dumps(document))
    with pytest.raises(ValueError, match="invalid channel, filter, statistic or interval"):
        skgwo.load(path)


def test_bad_windows_are_named(model):
    X, y = make_tones()
    with_gap = X.copy()
    with_gap[3, 1, 7] = np.nan
    for windows, message in (
        (X[:, :, :60], "2 channels and 60 timesteps, but in fit they had 2 and 64"),
        (X[:, :1], "1 channels and 64 timesteps"),
        (X.transpose(0, 2, 1), "axes are swapped"),
        (with_gap, "NaN or infinity, first in window 3, channel 1, timestep 7"),
        ([X[0], X[1, :, :9]], "ragged"),
        (X[None], r"must have shape \(n_windows"),
    ):
        with pytest.raises(ValueError, match=message):
            model.predict(windows)
    with pytest.raises(ValueError, match="axes are swapped"):
        FilterBankFeatures().fit(X.transpose(0, 2, 1), y)
    with pytest.raises(ValueError, match="above the limit of 250 channels and 65,535"):
        FilterBankFeatures().fit(np.zeros((2, 65_536)), [0, 1])
    with pytest.raises(ValueError, match="2 unique names"):
        FilterBankFeatures(channel_names=["a", "a"]).fit(X, y)


def test_candidates_are_not_all_in_memory(monkeypatch):
    monkeypatch.setattr("skgwo.preprocessing._interval_search.MAX_CACHE_BYTES", 2**16)
    X = np.random.default_rng(0).normal(size=(200, 8, 64))
    tracemalloc.start()
    FilterBankFeatures(4, n_segments=16).fit(X, np.arange(200) % 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    n_candidates = 8 * len(list_filters(64)) * 5 * 42
    assert peak < 0.5 * 4 * len(X) * n_candidates


@given(st.lists(st.integers(5, 30), min_size=1, max_size=4), st.integers(1, 5), st.integers(1, 7))
def test_windows_are_the_slices_of_each_recording(lengths, n_timesteps, step):
    rng = np.random.default_rng(0)
    recordings = [rng.normal(size=(length, 2)) for length in lengths]
    labels = [f"label {index}" for index in range(len(lengths))]
    expected = [
        (recording[start : start + n_timesteps].T.tolist(), labels[index], index)
        for index, recording in enumerate(recordings)
        for start in range(0, len(recording) - n_timesteps + 1, step)
    ]
    actual = make_windows(recordings, labels, n_timesteps, step=step)
    assert list(zip(*(part.tolist() for part in actual), strict=True)) == expected


def test_a_long_frame_may_interleave_recordings_and_change_labels():
    frame = pd.DataFrame({"who": ["b", "a"] * 6, "z": [5, 1, 3, 9, 4, 2, 8, 7, 6, 0, 1, 3]})
    frame["activity"] = ["sit"] * 6 + ["run"] * 6
    X, y, groups = make_windows(frame, "activity", 2, recording_column="who")
    assert X.tolist() == [[[5, 3]], [[6, 1]], [[1, 9]], [[0, 3]]]
    assert (y.tolist(), groups.tolist()) == (["sit", "run"] * 2, ["b", "b", "a", "a"])
    frame["time"] = range(12)
    with pytest.raises(ValueError, match=r"\['time'\].*channels="):
        make_windows(frame, "activity", 2, recording_column="who")
    selected = make_windows(frame, "activity", 2, recording_column="who", channels=["z"])
    assert (selected[0] == X).all()
    in_polars = make_windows(
        pl.from_pandas(frame), "activity", 2, recording_column="who", channels=["z"]
    )
    assert all((a == b).all() for a, b in zip(in_polars, selected, strict=True))


def test_continuous_targets_are_averaged():
    _, y, _ = make_windows([np.zeros(6)], [[0.5, 1.5, np.nan, 1, 2, 5]], 2)
    assert y.tolist() == [1, 3.5]


@pytest.mark.parametrize(
    ("recordings", "labels", "message"),
    [
        ([np.zeros((9, 2)), np.zeros((9, 3))], [0, 1], "different channel counts"),
        ([np.zeros((3, 90))], [0], "axes are swapped"),
        ([[[1, 2], [3]]], [0], "Recording 0 is ragged"),
        ([[1, 2, np.nan, 4]], [0], "NaN or infinity, first at sample 2"),
        ([[[1, 2], [3, np.inf]] * 2], [0], "NaN or infinity, first at sample 1"),
        ([np.zeros(9)], [0, 1], "one per recording"),
        ([np.zeros(9)], [[0, 1]], "has 9 samples"),
        ([np.zeros(4)], [[0, 1, 0, 1]], "one label throughout"),
    ],
)
def test_bad_recordings_are_named(recordings, labels, message):
    with pytest.raises(ValueError, match=message):
        make_windows(recordings, labels, 4)


def test_a_short_recording_is_reported():
    with pytest.warns(UserWarning, match=r"give no window: \[0\]"):
        assert make_windows([np.zeros(3), np.zeros(4)], [0, 1], 4)[2].tolist() == [1]
