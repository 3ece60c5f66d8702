"""Exported integer C, compiled and run against Python."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from c_programs import append_extremes, assert_close_in_integers, run_integer_models, run_on_avr
from helpers import make_fast_classifier, make_fast_regressor, make_level_table, make_messy_table
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.model_selection import KFold

import skgwo
from skgwo import GWORBFClassifier
from skgwo.__main__ import main
from skgwo.datasets import load_sonar
from skgwo.export import to_c, to_int16

pytestmark = pytest.mark.filterwarnings("ignore:The high-cardinality", "ignore:Many values")


def generate_table_cases():
    X, y = make_messy_table(400)
    new = make_messy_table(100, seed=1)[0].replace("Oslo", "Kiel")
    yield make_fast_regressor(linear_term=True).fit(X, y), new
    yield make_fast_classifier().fit(X, y > 3), new
    yield make_fast_classifier().fit(X[["town", "kind"]], y > 3), new[["town", "kind"]]
    yield make_fast_classifier().fit(X[["name"]], y > 2), new[["name"]]
    X, y = make_level_table(1500)
    new = make_level_table(300)[0].replace({"s3": "new", 5: 6})
    rng = np.random.default_rng(0)
    new = new.mask(rng.random(new.shape) < 0.05)
    yield make_fast_regressor().fit(X, y), new
    yield make_fast_regressor(loss="poisson").fit(X, rng.poisson(np.exp(y.clip(upper=4)))), new
    yield make_fast_regressor(loss="quantile", quantile=0.9).fit(X, y), new
    X, new = (part.assign(home=999 * part["home"] + 90_000) for part in (X, new))
    yield make_fast_classifier().fit(X, y.round().clip(0, 3)), new
    days = pd.DataFrame({"day": pd.date_range("1960-01-01", periods=9000)})
    yield make_fast_regressor().fit(days[:8000], days["day"][:8000].dt.day_of_week > 4), days[::9]
    X = np.c_[10 * rng.integers(-3, 4, 300), rng.integers(5, size=300) / 4, rng.random(300)]
    model = make_fast_regressor(categorical_features=[0, 1]).fit(X, np.sin(X).sum(axis=1))
    yield model, X + np.array([10, 0.25, 0])
    X = rng.normal(size=(900, 40))
    model = GWORBFClassifier(random_state=0).fit(X, (X[:, :3] > -0.5).all(axis=1))
    yield model, X
    wide = sparse.random_array((100, 300), density=0.02, rng=0, format="csr")
    yield make_fast_classifier(linear_term=True).fit(wide, np.arange(100) % 2), 2 * wide[:30]


@pytest.fixture(scope="module")
def cases():
    return list(generate_table_cases())


@pytest.mark.parametrize("language", ["c", "c++"])
def test_tables_and_losses(language, cases, tmp_path):
    rng = np.random.default_rng(0)
    named = {f"m{i}": (m, append_extremes(to_int16(m, X), rng)) for i, (m, X) in enumerate(cases)}
    for (model, X), actual in zip(
        cases, run_integer_models(named, language, tmp_path), strict=True
    ):
        assert_close_in_integers(model, X, actual[: X.shape[0]])


def test_tables_give_the_same_numbers_where_int_has_16_bits(cases, tmp_path):
    rng = np.random.default_rng(0)
    named = {
        f"m{i}": (m, append_extremes(to_int16(m, X)[:10], rng)) for i, (m, X) in enumerate(cases)
    }
    for case, actual in zip(named.values(), run_integer_models(named, "c", tmp_path), strict=True):
        assert_array_equal(run_on_avr(*case, tmp_path), actual)


@settings(max_examples=30)
@given(
    seed=st.integers(0, 999),
    n_columns=st.sampled_from([1, 3, 8, 40]),
    task=st.sampled_from([2, 5, "squared_error", "poisson", "quantile"]),
    setting=st.sampled_from(
        [{}, {"alpha": 3}, {"n_centers": 1}, {"n_centers": 30}, {"strategy": "joint"}]
    ),
    is_scaled=st.booleans(),
)
def test_random_models(seed, n_columns, task, setting, is_scaled, tmp_path_factory):
    rng = np.random.default_rng(seed)
    directory = tmp_path_factory.mktemp("c")
    X = rng.standard_t(rng.choice([3, 30]), (200, n_columns))
    y = np.sin(X[:, 0]) + np.tanh(X @ rng.normal(size=n_columns)) + rng.normal(0, 0.2, 200)
    if is_scaled:
        X = (X + rng.normal(0, 9, n_columns)) * 10.0 ** rng.integers(-6, 7, n_columns)
        X = np.where((X.std(axis=0) > 5) & (rng.random(n_columns) < 0.7), X.round(), X)
    X[::9, -1] = np.nan
    setting = setting | {"scale": is_scaled}
    if isinstance(task, int):
        model = make_fast_classifier(**setting).fit(X, pd.qcut(y, task, labels=False))
    else:
        y = np.c_[np.exp(y), y + 9] * 10.0 ** rng.integers(-6, 12, 2)
        model = make_fast_regressor(
            loss=task, quantile=0.2 if task == "quantile" else None, **setting
        ).fit(X, y)
    rows = append_extremes(to_int16(model, X), rng)
    (actual,) = run_integer_models({"model": (model, rows)}, "c", directory)
    assert_close_in_integers(model, X, actual[:200])
    assert_array_equal(run_on_avr(model, rows[::10], directory), actual[::10])
    if is_classifier(model):
        assert (abs(actual[:, :-1].sum(axis=1) - 255) <= task / 2).all()


def test_integers_pass_as_they_are_and_extremes_act_like_the_edge(tmp_path):
    rng = np.random.default_rng(0)
    X = np.c_[rng.integers(1024, size=300), rng.integers(2, size=300), rng.integers(-9, 0, 300)]
    model = make_fast_regressor().fit(X, X[:, 0] / 500 + X[:, 1] * np.sin(X[:, 2] / 3))
    rows = append_extremes(X, rng)
    values = np.where(rows == -32768, np.nan, rows)
    assert_array_equal(to_int16(model, values), rows)
    (actual,) = run_integer_models({"model": (model, rows)}, "c", tmp_path)
    assert_close_in_integers(model, values, actual)
    with pytest.warns(UserWarning, match=r"\['x1'\] are rounded"):
        to_int16(model, [[5, 0.5, -1]])


def test_the_header_names_each_scale(iris):
    X = iris[0] * [1, 1e-9, 1e9, 1] + [0, 0, 0, 1e6]
    model = make_fast_classifier(scale=True).fit(X, iris[1])
    header = to_c(model, dtype=np.int16)
    rows = to_int16(model, X)
    offset, scale = (
        np.array(re.findall(rf"MODEL_{word}_X\d \((.*)\)", header), float)
        for word in ("OFFSET", "SCALE")
    )
    assert rows.dtype == np.int16 and np.ptp(rows.astype(int), axis=0).min() > 1000
    assert_array_equal(rows, np.round((X - offset) * scale))
    assert not re.search(r"float|double|math|int64", header)


def test_bit_width_depends_on_the_required_precision(sonar):
    assert "have 8 bits" in to_c(GWORBFClassifier(random_state=0).fit(*sonar), dtype="int16")
    X = np.random.default_rng(0).normal(size=(500, 1)) + sonar[0][:, 9:11].repeat(3, 0)[:500] / 5
    assert "have 16 bits" in to_c(make_fast_classifier().fit(X, X[:, 0] > X[:, 1]), dtype="int16")


def test_what_integers_cannot_hold_is_rejected():
    rng = np.random.default_rng(0)
    X, y = make_level_table(1500)
    x = rng.normal(size=(300, 1))
    saved = Path(__file__).parent / "saved_models/v2/table_classifier.model.json"
    later = X["when"] + pd.to_timedelta(7 * 520 * (X.index % 2), unit="D")
    tails = np.where(np.arange(300)[:, None] < 3, 1e7 + x, x)
    for reason, model in {
        "'home' holds ids from": make_fast_regressor().fit(
            X.assign(home=X["home"] + 10**7 * (X["home"] > 9)), y
        ),
        "'when' spans 13.0 years": make_fast_regressor().fit(X.assign(when=later), y),
        "'x0' has too wide a range": make_fast_regressor().fit(tails, np.sin(x[:, 0])),
        "target varies too little": make_fast_regressor().fit(x, 1e11 + x[:, 0]),
        "version 1 or 2": skgwo.load(saved),
    }.items():
        with pytest.raises(ValueError, match=reason):
            to_c(model, dtype="int16")
    with pytest.raises(ValueError, match="dtype must be"):
        to_c(model, dtype="int8")


def test_a_date_beyond_the_ticks_is_reported():
    X, y = make_level_table(1500)
    with pytest.warns(UserWarning, match=r"\['when'\] exceed the range"):
        to_int16(make_fast_regressor().fit(X, y), X[:1].assign(when=pd.Timestamp("1999-01-01")))


def test_the_command_line(iris, tmp_path):
    model = make_fast_classifier().fit(10 * iris[0], iris[1])
    path = tmp_path / "iris.json"
    skgwo.save(model, path)
    main(["export", str(path), "--to", "c", "--dtype", "INT16", "-o", str(tmp_path / "iris.h")])
    assert (tmp_path / "iris.h").read_text() == to_c(model, "iris", dtype="int16")
    with pytest.raises(SystemExit, match="2"):
        main(["export", str(path), "--to", "onnx", "--dtype", "int16", "-o", str(tmp_path / "x")])


@pytest.mark.parametrize("has_classes", [True, False])
def test_a_small_difference_of_large_columns_survives(has_classes, tmp_path):
    large, difference, noise = np.random.default_rng(0).normal(size=(3, 900))
    X = np.c_[large, large + difference / 30]
    y = difference + noise
    model = make_fast_classifier().fit(X, y > 0) if has_classes else make_fast_regressor().fit(X, y)
    (actual,) = run_integer_models({"model": (model, to_int16(model, X))}, "c", tmp_path)
    assert_close_in_integers(model, X, actual)


def test_labels_agree_with_python_on_held_out_real_data(tmp_path):
    cases = {}
    expected = []
    for load in (load_sonar, load_wine, load_breast_cancer, load_digits):
        X, y = load(return_X_y=True)
        for fold, (train, test) in enumerate(KFold(3, shuffle=True, random_state=0).split(X)):
            model = GWORBFClassifier(random_state=fold).fit(X[train], y[train])
            cases[f"{load.__name__}{fold}"] = model, to_int16(model, X[test])
            expected.append(model.predict(X[test]))
    actual = [outputs[:, -1] for outputs in run_integer_models(cases, "fast", tmp_path)]
    # The manual reports 99.95%. Of these 2,752 rows, that is 1.4 and this bound is 5.
    assert np.mean(np.concatenate(actual) == np.concatenate(expected)) > 0.998
