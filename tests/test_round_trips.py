"""Random tables through files, other libraries and every export."""

import io

import numpy as np
import onnx
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from c_programs import run_models, to_c_rows
from helpers import make_fast_regressor, make_onnx_inputs, run_onnx
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import skgwo
from skgwo.export import to_onnx

# Each turns a level from 0 to 11 into a value. Times lie on the edge of a cycle, or just before.
COLUMNS = {
    "number": lambda level, rng: (level + rng.random(len(level))).round(3),
    "id": lambda level, rng: 1000 * level - 3000,
    "flag": lambda level, rng: level % 2 == 0,
    "word": lambda level, rng: np.array([*"abcdefghi", "Ä b", "x,y", '"q"'])[level].tolist(),
    "code": lambda level, rng: [f"{n:02}" if n else "A" for n in level],
    "hour": lambda level, rng: pd.to_datetime(
        3600 * (level + 24 * rng.integers(-99, 99, len(level))) + rng.choice([0, 3599], len(level)),
        unit="s",
    ),
    "month": lambda level, rng: pd.to_datetime(
        2_629_746 * (level + 1 + 12 * rng.integers(-9, 60, len(level))) - 1, unit="s"
    ),
    "wait": lambda level, rng: pd.to_timedelta(40_000 * level + 7, unit="s"),
}
CATEGORIES = {
    "tenths": lambda level, rng: pd.Categorical(level / 10),
    "large": lambda level, rng: pd.Categorical(2**40 + level),
    "ranks": lambda level, rng: pd.Categorical(level, np.arange(12)[::-1], ordered=True),
}
LOSSES = [{}, {"loss": "quantile", "quantile": 0.8}, {"loss": "poisson"}]


def make_random_table(kinds, seed, n_rows=400):
    rng = np.random.default_rng(seed)
    X = {}
    y = 0
    for kind in kinds:
        level = rng.integers(12, size=n_rows)
        is_missing = rng.random(n_rows) < 0.1 * (seed % 2)
        X[kind] = pd.Series((COLUMNS | CATEGORIES)[kind](level, rng)).mask(is_missing)
        y = y + rng.normal(size=12)[level]
    return pd.DataFrame(X).assign(noise=rng.random(n_rows).round(2)), y


def tables(kinds):
    return given(
        st.lists(st.sampled_from(list(kinds)), min_size=1, unique=True), st.integers(0, 99)
    )


@tables(COLUMNS)
@example(list(COLUMNS), 1)
@settings(max_examples=12)
def test_a_table_is_the_same_after_any_round_trip(kinds, seed):
    X, y = make_random_table(kinds, seed)
    model = make_fast_regressor(max_iter=2).fit(X, y)
    text = X.to_csv(index=False)
    expected = model.predict(X)
    table = pa.Table.from_pandas(X)
    for other in (
        pd.read_csv(io.StringIO(text)),
        pd.read_csv(io.StringIO(text), dtype=str),
        pd.read_csv(io.StringIO(text), dtype_backend="pyarrow"),
        pl.read_csv(io.StringIO(text), infer_schema_length=None),
        pl.from_arrow(table),
        table,
    ):
        assert make_fast_regressor(max_iter=2).fit(other, y).loss_curve_ == model.loss_curve_
        assert_array_equal(model.predict(other), expected)
    header, *lines = text.splitlines()
    alone = [model.predict(pd.read_csv(io.StringIO(f"{header}\n{line}"))) for line in lines[:20]]
    assert_allclose(np.ravel(alone), expected[:20], atol=1e-9)


@tables(COLUMNS | CATEGORIES)
@example(["tenths"], 0)
@example(["tenths", "ranks", "id"], 1)
@example(["tenths", "large", "hour", "month", "code"], 1)
@settings(max_examples=12)
def test_python_json_onnx_and_c_agree(tmp_path_factory, kinds, seed):
    X, y = make_random_table(kinds, seed)
    directory = tmp_path_factory.mktemp("exports")
    y = y - y.min()
    loss = LOSSES[len(kinds) % 3]
    model = make_fast_regressor(max_iter=2, **loss).fit(X, y)
    X = pd.concat((X[:100], make_random_table(kinds, seed + 1, 50)[0]))
    expected = model.predict(X)
    tolerance = {"atol": 1e-3 * y.std()}
    skgwo.save(model, directory / "model.json")
    assert_array_equal((loaded := skgwo.load(directory / "model.json")).predict(X), expected)

    graph = to_onnx(loaded)
    rows = to_c_rows(model, X)
    if len(inputs := graph.graph.input) == 1:
        dtype = onnx.helper.tensor_dtype_to_np_dtype(inputs[0].type.tensor_type.elem_type)
        feed = {"X": rows.astype(dtype)}
    else:
        feed = make_onnx_inputs(graph, X)
    assert_allclose(run_onnx(graph, **feed)[0][:, 0], expected, **tolerance)
    for compiler in ("c", "fast"):
        (found,) = run_models({"model": (loaded, rows)}, compiler, directory)
        assert_allclose(found[:, 0], expected, **tolerance)


@pytest.mark.parametrize(
    "trained", [["02134", "0.50", "True", "NA", "b"], ["1", "01", "a", None, "b"]]
)
def test_onnx_recognises_other_spellings_as_python_does(trained):
    model = make_fast_regressor().fit(pd.DataFrame({"c": trained * 10}), [0, 10, 30, 70, 99] * 10)
    later = ["2134", "2134.0", "0.5", "1", "01", "001", "TRUE", "", "null", "A", "21340", "5"]
    X = pd.DataFrame({"c": later})
    graph = to_onnx(model)
    assert_allclose(
        run_onnx(graph, **make_onnx_inputs(graph, X))[0][:, 0], model.predict(X), atol=1e-4
    )
