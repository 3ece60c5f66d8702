"""A column means the same however it was typed or reread."""

import datetime
import io
import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import make_fast_classifier, make_fast_regressor, make_messy_table
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import HistGradientBoostingRegressor

import skgwo
from skgwo import GWORBFRegressor

RNG = np.random.default_rng(0)
AMOUNTS = pd.Series(RNG.integers(-300_000, 300_000, 60) / 100)
DAYS = pd.Series(pd.Timestamp("2020-01-01") + pd.to_timedelta(RNG.integers(900, size=60), "D"))
CLOCKS = pd.Series(pd.to_timedelta(RNG.integers(1440, size=60), "min"))
MOMENTS = DAYS + CLOCKS
TIMES = (DAYS + CLOCKS).dt.time
MONTHS, QUARTERS = (DAYS.dt.to_period(period) for period in "MQ")
SWAP = str.maketrans(".,", ",.")
WITH_MISSING = AMOUNTS.mask(AMOUNTS > 2000)


def make_arrow_table(values, kind=None):
    return pa.table({"c": pa.array(values, kind)})


SPELLINGS = {
    "time objects": (CLOCKS, TIMES),
    "polars times": (CLOCKS, pl.DataFrame({"c": TIMES.tolist()})),
    "Arrow times": (CLOCKS, make_arrow_table(TIMES)),
    "Arrow times in pandas": (
        CLOCKS,
        make_arrow_table(TIMES).to_pandas(types_mapper=pd.ArrowDtype),
    ),
    **{form: (CLOCKS, MOMENTS.dt.strftime(form)) for form in ("%H:%M", "%T", "%I:%M %p")},
    "0 days 07:29:38": (CLOCKS * 3 - CLOCKS[0], (CLOCKS * 3 - CLOCKS[0]).astype(str)),
    "1 day, 7:29:38": (CLOCKS * 3, [str(c.to_pytimedelta() * 3) for c in CLOCKS]),
    "1h 30m": (CLOCKS, [f"{t.hour}h {t.minute}m" for t in TIMES]),
    "P0DT7H29M": (CLOCKS, CLOCKS.map(pd.Timedelta.isoformat)),
    **{form: (MONTHS, MONTHS.dt.strftime(form)) for form in ("%Y-%m", "%b %Y", "%m/%Y")},
    "2021Q1": (QUARTERS, QUARTERS.astype(str)),
    **{
        form: (DAYS, DAYS.dt.strftime(form))
        for form in (
            *("%d-%b-%Y", "%b %d, %Y", "%d-%b-%y", "%A, %d %B %Y", "%Y/%m/%d", "%d%b%Y"),
            *("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%m/%d/%y", "%d-%m-%y"),
        )
    },
    **{
        form: (MOMENTS, MOMENTS.dt.strftime(form))
        for form in ("%F %T UTC", "%FT%TZ", "%m/%d/%Y %I:%M:%S %p", "%d.%m.%Y %H:%M")
    },
    "a zone on some rows": (
        MOMENTS,
        [f"{m + pd.Timedelta(hours=5)}+05:00" if i % 2 else str(m) for i, m in MOMENTS.items()],
    ),
    "the year 9999": (
        np.append(DAYS[1:].to_numpy("datetime64[s]"), np.datetime64("9999-12-31", "s")),
        [*DAYS[1:].astype(str), "9999-12-31"],
    ),
    "Arrow dates": (DAYS, make_arrow_table(DAYS.dt.date)),
    **{
        form: (AMOUNTS, AMOUNTS.map(form.format))
        for form in ("{:.2f} €", "$ {:.2f}", "{} kg", "{:,.2f}", "USD {:.2f}", "{}%", "{:+.6e}")
    },
    "(23.02)": (AMOUNTS, [f"(${-a:,.2f})" if a < 0 else f"${a:,.2f}" for a in AMOUNTS]),
    "minus sign": (AMOUNTS, [str(a).replace("-", "\N{MINUS SIGN}") for a in AMOUNTS]),
    "1.234,56 €": (AMOUNTS, [f"{a:,.2f} €".translate(SWAP) for a in AMOUNTS]),
    "1 234,56": (AMOUNTS, [f"{a:_.2f}".translate(SWAP).replace("_", "\xa0") for a in AMOUNTS]),
    "1,230": (AMOUNTS.round(-1), AMOUNTS.round(-1).map("{:,.0f}".format)),
    "decimals": (AMOUNTS, [Decimal(str(a)) for a in AMOUNTS]),
    **{
        f"{gap} as a gap": (WITH_MISSING, WITH_MISSING.astype(object).fillna(gap))
        for gap in ("?", "-", ".", "n.a.", "NULL")
    },
    "? among dates": (DAYS.mask(AMOUNTS > 0), DAYS.astype(str).mask(AMOUNTS > 0, "?")),
    "TRUE": (AMOUNTS > 0, np.where(AMOUNTS > 0, "TRUE", "false")),
}


