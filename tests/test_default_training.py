"""Data about which training must guess, at the default settings and on ten data seeds each."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import RidgeCV
from sklearn.metrics import mean_pinball_loss, recall_score, roc_auc_score, root_mean_squared_error

import skgwo
from skgwo import GWORBFClassifier, GWORBFRegressor
from skgwo.export import to_c, to_onnx
from skgwo.inspection import describe_neurons

SEEDS = range(10)


@pytest.fixture(params=SEEDS)
def rng(request):
    return np.random.default_rng(request.param)


def compute_test_r2(X, y, train_size, model=None):
    model = model or GWORBFRegressor(random_state=0)
    return model.fit(X[:train_size], y[:train_size]).score(X[train_size:], y[train_size:])


def make_imbalanced_table(rng, row_count):
    X = pd.DataFrame(rng.normal(size=(row_count, 4))).add_prefix("x")
    return X, rng.random(row_count) < expit(2.2 * X["x0"] + 1.5 * X["x1"] - 6.2)


def test_class_weight_does_not_leak_through_a_noise_category(rng):
    X, y = make_imbalanced_table(rng, 15_000)
    with_noise = X.assign(noise=[f"n{code}" for code in rng.integers(500, size=15_000)])
    scores = []
    for table in (X, with_noise):
        model = GWORBFClassifier(class_weight="balanced", random_state=0)
        log_odds = model.fit(table[:5000], y[:5000]).decision_function(table[5000:])
        scores.append([roc_auc_score(y[5000:], log_odds), recall_score(y[5000:], log_odds > 0)])
    (clean_auc, _), (auc, recall) = scores
    assert model.feature_importances_[-1] == 0 and auc > clean_auc - 0.02 and recall > 0.75


@pytest.mark.parametrize("store_count", [30, 200])
def test_stores_given_by_coordinates_keep_their_effects(store_count, rng):
    store = rng.integers(store_count, size=4000)
    coordinates = rng.uniform([35, -120], [48, -75], (store_count, 2)).round(4)
    X = np.c_[coordinates[store], rng.normal(size=4000)]
    y = rng.normal(size=store_count)[store] + X[:, 2] / 2 + rng.normal(0, 0.1, 4000)
    assert compute_test_r2(X, y, 3000) > 0.93


def test_hour_as_sine_and_cosine_keeps_its_peaks(rng):
    hour = rng.integers(24, size=4000)
    X = np.c_[np.sin(hour * np.pi / 12), np.cos(hour * np.pi / 12), rng.normal(size=4000)]
    peaks = np.exp(-((hour - 8.0) ** 2)) + np.exp(-((hour - 17.0) ** 2))
    assert compute_test_r2(X, 3 * peaks + rng.normal(0, 0.1, 4000), 3000) > 0.93


@pytest.mark.parametrize("decimals", [2, 9])
def test_new_subjects_without_groups_match_boosting(decimals, rng):
    subject = np.arange(420 * 9) // 9
    subject_effect, *traits = rng.normal(size=(6, 420))[:, subject]
    X = np.c_[np.transpose(traits).round(decimals), rng.normal(size=len(subject))]
    y = X[:, 0] + X[:, -1] + subject_effect + rng.normal(0, 0.3, len(subject))
    boosting = HistGradientBoostingRegressor(random_state=0)
    assert compute_test_r2(X, y, 1080) > compute_test_r2(X, y, 1080, boosting)


def test_integer_weights_keep_the_auc_of_the_unweighted_fit(rng):
    X = rng.integers(1, 6, size=(3400, 12))
    y = rng.random(3400) < expit((X[:, :4] - 3) @ [0.9, -0.7, 0.6, 0.5])

    def predict_log_odds(rows, weights=None):
        model = GWORBFClassifier(random_state=0).fit(X[rows], y[rows], weights)
        return model.decision_function(X[400:])

    rows = np.arange(400)
    expected = predict_log_odds(rows)
    for weight in (2, 10):
        assert_array_equal(predict_log_odds(rows, np.full(400, weight)), expected)
    weights = np.where(y[rows], 5, 1)
    actual = predict_log_odds(rows, weights)
    assert roc_auc_score(y[400:], actual) > roc_auc_score(y[400:], expected) - 0.03
    assert_array_equal(predict_log_odds(rows.repeat(weights)), actual)


def make_window_features(rng, recording_count):
    """Return the minimum, maximum, mean and deviation of windows that overlap by three quarters."""
    tables = []
    time = np.arange(1000)[:, None]
    for recording in range(recording_count):
        activity = recording % 4
        amplitude = (100 + 50 * activity) * rng.lognormal(0, 0.3, 3)
        signal = amplitude * np.sin(time * rng.uniform(0.1, 0.4, 3)) + rng.normal(0, 60, 3)
        counts = rng.normal(signal, 40).round()
        windows = np.lib.stride_tricks.sliding_window_view(counts, 64, axis=0)[::16]
        tables.append(np.c_[windows.min(2), windows.max(2), windows.mean(2), windows.std(2)])
    return np.vstack(tables), np.arange(recording_count).repeat(len(windows)) % 4


@pytest.mark.filterwarnings("error")
def test_extremes_of_overlapping_windows_are_not_ids(rng):
    model = GWORBFClassifier(random_state=0).fit(*make_window_features(rng, 40))
    assert model.network_.features.lookups == ()
    X_new, y_new = make_window_features(rng, 100)
    assert model.score(X_new, y_new) > 0.25 and np.mean(model.score_samples(X_new) < 0.01) < 0.2


@pytest.mark.parametrize("frequency", ["MS", "ME"])
def test_months_follow_the_calendar(frequency, rng):
    dates = pd.date_range("2005", periods=240, freq=frequency).repeat(5)
    y = rng.permutation(12)[dates.month - 1] + rng.normal(0, 0.1, 1200)
    assert compute_test_r2(pd.DataFrame({"date": dates}), y, 900) > 0.99


def test_hours_follow_daylight_saving_time(rng):
    seconds = 1_640_995_200 + rng.integers(2 * 365 * 86_400, size=4000)
    times = pd.to_datetime(seconds, unit="s", utc=True).tz_convert("America/New_York")
    y = np.exp(-((times.hour - 8.0) ** 2)) + rng.normal(0, 0.01, 4000)
    assert compute_test_r2(pd.DataFrame({"time": times}), y, 3000) > 0.99


def test_a_rare_category_with_a_large_effect_is_learned(rng):
    code = np.append([7, 7, 7], rng.integers(7, size=997))
    X = pd.DataFrame({"kind": [f"k{value}" for value in code], "x": rng.normal(size=1000)})
    y = 100 + 900 * (code == 7) + 5 * X["x"] + rng.normal(0, 5, 1000)
    predictions = GWORBFRegressor(random_state=0).fit(X, y).predict(X)
    assert predictions[:3].mean() == pytest.approx(1000, abs=50)
    assert root_mean_squared_error(y[3:], predictions[3:]) < 6


def test_a_high_frequency_feature_stays_active(rng):
    X = rng.random((4000, 10))
    y = 6 * X[:, 0] + np.cos(8 * np.pi * X[:, 1]) + rng.normal(0, 0.1, 4000)
    model = GWORBFRegressor(random_state=0).fit(X[:3000], y[:3000])
    assert root_mean_squared_error(y[3000:], model.predict(X[3000:])) < 0.2


@pytest.mark.parametrize(("sign", "noise"), [(1, 0.2), (-1, 0.03)])
def test_quantile_band_holds_for_the_smallest_amounts(sign, noise, rng):
    X = rng.normal(size=(8000, 5))
    median = np.exp(4 + 1.2 * X[:, 0] + 0.6 * X[:, 1])
    y = sign * median * rng.lognormal(0, noise, 8000)
    test = 3000 + np.flatnonzero(median[3000:] < np.quantile(median, 0.4))
    band = []
    for quantile in (0.05, 0.95):
        ours, boosting = (
            make(loss="quantile", quantile=quantile, random_state=0)
            .fit(X[:3000], y[:3000])
            .predict(X[test])
            for make in (GWORBFRegressor, HistGradientBoostingRegressor)
        )
        assert mean_pinball_loss(y[test], ours, alpha=quantile) < mean_pinball_loss(
            y[test], boosting, alpha=quantile
        )
        band.append(ours)
    assert np.mean((band[0] <= y[test]) & (y[test] <= band[1])) == pytest.approx(0.9, abs=0.05)


def test_twelve_rows_of_a_linear_target_score_near_ridge():
    scores = []
    for rng in map(np.random.default_rng, SEEDS):
        X = rng.normal(size=(1012, 3))
        y = X @ [2, -1, 0.5] + rng.normal(0, 0.4, 1012)
        scores.append([compute_test_r2(X, y, 12), compute_test_r2(X, y, 12, RidgeCV())])
    ours, ridge = np.transpose(scores)
    assert ours.mean() > ridge.mean() - 0.06 and ours.min() > 0.75


def test_a_small_sample_widens_its_range_without_changing_sign():
    X = np.c_[1:13, -12:0] * 1.0
    network = GWORBFRegressor(random_state=0).fit(X, X[:, 0] - 6).network_
    assert network.limits.ravel() == pytest.approx([-5 - 3.3, 6 + 3.3])
    assert [*network.features.low, *network.features.high] == pytest.approx([0, -15.3, 15.3, 0])


@pytest.mark.parametrize("seed", range(2))
def test_auto_size_finds_sharp_thresholds(seed):
    X = np.random.default_rng(seed).normal(size=(4000, 12))
    y = (X[:, :3] > -0.8).all(axis=1) + 2 * (X[:, 3:5] < 0.5).all(axis=1)
    model = GWORBFClassifier("auto", random_state=0).fit(X[:2000], y[:2000])
    assert model.score(X[2000:], y[2000:]) > 0.99


def test_inactive_columns_leave_no_value_in_any_format(rng, tmp_path):
    X = pd.DataFrame({"x": rng.normal(size=601), "constant": 987_654_321})
    X["email"] = rng.choice([f"user{index}@example.org" for index in range(15)], 601)
    X["number"] = rng.integers(10**8, 10**9, 601)
    X["listed"] = pd.Categorical(rng.choice(rng.integers(10**8, 10**9, 15), 601))
    model = GWORBFRegressor(random_state=0).fit(X, X["x"] + rng.normal(0, 0.1, 601))
    inactive = X.columns[model.feature_importances_ == 0]
    assert len(inactive) >= 3

    skgwo.save(model, tmp_path / "model.json")
    content = b"".join(
        [
            (tmp_path / "model.json").read_bytes(),
            pickle.dumps(model),
            to_c(model).encode(),
            to_c(model, dtype="int16").encode(),
            to_onnx(model, score_samples=True).SerializeToString(),
        ]
    )
    for value in set(X[inactive].to_numpy().ravel()):
        assert str(value).encode() not in content
        assert isinstance(value, str) or np.float64(value).tobytes() not in content


def test_neuron_descriptions_give_observed_rates_under_class_weight(rng):
    X = pd.DataFrame({"flag": rng.random(3000) < 0.2})
    y = rng.random(3000) < np.where(X["flag"], 0.2, 0.01)
    table = describe_neurons(GWORBFClassifier(class_weight="balanced", random_state=0).fit(X, y))
    rates = {int(text.split("%")[0]) for text in table["its_rows"][table["votes_for"]]}
    assert rates == {round(100 * y[X["flag"]].mean())}
