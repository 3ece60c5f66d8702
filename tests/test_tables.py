"""Tables with text, missing values, times and names."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import make_fast_classifier, make_fast_regressor, make_messy_table
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import skgwo
from skgwo import GWORBFClassifier, GWORBFRegressor
from skgwo.plotting import NetworkDisplay


@pytest.fixture
def table():
    return make_messy_table(300)


def test_defaults_learn_a_messy_table():
    X, y = make_messy_table(1500)
    assert GWORBFRegressor(random_state=0).fit(X[:800], y[:800]).score(X[800:], y[800:]) > 0.95
    labels = np.where(y > y.median(), "high", "low")
    model = GWORBFClassifier(random_state=0).fit(X[:800], labels[:800])
    assert model.score(X[800:], labels[800:]) > 0.9


def to_polars(X):
    return pl.from_arrow(pa.Table.from_pandas(X))


FORMS = {
    "categories": lambda X: X.astype({"town": "category", "kind": "category"}),
    "objects": lambda X: X.astype(object),
    "nullable": lambda X: X.convert_dtypes(),
    "nanoseconds": lambda X: X.astype({"day": "datetime64[ns]", "wait": "timedelta64[ns]"}),
    "time zone": lambda X: X.assign(day=X["day"].dt.tz_localize("UTC").dt.tz_convert("Etc/GMT+5")),
    "ISO text": lambda X: X.assign(day=X["day"].dt.strftime("%Y-%m-%d %H:%M:%S")),
    "numbers as text": lambda X: X.assign(size=X["size"].map(repr, na_action="ignore")),
    "padded": lambda X: X.assign(town=" " + X["town"].fillna("") + "\t"),
    "polars": to_polars,
    "polars categories": lambda X: to_polars(X).cast({"town": pl.Categorical}),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_form_of_a_column_does_not_matter(form, table):
    X, y = table
    model = make_fast_regressor().fit(X, y)
    other = FORMS[form](X)
    before = pickle.dumps(other)
    assert_array_equal(model.predict(other), model.predict(X))
    assert make_fast_regressor().fit(other, y).loss_curve_ == model.loss_curve_
    assert other.equals(pickle.loads(before))


def test_the_order_of_rows_does_not_matter(table):
    X, y = table
    assert (
        make_fast_regressor().fit(X[::-1], y[::-1]).loss_curve_
        == make_fast_regressor().fit(X, y).loss_curve_
    )


@pytest.mark.parametrize("n_columns", [3, 100])
@pytest.mark.parametrize("scale", [True, False])
def test_missingness_is_a_signal_in_arrays(n_columns, scale):
    rng = np.random.default_rng(0)
    X = np.zeros((400, n_columns))
    y = np.arange(400) % 2
    X[:, 0] = np.where(y, np.nan, rng.normal(size=400))
    X[:, 1] = np.nan
    dense, from_sparse = (
        make_fast_classifier(scale=scale).fit(f(X[:200]), y[:200])
        for f in (np.array, sparse.csr_array)
    )
    assert dense.score(X[200:], y[200:]) == 1
    assert_allclose(
        from_sparse.predict_proba(sparse.csr_array(X)), dense.predict_proba(X), atol=1e-9
    )


def test_a_first_missing_value_acts_like_the_median(sonar):
    X = sonar[0][1:]
    y = sonar[1][1:]
    model = make_fast_classifier().fit(X, y)
    is_missing = np.random.default_rng(0).random(X.shape) < 0.3
    expected = model.predict_proba(np.where(is_missing, np.median(X, axis=0), X))
    assert_array_equal(model.predict_proba(np.where(is_missing, np.nan, X)), expected)


@pytest.mark.parametrize("n_towns", [3, 9])
def test_an_unseen_category_lies_among_the_others(n_towns):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"town": [f"t{i % n_towns}" for i in range(600)], "x": rng.normal(size=600)})
    effects = np.arange(600) % n_towns / (n_towns - 1)
    model = GWORBFRegressor(random_state=0).fit(X, X["x"] + effects + rng.normal(0, 0.1, 600))
    for town in ("new", None):
        assert abs(model.predict(X.assign(town=town)) - X["x"] - 0.5).mean() < 0.3


@pytest.mark.parametrize("name", ["size", "town", "day", "wait", "member", "name"])
def test_a_column_that_is_all_missing_may_have_any_dtype(name, table):
    X, y = table
    model = make_fast_regressor().fit(X, y)
    expected = model.predict(X.assign(**{name: np.nan}))
    for dtype in (
        object,
        "string",
        "category",
        "Int64",
        "boolean",
        "datetime64[ns]",
        "timedelta64[s]",
    ):
        empty = pd.Series([None] * len(X), dtype=dtype)
        assert_array_equal(model.predict(X.assign(**{name: empty})), expected)
    assert_array_equal(model.predict(to_polars(X).with_columns(pl.lit(None).alias(name))), expected)


def test_text_that_was_all_missing_in_training_is_ignored(table):
    X, y = table
    model = make_fast_regressor().fit(X.assign(town=X["town"].where(y > 99)), y)
    assert_array_equal(model.predict(X), model.predict(X.assign(town=None)))


def test_case_and_spaces_match_only_an_unambiguous_category():
    model = make_fast_regressor().fit(pd.DataFrame({"c": ["Oslo", "mb", "MB"] * 9}), [1, 2, 6] * 9)
    values = ["Oslo", " OSLO ", "mb", " mb", "MB", "Mb", "new"]
    oslo, loud, small, padded, large, mixed, new = model.predict(pd.DataFrame({"c": values}))
    assert (loud, padded, mixed) == (oslo, small, new) and len({oslo, small, large, new}) == 4


@pytest.mark.parametrize("n_repeats", [1, 2, 8])
def test_names_neither_overfit_nor_are_stored(n_repeats, tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"name": [f"secret{i // n_repeats}" for i in range(800)], "x": rng.random(800)}
    )
    y = rng.random(800) < 0.5
    for columns in (X, X[["name"]]):
        model = GWORBFClassifier(max_iter=20, random_state=0).fit(columns, y)
        skgwo.save(model, tmp_path / "model.json")
        assert model.score(columns, y) < 0.62
        assert b"secret" not in pickle.dumps(model) + (tmp_path / "model.json").read_bytes()


@pytest.mark.parametrize("chosen", [["code"], [0], [True, False], pd.Index(["code"])], ids=repr)
def test_categorical_features_overrides_the_dtypes(chosen, tmp_path):
    codes = np.arange(200) % 10
    X = pd.DataFrame({"code": codes, "size": pd.Categorical(np.arange(200) // 50)})
    model = make_fast_regressor(categorical_features=chosen).fit(X, codes % 2)
    assert list(model.network_.features.columns) == [0]
    assert_array_equal(
        model.predict(X.astype({"code": float})), model.predict(X.astype({"code": str}))
    )
    skgwo.save(model, tmp_path / "model.json")
    assert skgwo.load(tmp_path / "model.json").fit(X, codes % 2).loss_curve_ == model.loss_curve_


NUMBERS = [str(n / 4) for n in range(40)]


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ([*NUMBERS[:39], "refused"], r"\['refused'\]"),
        ([*map(str, range(39)), "refused"], "refused"),
        ([*NUMBERS[:39], "<0.1"], "<0.1"),
        ([*NUMBERS[:39], "1.2.5"], "1.2.5"),
        ([*NUMBERS[:39], "1,5"], "1,5"),
        ([f"{n + 1} {'kg' if n % 3 else 'lb'}" for n in range(40)], "1 lb"),
        ([f"{'$€'[n % 2]}{n}" for n in range(40)], "[$€]1"),
        ([f"{n + 1},{n + 100}" for n in range(40)], "decimal point or the decimal comma.*1,100"),
        (
            [f"{day % 12 + 1}/02/2024" for day in range(40)],
            "day first or the month first.*1/02/2024",
        ),
        ([f"{day % 28 + 1}/02/2024" for day in range(39)] + ["02/27/2024"], "02/27/2024"),
        ([f"21/03/{day % 31 + 1:02}" for day in range(40)], "which is the year.*21/03/01"),
        ([f"2021-03-04 10:{n:02}:00 CST" for n in range(40)], "10:00:00 CST"),
        ([f"{n + 10}:30" for n in range(40)], "24:30"),
        ([*NUMBERS[:39], "inf"], "infinity"),
        ([*range(39), np.inf], "infinity"),
    ],
)
def test_damaged_columns_are_named(values, named):
    X = pd.DataFrame({"price": values, "town": "Oslo"})
    with pytest.raises(ValueError, match=f"(?=.*'price').*{named}"):
        make_fast_regressor().fit(X, np.arange(40))
    if named != "infinity":
        make_fast_regressor().fit(X.astype("category"), np.arange(40))


@pytest.mark.parametrize("values", [["2", "3", "4", "5more"], ["01", "02", "10", "11"]])
def test_codes_that_look_like_numbers_are_categories(values):
    model = make_fast_regressor().fit(pd.DataFrame({"doors": values * 5}), np.arange(20) % 4)
    assert model.network_.features.columns[0].categories == tuple(values)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"size": "big"}, "'size' must hold numbers.*big"),
        ({"day": 3}, "'day' held a date"),
        ({"day": "01/02/2024"}, "'day' must hold dates"),
        ({"size": -np.inf}, "infinity, in column 'size'"),
    ],
)
def test_wrong_columns_at_predict_are_named(changes, message, table):
    with pytest.raises(ValueError, match=message):
        make_fast_regressor().fit(*table).predict(table[0].assign(**changes))


@pytest.mark.parametrize("chosen", [["other"], [99], [True], "auto", [0.5]])
def test_bad_categorical_features(chosen, table):
    with pytest.raises(ValueError, match="categorical_features must be"):
        make_fast_regressor(categorical_features=chosen).fit(*table)


def test_text_outside_categorical_features_is_an_error(table):
    with pytest.raises(ValueError, match="'town' must hold numbers"):
        make_fast_regressor(categorical_features=None).fit(*table)
    with pytest.raises(ValueError, match=r"'kind' .*categorical_features must name this column"):
        make_fast_regressor(categorical_features=["town"]).fit(*table)


def test_centers_hold_the_users_categories_and_times(table):
    X, y = table
    model = make_fast_regressor().fit(X, y)
    centers = pd.DataFrame(model.centers_, columns=X.columns)
    assert set(centers["town"].dropna()) <= set(X["town"]) and centers["name"].isna().all()
    assert X["day"].min() < pd.to_datetime(centers["day"]).median() < X["day"].max()
    assert model.transform(centers).shape == (9, 9)
    assert NetworkDisplay.from_estimator(model, X, y).points.shape == (300, 2)


@pytest.mark.parametrize(
    "settings", [{"linear_term": True}, {"scale": False}, {"strategy": "joint"}]
)
def test_json_round_trip(settings, table, tmp_path):
    X, y = table
    model = make_fast_regressor(**settings).fit(X, y)
    skgwo.save(model, path := tmp_path / "model.json")
    new = make_messy_table(100, seed=1)[0].replace("Oslo", "Kiel")
    assert_array_equal(skgwo.load(path).predict(new), model.predict(new))
    assert_array_equal(skgwo.load(path).centers_, model.centers_)
    document = json.loads(path.read_text())
    document["lookups"][0]["table"].pop()
    path.write_text(json.dumps(document))
    with pytest.raises(ValueError, match="a row for each category"):
        skgwo.load(path)