def to_table(values):
    is_table = isinstance(values, pd.DataFrame | pl.DataFrame | pa.Table)
    return values if is_table else pd.DataFrame({"c": values})


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.filterwarnings("error")
def test_any_spelling_gives_the_clean_result(spelling, tmp_path):
    clean, spelled = map(to_table, SPELLINGS[spelling])
    y = np.sin(np.arange(60))
    expected, model = (make_fast_regressor(max_iter=2).fit(X, y) for X in (clean, spelled))
    assert model.loss_curve_ == expected.loss_curve_ and np.ptp(expected.predict(clean)) > 0
    assert_array_equal(model.predict(clean), expected.predict(clean))
    skgwo.save(model, tmp_path / "model.json")
    loaded = skgwo.load(tmp_path / "model.json")
    alone = [loaded.predict(spelled[row : row + 1])[0] for row in range(60)]
    assert_allclose(alone, expected.predict(clean), atol=1e-9)


@pytest.mark.parametrize(
    ("trained", "later", "named"),
    [
        (DAYS, ["03/04/2021"], "day first or the month first"),
        (DAYS.dt.strftime("%d/%m/%Y"), ["04/13/2021"], "04/13/2021"),
        (AMOUNTS.map("{} kg".format), ["3 lb"], "3 lb"),
        (AMOUNTS, ["1.5K"], "1.5K"),
        (AMOUNTS, ["1.234", "1,5"], "1.234|1,5"),
    ],
)
def test_predict_rejects_what_fit_did_not_determine(trained, later, named):
    with pytest.raises(ValueError, match=f"'c'.*({named})"):
        make_fast_regressor(max_iter=1).fit(to_table(trained), AMOUNTS).predict(to_table(later))


def test_predict_reads_what_is_plain_without_the_fit():
    for clean, spelled in map(SPELLINGS.get, ("$ {:.2f}", "%d/%m/%Y", "%b %d, %Y", "%H:%M")):
        model = make_fast_regressor(max_iter=1).fit(to_table(clean), AMOUNTS)
        assert_array_equal(model.predict(to_table(spelled)), model.predict(to_table(clean)))


@pytest.mark.parametrize(
    "values",
    [
        ["1.0.2", "1.1", "1.10", "2.0", "1.10.12"],
        [f"10.0.{n // 9}.{n}" for n in range(30)],
        [f"192.168.100.{n}" for n in range(96, 130)],
        [*"123456", "7+"],
        [*map(str, range(18, 60)), "60+"],
        [*map(str, range(2, 11)), *"JQKA"],
        [f"{'C' * (n == 7)}{536365 + n}" for n in range(40)],
        [f"{250 + n / 4}" for n in range(40)] + ["V57", "E888"],
        [f"{n // 6 + 1}{'ABCDEF'[n % 6]}" for n in range(42)],
        [f"{10 * n}-{10 * n + 9}" for n in range(25)],
        ["2WD", "4WD"],
        ["+", "-", "0"],
        ["March", "May", "June"],
    ],
    ids=lambda values: values[-1],
)
def test_ordinary_categories_are_never_rejected(values):
    y = np.tile(np.sin(np.arange(len(values)) ** 2), 20)
    model = make_fast_regressor().fit(to_table(values * 20), y)
    assert set(model.network_.features.columns[0].categories) == set(values)


def test_one_warning_names_the_columns_that_cannot_be_learned():
    X, y = make_messy_table(300)
    X["note"] = X["name"] + " said so"
    X["noise"] = [f"n{i % 25}" for i in range(300)]
    with pytest.warns(UserWarning, match=r"\['name', 'note'\] are ignored") as caught:
        make_fast_regressor().fit(X, y)
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize("library", ["pandas", "polars", "arrow"])
def test_the_order_of_categories_is_used(library):
    x = np.random.default_rng(0).random(400)
    labels = [f"bin {n}" for n in np.random.default_rng(1).permutation(100)]
    X = to_table(pd.cut(x, 100, labels=labels))
    X = {
        "pandas": X,
        "polars": pl.DataFrame({"c": pl.Series(X["c"].tolist(), dtype=pl.Enum(labels))}),
        "arrow": pa.Table.from_pandas(X),
    }[library]
    y = np.sin(6 * x)
    assert GWORBFRegressor(random_state=0).fit(X[:100], y[:100]).score(X[100:], y[100:]) > 0.98


