import json
import math
import os
import re
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import ShrinkingCloud, make_fast_classifier, make_fast_regressor
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

import skgwo
from skgwo._persistence._schema import VERSION
from skgwo.inspection import describe_neurons
from skgwo.optimizers import PSO
from skgwo.strategies import Joint

RELEASED = sorted((Path(__file__).parent / "saved_models").glob("v*/*.model.json"))
ID_LOOKUP = {"column": 0, "kind": "id", "table": [[0]] * 3}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


def round_trip(model, path):
    skgwo.save(model, path)
    return skgwo.load(path)


def run_documented_formula(file, rows):
    """Run the plain Python formula of docs/file_format.md."""
    page = (Path(__file__).parents[1] / "docs/file_format.md").read_text("utf-8")
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], manual := {})
    return [manual["outputs"](json.loads(file.read_text()), row) for row in rows]


@pytest.mark.parametrize("file", RELEASED, ids=lambda file: f"{file.parent.name}/{file.name}")
def test_released_files_still_open(file, path):
    expected = json.loads(file.with_name(file.name.replace(".model.", ".expected.")).read_text())
    model = skgwo.load(file)
    X = pd.DataFrame(expected["X"], columns=getattr(model, "feature_names_in_", None))
    for column_index, column in model.network_.features.columns.items():
        if column.kind in ("date", "duration"):
            convert = pd.to_datetime if column.kind == "date" else pd.to_timedelta
            X.isetitem(column_index, convert(X.iloc[:, column_index], unit="s"))
    for same in (model, round_trip(model, path)):
        outputs = getattr(same, "decision_function", same.predict)(X)
        assert_allclose(outputs, expected["outputs"], rtol=1e-11, atol=1e-11)
        assert same.predict(X).tolist() == expected.get("labels", outputs.tolist())
    by_hand = np.reshape(run_documented_formula(path, expected["X"]), outputs.shape)
    assert_allclose(by_hand, outputs, rtol=1e-9, atol=1e-9)
    if "scores" in expected:
        assert_allclose(model.score_samples(X), expected["scores"], rtol=1e-9)
        assert model.feature_importances_.tolist() == expected["importances"]
        assert describe_neurons(model)["where"].tolist() == expected["where"]


def test_version_1_refits_without_a_linear_term():
    assert {skgwo.load(file).linear_term for file in RELEASED if file.parent.name == "v1"} == {
        False
    }


def test_weights_by_category_do_not_move_the_centers_of_version_2():
    file = RELEASED[0].parents[1] / "v2/table_regressor.model.json"
    document = json.loads(file.read_text())
    model = skgwo.load(file)
    start = len(document["range"]["low"]) + np.count_nonzero(document["missing"]["step"])
    town = document["columns"][0]
    table = np.array(town["positions"][:-1])
    centers = np.array(document["centers"])[:, None, start : start + table.shape[1]]
    nearest = np.square(centers - table).sum(axis=2).argmin(axis=1)
    assert town["linear"]
    assert model.centers_[:, town["column"]].tolist() == [town["categories"][i] for i in nearest]


def test_every_version_has_released_files():
    assert {file.parent.name for file in RELEASED} == {f"v{n + 1}" for n in range(VERSION)}


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["007", 'é"\n', "NaN"]),
        np.array(["a", "b", "c"], dtype=object),
        np.array([1, 2, 255], dtype=np.uint8),
        np.array([-1, 0, 2**60 + 1]),
        np.array([1, 2, 3], dtype=np.float32),
        np.array([True, False, False]),
        np.array(["2020-01-01", "2021-01-01", "2022-01-01"], dtype="datetime64[ns]"),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_classifier_round_trips_exactly(labels, iris, path):
    X = pd.DataFrame(iris[0], columns=["ä", "=b", "c d", "1"])
    settings = {
        "optimizer": PSO(np.int64(7), max_velocity=np.inf),
        "class_weight": {labels[0]: 2.5},
    }
    if labels.dtype.kind == "M":
        del settings["class_weight"]
    model = make_fast_classifier(**settings).fit(X, labels[iris[1]])
    loaded = round_trip(model, path)
    assert_array_equal(loaded.predict(X), model.predict(X), strict=True)
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert vars(loaded).keys() == vars(model).keys()
    assert list(loaded.feature_names_in_) == list(X)
    assert loaded.loss_curve_ == model.loss_curve_ == loaded.fit(X, labels[iris[1]]).loss_curve_


@given(n_targets=st.integers(0, 3), scale=st.booleans(), n_features=st.sampled_from([1, 5, 40, 70]))
def test_regressor_round_trips_exactly(n_targets, scale, n_features, tmp_path_factory):
    X = np.random.default_rng(0).normal(size=(30, n_features))
    y = np.sin(X[:, :1] + np.arange(n_targets)) if n_targets else X[:, 0]
    model = make_fast_regressor(scale=scale, max_iter=1).fit(X, y)
    loaded = round_trip(model, tmp_path_factory.mktemp("models") / "model.json")
    assert_array_equal(loaded.predict(3 * X), model.predict(3 * X), strict=True)


def compute_peak_error(y, outputs, sample_weight):
    return abs(y - outputs).max()


