"""Text is read right or refused, never misread."""

import io
from pathlib import Path
from unicodedata import normalize

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import shap
from helpers import (
    make_fast_classifier,
    make_fast_regressor,
    make_messy_table,
    make_onnx_inputs,
    run_onnx,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from onnx.reference import ReferenceEvaluator

import skgwo
from skgwo._parsing._table import read_table, read_training_table
from skgwo._parsing._text_formats import split_amount
from skgwo._parsing._type_inference import infer_column_type
from skgwo.export import to_onnx
from skgwo.inspection import to_shap

EPOCH = pd.Timestamp(0, tz="UTC")
DAYS = pd.date_range("2021-03-01", periods=60, freq="9D")


def read_column(texts):
    """Return the values of a training column, and how it was read."""
    series = pd.Series(list(texts), name="c")
    values, columns = read_training_table([series], None, np.ones(len(series), bool))
    return values[:, 0], columns.get(0)


def to_seconds(times):
    return (pd.to_datetime(times, utc=True) - EPOCH).total_seconds()


@pytest.mark.parametrize(
    ("suffix", "hours"),
    [
        *((text, 2) for text in (" GMT+2", " UTC+02:00", " GMT+0200", "+02", " +0200", " UTC+2")),
        (" GMT+0200 (Central European Summer Time)", 2),
        (" GMT-5", -5),
        (" UTC+5:30", 5.5),
        (" GMT-10", -10),
        (" GMT", 0),
    ],
)
@pytest.mark.parametrize("format", ["%Y-%m-%d", "%a %b %d %Y", "%d/%m/%Y"])
def test_an_offset_is_subtracted(format, suffix, hours):
    values, _ = read_column(DAYS.strftime(f"{format} 12:00:00") + suffix)
    assert_array_equal(values, to_seconds(DAYS) + 3600 * (12 - hours))


@pytest.mark.parametrize(
    "format",
    ["%Y%m%dT%H%M%SZ", "%a %d/%m/%Y", "%d. %m. %Y", "%B %-d, %Y", "%d/%b/%Y:%T +0000", "%c"],
)
def test_unusual_date_formats_are_read(format):
    values, column = read_column(DAYS.strftime(format))
    assert_array_equal(values, to_seconds(DAYS))
    assert column.kind == "date"


def test_ordinals_and_optional_times_are_read():
    values, _ = read_column(["Sept 1st, 2021", "May 22nd, 2021", "June 3rd, 2021"])
    assert_array_equal(values, to_seconds(["2021-09-01", "2021-05-22", "2021-06-03"]))
    values, _ = read_column(["13/04/2021", "01/05/2021 10:30", "02/05/2021 1:30:15.5 PM"])
    assert_array_equal(values - values[0], [0, 18.4375 * 86_400, 19.5625 * 86_400 + 15.5])


@pytest.mark.parametrize("format", ["%d-%b-%y", "%d/%m/%y"])
def test_two_digit_years_run_from_1969_to_2068(format):
    for first in ("1969-01-15", "1990-01-15", "2050-01-15"):
        dates = pd.date_range(first, periods=40, freq="37D" if first < "2" else "171D")
        assert_array_equal(read_column(dates.strftime(format))[0], to_seconds(dates))


def test_a_dash_after_the_decimal_mark_is_zero_cents():
    assert read_column(["451,-", "451,50", "1.200,--", "-3,-"])[0].tolist() == [
        451,
        451.5,
        1200,
        -3,
    ]
    assert read_column(["CHF 451.-", "CHF 4.50", "CHF 7.25-"])[0].tolist() == [451, 4.5, -7.25]


THOUSANDTHS = [f"{1.01 + index / 100:.3f}" for index in range(40)]


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ([f"25-03-{day:02} 10:00" for day in range(3, 24)], "which is the year"),
        (pd.date_range("2001", "2024", freq="MS").strftime("%y-%m-%d"), "which is the year"),
        (pd.date_range("1950", "1999", freq="MS").strftime("%d-%b-%y"), "century"),
        (pd.date_range("2010", "2013", freq="MS").strftime("%b-%y"), "which is the year"),
        (["$0", *(f"${text}" for text in THOUSANDTHS)], "decimal point or the decimal comma"),
        (["12 kg", *(f"{text} kg" for text in THOUSANDTHS)], "decimal point or the decimal comma"),
        (["0 €", *(f"{text} €".replace(".", ",") for text in THOUSANDTHS)], "decimal comma"),
        (["1:02:03", *(f"18:{minute}" for minute in range(10, 50))], "1:02:03"),
        (["18:45", *(f"1:02:{second}" for second in range(10, 50))], "18:45"),
        (["1,5h", *(f"1h {minute}m" for minute in range(40))], "1,5h"),
        (["PT1.5H", *(f"PT{minute}M" for minute in range(40))], "PT1.5H"),
        (["today", *DAYS.strftime("%F")], "today"),
        (["2021", *DAYS.strftime("%F")], "'2021'"),
        (["03/04/2021", *DAYS.strftime("%d.%m.%Y")], "03/04/2021"),
        (DAYS.strftime("%a %b %d %T CET %Y"), "CET"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_ambiguous_text_is_rejected_with_its_column_and_remedy(texts, message):
    with pytest.raises(ValueError, match=f"Column 'c'.*{message}.*Convert it"):
        read_column(texts)


@pytest.mark.parametrize(
    "texts",
    [
        [f"{20 + index}-{40 + index}-{index + 35}" for index in range(40)],
        [f"1.{index % 7}.{index + 10}" for index in range(15)] + ["0.0.10"],
        [f"{year}-{year % 100 + 1:02}" for year in range(2008, 2020)],
        ["2019", "2020", "2021 T"],
    ],
    ids=lambda texts: texts[0],
)
def test_codes_in_the_layout_of_dates_are_categories(texts):
    assert read_column(texts * 5)[1].kind == "category"


def test_the_stored_format_determines_later_batches():
    _, column = read_column(DAYS.strftime("%m/%d/%y"))
    assert column.format == "%m/%d/%y"
    for text in ("03/04/21", "2021-03-04", "4 March 2021"):
        assert read_table([pd.Series([text])], {0: column}, ()) == to_seconds(["2021-03-04"])
    _, column = read_column([f"1:02:{second}" for second in range(10, 50)])
    with pytest.raises(ValueError, match="18:45"):
        read_table([pd.Series(["18:45"])], {0: column}, ())


DATE_FORMATS = [
    *("%F", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%-m/%-d/%Y", "%d.%m.%y", "%m-%d-%y", "%y-%m-%d"),
    *("%y/%m/%d", "%d-%b-%y", "%d%b%Y", "%b %-d, %Y", "%A, %d %B %Y", "%a %d/%m/%Y", "%Y %b %d"),
]
TIME_FORMATS = [" %H:%M", "T%T", " %-I:%M:%S %p", " %T.%f", ", %I:%M%p"]
OFFSET_FORMATS = ["", "%z", " %z", "%:z", " GMT%z", " UTC%:z"]


@given(
    formats=st.tuples(*map(st.sampled_from, (DATE_FORMATS, TIME_FORMATS, OFFSET_FORMATS))),
    zone=st.sampled_from(["UTC", "Europe/Berlin", "America/St_Johns", "Asia/Kathmandu"]),
    first=st.integers(0, 20_000),
    span=st.sampled_from([3, 25, 400, 4000]),
    seed=st.integers(0, 99),
)
@settings(max_examples=200)
def test_dates_are_read_back_as_the_same_instants_or_rejected(formats, zone, first, span, seed):
    minutes = 1440 * first + np.random.default_rng(seed).integers(1440 * span, size=30)
    times = (EPOCH + pd.to_timedelta(minutes, "min")).tz_convert(zone if formats[2] else "UTC")
    try:
        values, _ = read_column(time.strftime("".join(formats)) for time in times.to_pydatetime())
    except ValueError as error:
        # Only numeric days and months, or a year of two digits, can be ambiguous.
        assert "nothing determines" in str(error) and "%m" in formats[0][:9].replace("%-", "%")
        assert not formats[0].startswith("%Y")
    else:
        assert_array_equal(values, 60 * minutes)


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/Chicago", "Asia/Tokyo"])
def test_a_csv_file_keeps_the_local_hour(zone):
    times = pd.date_range("2021", periods=3000, freq="7h", tz=zone)
    X = pd.DataFrame({"time": times})
    y = times.hour == 8
    reread = pd.read_csv(io.StringIO(X.to_csv(index=False)))
    assert (
        make_fast_regressor().fit(reread, y).loss_curve_
        == make_fast_regressor().fit(X, y).loss_curve_
    )


def test_text_is_read_as_version_3_read_it():
    model = skgwo.load(Path(__file__).parent / "saved_models/v3/text_columns.model.json")
    X = pd.DataFrame({"day": ["03.04.2021"], "short": "03/04/21", "price": "1.250 €"})
    assert model._validate_rows(X).tolist() == [[*to_seconds(["2021-04-03", "2021-03-04"]), 1250]]


@pytest.mark.parametrize(
    "convert",
    [
        lambda ids: ids[:, None],
        lambda ids: pd.DataFrame({"id": ids}),
        lambda ids: pd.DataFrame({"id": ids.astype(str)}),
        lambda ids: pd.DataFrame({"id": pd.array([None, *ids[1:]], "Int64")}),
        lambda ids: pl.DataFrame({"id": [None, *ids[1:].tolist()]}),
        lambda ids: pa.table({"id": [None, *ids[1:].tolist()]}),
    ],
)
@pytest.mark.filterwarnings("ignore:X .* feature names")
def test_ids_too_long_for_a_double_stay_apart(convert):
    codes = np.arange(800) % 40
    ids = 10**18 + codes
    y = np.sin(codes**2)
    model = make_fast_regressor().fit(convert(ids), y)
    for X in (ids[:, None], ids.astype(str)[:, None]):
        assert model.score(X, y) > 0.99


def test_unique_nanosecond_timestamps_stay_numbers():
    values, column = read_column(1_700_000_000 * 10**9 + np.append(10**9 * np.arange(50), 1))
    assert column is None and values[1] - values[0] == 1e9


def test_categories_match_in_any_unicode_form_and_by_the_most_frequent_case(tmp_path):
    towns = ["Orléans", "Lyon", "Nice"] * 20 + ["LYON", "nice"] * 3
    model = make_fast_regressor().fit(pd.DataFrame({"town": towns}), [0, 4, 9] * 20 + [1, 6] * 3)
    skgwo.save(model, tmp_path / "model.json")
    X = pd.DataFrame({"town": [normalize("NFD", "Orléans"), "lyon", "NICE", "LYON", "nice"]})
    expected = model.predict(pd.DataFrame({"town": ["Orléans", "Lyon", "Nice", "LYON", "nice"]}))
    assert len(set(expected)) == 5
    assert_array_equal(skgwo.load(tmp_path / "model.json").predict(X), expected)
    graph = to_onnx(model)
    assert_allclose(run_onnx(graph, **make_onnx_inputs(graph, X))[0][:, 0], expected, atol=1e-4)


@pytest.mark.parametrize("label", [" high ", "HIGH"])
def test_similar_labels_get_a_warning(label):
    with pytest.warns(UserWarning, match=f"'{label}', 'high'") as records:
        make_fast_classifier().fit(np.arange(21)[:, None], ["low", "high"] * 10 + [label])
    assert [record.filename for record in records] == [__file__]


def test_a_table_without_feature_columns_is_named():
    table = pd.read_csv(io.StringIO("a;b\n1;2\n3;4\n"))
    with pytest.raises(ValueError, match=r"no feature columns.*separator"):
        make_fast_classifier().fit(table.iloc[:, :-1], table.iloc[:, -1])


@pytest.mark.parametrize("plot", ["bar", "force", "scatter", "violin", "beeswarm", "waterfall"])
def test_shap_plots_take_dates_text_and_nullable_integers(plot):
    X, y = make_messy_table(200)
    X = X.drop(columns="name").assign(count=pd.array([None, 1, 2, 3] * 50, "Int64"))
    explanation = to_shap(make_fast_regressor().fit(X, y), X)
    arguments = {
        "force": [explanation[0]],
        "waterfall": [explanation[0]],
        "scatter": [explanation[:, name] for name in X],
    }
    for argument in arguments.get(plot, [explanation]):
        plt.close("all")
        getattr(shap.plots, plot)(
            argument, show=False, **{"matplotlib": True} if plot == "force" else {}
        )
        assert any(ax.has_data() for ax in plt.gcf().axes)
    plt.close("all")


def test_onnx_text_inputs_run_in_the_reference_evaluator():
    X, y = make_messy_table(200)
    model = make_fast_regressor().fit(X, y)
    graph = to_onnx(model)
    (actual,) = ReferenceEvaluator(graph).run(None, make_onnx_inputs(graph, X))
    assert_allclose(actual[:, 0], model.predict(X), atol=1e-3)


@pytest.mark.parametrize(
    ("text", "expected"), [("(5.5)", -5.5), ("$(5.5)", -5.5), ("5.5 (kg)", None), ("5.5)", 5.5)]
)
def test_only_enclosing_parentheses_negate_an_amount(text, expected):
    value, _ = split_amount(text, "decimal point")
    assert not value < 0 if expected is None else value == expected


@pytest.mark.parametrize(("n_codes", "is_rejected"), [(3, True), (9, False)])
def test_a_few_typing_errors_are_rejected_but_many_codes_make_categories(n_codes, is_rejected):
    texts = [f"{index}.5" for index in range(200)] + [f"1.2.{index}" for index in range(n_codes)]
    if is_rejected:
        with pytest.raises(ValueError, match="looks like numbers"):
            infer_column_type(texts, True, True)
    else:
        assert infer_column_type(texts, True, True) is None


def test_year_first_dates_are_not_dropped_for_a_format_that_fits_only_some():
    texts = [f"{year}/{month:02}/15" for year in range(25, 45) for month in (1, 6)]
    column, _ = infer_column_type(texts, True, True)
    assert column.format == "%y/%m/%d"