def test_an_ordered_category_can_still_stand_out():
    rng = np.random.default_rng(0)
    rank = rng.integers(30, size=1500)
    X = to_table(pd.Categorical(rank, ordered=True)).mask(rng.random((1500, 1)) < 0.1)
    y = np.where(X["c"].isna(), 5, rank / 10 + rank % 2)
    model = make_fast_regressor().fit(X[:1000], y[:1000])
    assert model.score(X[1000:], y[1000:]) > 0.98 and len(model.network_.features.lookups) == 1


@pytest.mark.parametrize(
    ("trained", "later"),
    [
        (["02134", "01", "10"], [2134, 1, 10]),
        (["02134", "01", "10"], [2134.0, 1.0, 10.0]),
        (["1.0", "2.5", "x"], [1, 2.5, "x"]),
        ([1, 2, 3], ["1.0", "02", "3"]),
        (["True", "False", "maybe"], [True, False, "maybe"]),
        ([True, False, None], ["TRUE", "false", ""]),
        ([0.1, 0.2, 0.3], np.float32([0.1, 0.2, 0.3])),
        (np.float32([0.1, 0.2, 0.3]), ["0.1", "0.2", "0.3"]),
        (["None", "some", "many"], [np.nan, "some", "many"]),
        (DAYS[:3], DAYS[:3].dt.strftime("%F")),
    ],
    ids=repr,
)
def test_a_category_is_recognised_in_any_dtype(trained, later):
    X = pd.concat([to_table(pd.Categorical(trained))] * 10)
    model = make_fast_regressor().fit(X, [0, 10, 30] * 10)
    assert_allclose(model.predict(to_table(later)), [0, 10, 30], atol=0.5)


def test_a_number_that_fits_two_categories_is_rejected():
    model = make_fast_regressor().fit(to_table(["01", "1", "2"] * 10), [0, 10, 30] * 10)
    assert_allclose(model.predict(to_table(["01", "1"])), [0, 10], atol=0.5)
    assert_allclose(model.predict(to_table([2])), [30], atol=0.5)
    with pytest.raises(ValueError, match=r"'c'.*\['01', '1'\].*dtype=str"):
        model.predict(to_table([1]))


@pytest.fixture(scope="module")
def customers():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"plan": rng.choice(["month", "year", "life"], 3000), "fee": rng.random(3000)})
    X["noise"] = rng.choice(["a", "b"], 3000)
    X["home"] = rng.integers(400, size=3000)
    X["day"] = pd.date_range("2020", periods=3000)
    y = (X["plan"] == "month") + 3 * X["fee"] + np.sin(X["home"] ** 2) + X.index / 1000
    return make_fast_regressor().fit(X[:1000], y[:1000]), X[1000:]


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda X: X.replace("month", "monthly"), ["plan"]),
        (lambda X: X.assign(fee=np.nan, plan=None), ["plan", "fee"]),
        (lambda X: X.assign(fee=100 * X["fee"]), ["fee"]),
        (lambda X: X.assign(home=X["home"] + 0.5), ["home"]),
        (lambda X: X, []),
        (lambda X: X.assign(noise="new"), []),
        (lambda X: X.assign(plan=X["plan"].mask(X["fee"] < 0.1, "new")), []),
        (lambda X: X[:5].assign(plan="new"), []),
    ],
)
def test_predict_warns_once_of_a_drifted_column(change, named, customers):
    model, X = customers
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.predict(change(X))
    assert [warning.filename for warning in caught] == [__file__] * bool(named)
    assert [name for name in X for warning in caught if repr(name) in str(warning.message)] == named


@pytest.mark.filterwarnings("error")
def test_many_new_levels_are_normal_where_training_saw_many_once():
    rng = np.random.default_rng(0)
    home = np.where(rng.random(2000) < 0.5, rng.integers(20, size=2000), 100 + np.arange(2000))
    X = to_table([f"h{n}" for n in home])
    y = np.sin(home**2) * (home < 20)
    assert make_fast_regressor().fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) > 0.9


@pytest.mark.parametrize("dtype", [float, object, "string", "category", "Int64", "M8[ns]", "m8[s]"])
def test_a_column_that_was_empty_is_ignored(dtype):
    X = pd.DataFrame({"x": AMOUNTS, "note": pd.Series([None] * 60, dtype=dtype)})
    model = make_fast_regressor().fit(X, AMOUNTS)
    assert (
        model.loss_curve_ == make_fast_regressor().fit(X.assign(note=np.nan), AMOUNTS).loss_curve_
    )
    for later in ("some text", 3, DAYS):
        assert_array_equal(model.predict(X.assign(note=later)), model.predict(X))