@pytest.mark.parametrize(
    ("settings", "message", "hint"),
    [
        (
            {"optimizer": ShrinkingCloud()},
            r"ShrinkingCloud.*set_params\(optimizer=",
            {"optimizer": ShrinkingCloud()},
        ),
        (
            {"strategy": Joint(loss=compute_peak_error)},
            "peak_error.*strategy__loss=",
            {"strategy__loss": compute_peak_error},
        ),
    ],
)
def test_custom_objects_are_recorded_by_name(settings, message, hint, iris, path):
    model = make_fast_regressor(**settings).fit(*iris)
    loaded = round_trip(round_trip(model, path), path)
    with pytest.raises(ValueError, match=message):
        loaded.fit(*iris)
    assert_array_equal(loaded.predict(iris[0]), model.predict(iris[0]))
    assert loaded.set_params(**hint).fit(*iris).loss_curve_ == model.loss_curve_


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_resaved_by_an_editor(encoding, iris, path):
    model = make_fast_classifier().fit(iris[0], np.array(list("äöü"))[iris[1]])
    skgwo.save(model, path)
    text = json.dumps(json.loads(path.read_text()), indent="\t", sort_keys=True, ensure_ascii=False)
    path.write_text(text, encoding=encoding, newline="\r\n")
    assert_array_equal(skgwo.load(path).predict(iris[0]), model.predict(iris[0]))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": "other"}, "not a skgwo model"),
        ({"version": VERSION + 1}, "newer.*Upgrade"),
        ({"estimator": "os.system"}, "not one of"),
        ({"settings": {"colour": 1}}, "colour"),
        ({"settings": {"optimizer": {"class": "eval", "settings": {}}}}, "not one of"),
        ({"gamma": [1.0]}, "'gamma' has shape"),
        ({"gamma": [-1.0] * 9}, "'gamma' must not be negative"),
        ({"centers": [[1, 2], [3]]}, "'centers' must hold numbers"),
        ({"intercept": [0, 0, math.nan]}, "'intercept'.*not finite"),
        ({"limits": [[1, 1, 1], [0, 0, 0]]}, "minimum outputs first"),
        ({"lookups": [{"column": 9, "kind": "id", "table": [[0]]}]}, "of the column 9"),
        ({"lookups": [{"column": 0, "kind": "hour", "table": [[0]]}]}, "of the kind 'hour'"),
        ({"lookups": [ID_LOOKUP | {"keys": [2, 1], "tolerance": 0}]}, "must increase"),
        ({"lookups": [ID_LOOKUP | {"keys": [1, 2], "tolerance": 0.5}]}, "must increase"),
        ({"lookups": [ID_LOOKUP | {"keys": [1, 2], "tolerance": -1}]}, "non-negative"),
        ({"link": "asinh", "link_width": [1, 0, 1]}, "'link_width' must be positive"),
        ({"reach": "1"}, "'reach' must hold numbers"),
        ({"scaling": {}}, "'median' is missing"),
        ({"feature_names": ["a"]}, "'feature_names' must be 4"),
        ({"classes": {"dtype": "int64", "values": [0, 1]}}, "3 different labels"),
        ({"classes": {"dtype": "int64", "values": [0, 1, 2.5]}}, "not of its dtype"),
    ],
)
def test_inconsistent_files_are_named(changes, message, iris, path):
    skgwo.save(make_fast_classifier(max_iter=1).fit(*iris), path)
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    with pytest.raises(ValueError, match=message):
        skgwo.load(path)


@pytest.mark.parametrize("content", [b"", b'{"format": "skgwo", "ver', b"\x80\x04\x95"])
def test_truncated_and_foreign_files_are_named(content, path):
    path.write_bytes(content)
    with pytest.raises(ValueError, match="truncated, damaged or not a skgwo model"):
        skgwo.load(path)


MANY_NAMES = ["x" * 150_000, *map(str, range(25_000))]


@pytest.mark.parametrize(
    "changes",
    [
        {"feature_names": MANY_NAMES},
        {"classes": {"dtype": "str", "values": MANY_NAMES}},
        {
            "classes": {"dtype": "str", "values": MANY_NAMES},
            "centers": [[0] * 4],
            "gamma": [1],
            "weights": [[0] * 25_001],
            **dict.fromkeys(["intercept", "prior"], [0] * 25_001),
        },
        *({name: json.loads("[" * 40 + "1" + "]" * 40)} for name in ("centers", "feature_names")),
    ],
)
def test_odd_files_are_rejected_in_little_memory(changes, iris, path):
    skgwo.save(make_fast_classifier(max_iter=1).fit(*iris), path)
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    tracemalloc.start()
    with pytest.raises(ValueError, match="Cannot load"):
        skgwo.load(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_never_replaced(iris, path):
    os.mkfifo(path)
    with pytest.raises(ValueError, match="pipe or device"):
        skgwo.save(make_fast_classifier(max_iter=1).fit(*iris), path)
    assert path.is_fifo()


def test_a_failed_save_leaves_the_old_file(iris, path, monkeypatch):
    def raise_disk_full(descriptor):
        raise OSError("No space left")

    path.write_text("old")
    model = make_fast_classifier().fit(*iris)
    with pytest.raises(NotFittedError):
        skgwo.save(make_fast_classifier(), path)
    with pytest.raises(TypeError, match="does not support dict"):
        skgwo.save({"model": model}, path)
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        skgwo.save(model, path)
    assert path.read_text() == "old" and list(path.parent.iterdir()) == [path]
