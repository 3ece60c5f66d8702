"""Calendar cycles, fractional ids, intervals and the asinh link, in Python and in every export."""

import numpy as np
import onnx
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from c_programs import assert_close_in_integers, run_integer_models, run_models, run_on_avr
from helpers import make_fast_regressor, run_onnx
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from test_persistence import run_documented_formula

import skgwo
from skgwo._features._encodings import Lookup
from skgwo._parsing._calendar import tabulate_utc_offsets
from skgwo.export import to_c, to_int16, to_onnx

ZONES = ["UTC", "Europe/Berlin", "America/St_Johns", "Asia/Kathmandu", "Australia/Lord_Howe"]


@given(first=st.integers(-(2**30), 2**31), zone=st.sampled_from(ZONES))
def test_phases_agree_with_pandas_in_any_zone(first, zone):
    seconds = first + 1800 * np.arange(20_000) - first % 1800 - np.arange(20_000) % 2
    times = pd.to_datetime(seconds, unit="s", utc=True).tz_convert(zone)
    offsets = tabulate_utc_offsets(times.tz, seconds[0], seconds[1])
    phases = {"hour": times.hour, "weekday": (times.day_of_week + 4) % 7, "month": times.month - 1}
    for kind, expected in phases.items():
        lookup = Lookup(0, kind, np.zeros((25, 1)), utc_offsets=offsets)
        assert_array_equal(lookup.find_levels(seconds * 1.0), expected)


def assert_exports_agree(model, X, rows, directory):
    """Compare the saved file, ONNX and both C headers with Python. `rows` is X in seconds."""
    expected = model.predict(X)
    path = directory / "model.json"
    tolerance = {"atol": 1e-3 * expected.std(), "rtol": 1e-3}
    skgwo.save(model, path)
    loaded = skgwo.load(path)
    assert_array_equal(loaded.predict(X), expected)
    cells = np.where(np.isnan(rows), None, rows).tolist()
    assert_allclose(np.ravel(run_documented_formula(path, cells)), expected, atol=1e-9)
    for compiler in ("c", "fast"):
        (actual,) = run_models({"model": (loaded, rows)}, compiler, directory)
        assert_allclose(actual[:, 0], expected, **tolerance)
    integers = to_int16(loaded, X)
    (actual,) = run_integer_models({"model": (loaded, integers)}, "c", directory)
    assert_close_in_integers(model, X, actual)
    assert_array_equal(run_on_avr(loaded, integers[:40], directory), actual[:40])
    graph = to_onnx(loaded)
    dtype = onnx.helper.tensor_dtype_to_np_dtype(graph.graph.input[0].type.tensor_type.elem_type)
    assert_allclose(run_onnx(graph, X=rows.astype(dtype))[0][:, 0], expected, **tolerance)


def get_kinds(model):
    return {lookup.kind for lookup in model.network_.features.lookups}


@pytest.mark.parametrize("zone", ZONES)
def test_local_cycles_in_every_export(zone, tmp_path):
    rng = np.random.default_rng(0)
    start = pd.Timestamp("2022-01-01", tz=zone)
    times = start + pd.to_timedelta(rng.integers(3 * 365 * 96, size=3000) * 15, "min")
    y = (times.hour == 8) + 1.0 * (times.day_of_week == 2) + times.month % 2
    model = make_fast_regressor(alpha=0.3, linear_term=True).fit(pd.DataFrame({"time": times}), y)
    assert get_kinds(model) == {"hour", "weekday", "month"}

    edges = pd.date_range(start, periods=48, freq="MS")
    X = pd.DataFrame({"time": [*edges, *(edges - pd.Timedelta(seconds=1)), *times[:300], None]})
    rows = (X - pd.Timestamp(0, tz="UTC")).to_numpy() / np.timedelta64(1, "s")
    assert_exports_agree(model, X, rows, tmp_path)
    assert ("LOCAL clock" in to_c(model, dtype="int16")) == (zone != "UTC")
    in_utc = X.assign(time=X["time"].dt.tz_convert("UTC"))
    assert_array_equal(model.predict(in_utc), model.predict(X))


def test_months_across_leap_years_and_centuries_in_every_export(tmp_path):
    dates = pd.date_range("1890", "2010", freq="MS")
    X = pd.DataFrame({"date": dates.append(dates - pd.Timedelta(days=1))})
    y = X["date"].dt.month * 5 % 12 + np.random.default_rng(0).normal(0, 0.3, len(X))
    model = make_fast_regressor(alpha=0.3, linear_term=True).fit(X, y)
    assert get_kinds(model) == {"month"}
    rows = (X - pd.Timestamp(0)).to_numpy() / np.timedelta64(1, "s")
    assert_exports_agree(model, X, rows, tmp_path)


def test_polars_and_arrow_keep_the_time_zone():
    X = pd.DataFrame({"time": pd.date_range("2024", periods=2000, freq="5h", tz="Europe/Berlin")})
    y = X["time"].dt.hour == 8
    for table in (pl.from_pandas(X), pa.Table.from_pandas(X)):
        assert (
            make_fast_regressor().fit(table, y).loss_curve_
            == make_fast_regressor().fit(X, y).loss_curve_
        )


def make_stores():
    rng = np.random.default_rng(0)
    store = rng.integers(40, size=2000)
    X = np.c_[rng.uniform(45, 46, 40).round(4)[store], rng.normal(size=2000)]
    return X, rng.normal(size=40)[store] + X[:, 1] + rng.normal(0, 0.1, 2000)


def make_thresholds():
    X = np.random.default_rng(0).normal(size=(2500, 8)).round(3)
    return X, 1.0 * (X[:, :3] > [0.3, -0.5, 0]).all(axis=1) + (X[:, 3] > 0.5) * (X[:, 4] < 0.2)


@pytest.mark.parametrize(
    ("make_data", "n_centers", "kind"),
    [(make_stores, 9, "id"), (make_thresholds, "auto", "interval")],
)
def test_numeric_lookups_in_every_export(make_data, n_centers, kind, tmp_path):
    X, y = make_data()
    model = make_fast_regressor(n_centers=n_centers, alpha=0.3).fit(X, y)
    assert get_kinds(model) == {kind} and model.score(X, y) > 0.98
    X_new = np.vstack((X[:200], X[:20] + 0.0123, np.full(X.shape[1], np.nan)))
    assert_exports_agree(model, X_new, X_new, tmp_path)

    pipeline = make_pipeline(StandardScaler(), model).fit(X, y)
    assert get_kinds(model) == {kind}
    (actual,) = run_models({"model": (pipeline, X_new)}, "c", tmp_path)
    assert_allclose(actual[:, 0], pipeline.predict(X_new), atol=1e-3)


@pytest.mark.parametrize("transform", [np.exp, np.sinh, lambda y: -1e-6 * np.exp(y)])
def test_asinh_link_in_every_export(transform, tmp_path):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (1000, 2))
    y = transform(4 * X[:, 0] + X[:, 1] + rng.normal(0, 0.1, 1000))
    model = make_fast_regressor(loss="quantile", quantile=0.8, alpha=3).fit(X, y)
    assert model.network_.link == "asinh"
    assert_exports_agree(model, X[:200], X[:200], tmp_path)