LABELS = ["a", "b"] * 3


@pytest.mark.parametrize(
    ("make", "y"),
    [
        (make_fast_regressor, pd.to_timedelta([1, 2, 3, 4, 5, None], "s")),
        (make_fast_regressor, pd.Series(pd.to_timedelta([1, 2, 3, 4, 5, None], "s"))),
        (make_fast_regressor, [datetime.timedelta(1)] * 5 + [None]),
        (make_fast_regressor, np.ma.masked_equal([1, 2, 3, 4, 5, -9], -9)),
        (make_fast_regressor, pd.DataFrame({"a": range(6), "b": pd.array([1] * 5 + [None])})),
        *((make_fast_classifier, [*LABELS[1:], gap]) for gap in (np.nan, pd.NA, None, "")),
        *(
            (make_fast_classifier, pd.Series([*LABELS[1:], None], dtype=dtype))
            for dtype in (object, "string", "category")
        ),
        (make_fast_classifier, pl.Series([*LABELS[1:], None])),
        (
            make_fast_classifier,
            pa.chunked_array([pa.array([*LABELS[1:], None]).dictionary_encode()]),
        ),
    ],
)
def test_a_missing_value_in_y_is_an_error(make, y):
    with pytest.raises(ValueError, match="y has missing values"):
        make().fit(np.arange(6)[:, None], y)


@pytest.mark.parametrize(
    ("dtype", "kind"),
    [("Int64", "i"), ("boolean", "b"), ("int64[pyarrow]", "i"), ("category", "i")],
)
def test_nullable_labels_keep_their_type(dtype, kind):
    X = np.arange(6)[:, None]
    model = make_fast_classifier().fit(X, pd.Series([0, 0, 0, 1, 1, 1]).astype(dtype))
    assert model.predict(X).dtype.kind == kind


@pytest.mark.parametrize("values", [["x", "y", None], [30, 10, None]])
def test_an_arrow_dictionary_holds_categories(values):
    y = [0, 1, 5] * 10
    table = pa.table({"c": pa.array(values * 10).dictionary_encode()})
    expected = make_fast_regressor().fit(to_table(pd.Categorical(values * 10)), y)
    for X in (table, table.to_pandas(types_mapper=pd.ArrowDtype)):
        assert make_fast_regressor().fit(X, y).loss_curve_ == expected.loss_curve_


def test_a_lazy_frame_must_be_collected():
    X = pl.DataFrame({"c": [1, 2, 3]})
    model = make_fast_regressor().fit(X, [1, 2, 3])
    for call in (model.predict, lambda X: model.fit(X, [1, 2, 3])):
        with pytest.raises(TypeError, match=r"X\.collect\(\)"):
            call(X.lazy())


def test_rows_without_weight_do_not_decide_how_a_column_is_read():
    X = to_table([*map(str, AMOUNTS[:59]), "refused"])
    weights = np.append(np.ones(59), 0)
    expected = make_fast_regressor().fit(X[:59], AMOUNTS[:59]).loss_curve_
    assert make_fast_regressor().fit(X, AMOUNTS, weights).loss_curve_ == expected


def test_a_code_predicts_alone_as_in_its_batch():
    text = "code,y\n" + "01,0\n02,10\nA3,30\n" * 10
    table = pd.read_csv(io.StringIO(text))
    model = make_fast_regressor().fit(table[["code"]], table["y"])
    alone = pd.read_csv(io.StringIO("code\n01\n"))
    assert_allclose(model.predict(alone), model.predict(table[["code"]])[0], atol=1e-9)


def test_a_date_that_ends_on_a_holiday_costs_no_more_than_in_boosting():
    costs = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        days = pd.date_range("2021-01-01", "2023-06-30")
        X = pd.DataFrame({"weekday": days.day_of_week, "warmth": rng.normal(size=len(days))})
        is_holiday = (days.month == 12) & (days.day > 23)
        is_past = days.year < 2023
        y = rng.poisson(100 * np.exp(0.15 * X["warmth"] - 0.5 * (X["weekday"] > 4) - is_holiday))

        def score(model, X, y=y, is_past=is_past):
            return model.fit(X[is_past], y[is_past]).score(X[~is_past], y[~is_past])

        ours = GWORBFRegressor(random_state=seed)
        boosting = HistGradientBoostingRegressor()
        costs.append(
            [
                score(model, X) - score(model, X.assign(day=day))
                for model, day in ((ours, days), (boosting, np.arange(len(days))))
            ]
        )
    ours, boosting = np.mean(costs, axis=0)
    assert ours <= max(boosting, 0) + 0.01, costs
