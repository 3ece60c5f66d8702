"""Exported C, compiled and run against Python."""

import json
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
from c_programs import COMPILERS, run_models, to_c_rows
from helpers import (
    check_output,
    make_fast_classifier,
    make_fast_regressor,
    make_level_table,
    make_messy_table,
    run_tool,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.datasets import make_classification

import skgwo
from skgwo.__main__ import main
from skgwo.export import to_c

SAVED = Path(__file__).parent / "saved_models"


def generate_cases():
    rng = np.random.default_rng(0)
    settings = [
        {},
        {"strategy": "joint"},
        {"scale": False},
        {"alpha": 0.3},
        {"n_centers": 1},
        {"alpha": 1e-5},
    ]
    for seed, setting in enumerate(settings):
        n_features = int(rng.choice([3, 8, 40]))
        X, y = make_classification(
            200,
            n_features,
            n_informative=3,
            n_redundant=0,
            n_classes=2 + seed % 3,
            random_state=seed,
        )
        X = X * 10.0 ** rng.integers(-1, 2, n_features) + rng.normal(size=n_features)
        X[:, -1] = 5
        X[::7, 0] = np.nan
        new = np.vstack(
            (
                X,
                np.where(
                    rng.random(X.shape) < 0.2, rng.choice([np.nan, 3e38, -1e9, 0], X.shape), X
                ),
            )
        )
        extra = {} if "strategy" in setting else {"linear_term": bool(seed % 2 == 0)}
        yield make_fast_classifier(random_state=seed, **setting, **extra).fit(X, y), new
        yield make_fast_regressor(random_state=seed, **setting).fit(X, np.c_[y, 1e3 * X[:, 1]]), new
    X, y = make_messy_table(300)
    new = make_messy_table(100, seed=1)[0].replace("Oslo", "Kiel")
    yield make_fast_regressor(linear_term=True).fit(X, y), new
    yield make_fast_classifier(scale=False).fit(X, y > 3), new
    for columns in (["name"], ["town", "kind"]):
        yield make_fast_classifier().fit(X[columns], y > 3), new[columns]
    codes = np.c_[10 * rng.integers(-3, 4, 300), 1.7e9 + 600 * rng.random(300)]
    model = make_fast_regressor(categorical_features=[0], linear_term=True).fit(
        codes, np.sin(codes / 99).sum(axis=1)
    )
    yield model, codes + np.array([10, 5])
    wide = sparse.random_array((100, 300), density=0.02, rng=0, format="csr")
    yield make_fast_classifier(linear_term=True).fit(wide, np.arange(100) % 2), 2 * wide[:20]
    X, y = make_level_table(1500)
    new = make_level_table(300, seed=1)[0].replace({"s3": "new", 5: 6})
    new = new.mask(rng.random(new.shape) < 0.05)
    yield make_fast_regressor().fit(X, y), new
    yield make_fast_classifier().fit(X.drop(columns="when"), y > 1), new.drop(columns="when")
    X = rng.normal(size=(500, 1)) + rng.normal(size=(500, 2)) / 30
    yield make_fast_classifier().fit(X, X[:, 0] > X[:, 1]), X
    shrunk = make_fast_classifier().fit(X, X[:, 0] > 0)
    shrunk.network_ = replace(shrunk.network_, reach=0.9)  # as in older files
    yield shrunk, X
    for file in sorted(SAVED.glob("v1/*.model.json")):
        model = skgwo.load(file)
        rows = json.loads(Path(str(file).replace(".model.", ".expected.")).read_text())["X"]
        yield model, pd.DataFrame(rows, columns=getattr(model, "feature_names_in_", None))


@pytest.fixture(scope="module")
def cases():
    return list(generate_cases())


@pytest.mark.parametrize("language", COMPILERS)
def test_c_predicts_what_python_does(language, cases, tmp_path):
    named = {f"model{i}": (model, to_c_rows(model, X)) for i, (model, X) in enumerate(cases)}
    for (model, X), actual in zip(cases, run_models(named, language, tmp_path), strict=True):
        if is_classifier(model):
            assert_allclose(actual[:, :-2], model.predict_proba(X), atol=1e-4)
            assert_array_equal(model.classes_[actual[:, -2].astype(int)], model.predict(X))
        else:
            expected = model.predict(X).reshape(len(actual), -1)
            assert (abs(actual[:, :-2] - expected) <= 1e-4 * np.ptp(expected, axis=0)).all()
        if model.summary_ is not None:
            assert_allclose(actual[:, -1], model.score_samples(X), rtol=2e-3, atol=1e-25)


def test_double_is_used_only_where_needed(cases):
    doubles = [i for i, (model, _) in enumerate(cases) if "double" in to_c(model)]
    assert {16, 18} <= set(doubles) and not {19, 20} & set(doubles) and len(doubles) <= 4


def test_names_stay_text_and_never_collide(tmp_path):
    words = [
        "a b",
        "a_b",
        "A-B",
        "A_B_2",
        "*/ #error /*",
        "??/",
        "line\nbreak\\",
        '"é"',
        "日本",
        "$name",
        "x" * 99,
        "x" * 98,
    ]
    X = pd.DataFrame(dict.fromkeys(words, words * 9))
    model = make_fast_classifier(max_iter=1).fit(X, words * 9)
    (actual,) = run_models({"odd": (model, to_c_rows(model, X))}, "c", tmp_path)
    assert_allclose(actual[:, :-2], model.predict_proba(X), atol=1e-4)
    labels = re.findall(r"(ODD_LABEL_\w+) = (\d+), /\* (.*) \*/", to_c(model, "odd"))
    assert [json.loads(text) for *_, text in labels] == sorted(words)
    assert len({name for name, *_ in labels}) == len(words)


def test_another_model_of_the_same_name_does_not_compile(iris):
    headers = (to_c(make_fast_classifier(n_centers=n).fit(*iris)) for n in (2, 3))
    assert (
        "redefinition"
        in run_tool("gcc", "-fsyntax-only", "-xc", "-", input="".join(headers)).stderr
    )


def test_noise_columns_cost_nothing():
    X = np.random.default_rng(0).normal(size=(1000, 22))
    header = to_c(make_fast_classifier().fit(X, X[:, 0] ** 2 + X[:, 1] > 1))
    assert "model_median_table[2]" in header and header.count("not needed to predict") == 20


def test_ignored_columns_cost_nothing(iris):
    X = np.c_[iris[0], np.ones((150, 50))]
    assert "model_median_table[4]" in to_c(make_fast_classifier().fit(X, iris[1]))


@pytest.mark.parametrize("name", ["", "9a", "a b", "a__b", "é", None])
def test_bad_names_are_rejected(name, iris):
    with pytest.raises(ValueError, match="name must be"):
        to_c(make_fast_classifier(max_iter=1).fit(*iris), name)


def test_the_command_line(iris, tmp_path, capsys):
    model = make_fast_classifier().fit(*iris)
    path = str(tmp_path / "my iris.json")
    skgwo.save(model, path)
    script = "import sys, runpy; sys.modules['onnx'] = None; "
    script += "runpy.run_module('skgwo', run_name='__main__')"
    printed = subprocess.check_output([sys.executable, "-c", script, "export", path, "--to", "c"])
    assert printed.decode() == to_c(model, "my_iris")
    main(["export", path, "--to", "ONNX", "-o", str(tmp_path / "iris.onnx")])
    assert onnx.load(tmp_path / "iris.onnx") == skgwo.export.to_onnx(model)
    for arguments, message in {
        (path + "x",): "No such file",
        (path, "-o", path): "replace the model",
    }.items():
        with pytest.raises(SystemExit, match="1"):
            main(["export", *arguments, "--to", "c"])
        assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("labels", "constants"),
    [
        ([-1, 1], ["MINUS_1", "1"]),
        (["<=50K", ">50K"], ["LE_50K", "GT_50K"]),
        (["A", "A+", "A-"], ["A", "A_PLUS", "A_MINUS"]),
        (["1-5", "1.5"], ["1_5", "1_POINT_5"]),
        (["MB", "mb", "x"], ["MB_AT_0", "MB_AT_1", "X"]),
    ],
)
def test_labels_cannot_be_mistaken(labels, constants):
    model = make_fast_classifier(max_iter=1).fit(np.arange(len(labels))[:, None], labels)
    assert re.findall(r"MODEL_LABEL_(\w+) =", to_c(model)) == constants


def test_an_esp8266_keeps_its_constants_in_flash(iris, tmp_path):
    stand_in = '#define PROGMEM __attribute__((section(".irom.text")))\n'
    for unit, kind in {"byte": "uint8_t", "word": "uint16_t", "float": "float"}.items():
        stand_in += f"{kind} pgm_read_{unit}(const void *);\n"
    (tmp_path / "pgmspace.h").write_text(stand_in)
    program = to_c(make_fast_classifier().fit(*iris))
    program += "int run(const float *x) { return model_predict(x); }"
    flags = ["-DESP8266", "-I.", "-Os", "-c", "-xc", "-", "-o", "model.o"]
    check_output("gcc", *flags, input=program, cwd=tmp_path)
    symbols = check_output("objdump", "-t", "model.o", cwd=tmp_path).splitlines()
    assert {".irom.text" in line for line in symbols if "_table" in line} == {True}
    assert any("pgm_read_float" in line for line in symbols)
