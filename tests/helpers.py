import os
import shutil
import subprocess

import numpy as np
import onnx
import pandas as pd
import pytest
from sklearn.base import clone

from skgwo import GWORBFClassifier, GWORBFRegressor
from skgwo.optimizers import Optimizer
from skgwo.strategies import Neuronwise


class DataCaptured(Exception):
    pass


class CapturingStrategy(Neuronwise):
    """Abort `fit` with the preprocessed data that it hands to its strategy."""

    def select_config(self, data, request, rng):
        raise DataCaptured(data)


def capture_training_data(model, X, y, rng, groups=None):
    model = clone(model).set_params(strategy=CapturingStrategy(), random_state=rng)
    with pytest.raises(DataCaptured) as captured:
        model.fit(X, y, groups=groups)
    return captured.value.args[0]


def make_fast_classifier(**settings):
    return GWORBFClassifier(**{"max_iter": 10, "alpha": 0.01, "random_state": 0} | settings)


def make_fast_regressor(**settings):
    return GWORBFRegressor(**{"max_iter": 10, "alpha": 0.01, "random_state": 0} | settings)


def run_onnx(graph, **inputs):
    onnx.checker.check_model(graph, full_check=True)
    onnxruntime = pytest.importorskip("onnxruntime")
    return onnxruntime.InferenceSession(graph.SerializeToString()).run(None, inputs)


def sphere(x):
    return np.sum(x**2, axis=-1)


class ShrinkingCloud(Optimizer):
    """A user's own optimizer, as docs/own_optimizer.md writes it."""

    def __init__(self, population_size=12, radius=0.2):
        self.population_size = population_size
        self.radius = radius

    def move(self, run):
        spread = self.radius * (run.upper - run.lower) * (1 - run.progress) ** 3
        return run.best_position + spread * run.rng.normal(size=run.positions.shape)


def make_messy_table(n_rows, seed=0):
    """Return a table with every kind of column, and a target that all but the names affect."""
    rng = np.random.default_rng(seed)
    towns = np.array(["Oslo", "Bergen", 'Å "i" */', "a.b|c", "Łódź", "St. ??/Ives", None])
    town = rng.integers(7, size=n_rows)
    kind = rng.integers(3, size=n_rows)
    size, days, wait = rng.normal(size=n_rows), *rng.integers(300, size=(2, n_rows))
    X = pd.DataFrame(
        {
            "size": np.where(rng.random(n_rows) < 0.1, np.nan, size.round(3)),
            "town": towns[town].tolist(),
            "kind": np.array(["x", "X", "y"])[kind].tolist(),
            "member": rng.random(n_rows) < 0.5,
            "day": pd.Series(np.datetime64("2024-01-01", "s") + days.astype("timedelta64[D]")).mask(
                days < 9
            ),
            "wait": wait.astype("timedelta64[s]"),
            "name": [f"person {seed}.{i}" for i in range(n_rows)],
        }
    )
    y = np.sin(X["size"]).fillna(2) + town % 4 + kind * X["member"] + (days + wait) / 200
    return X, y


def make_level_table(n_rows, seed=0):
    """Return a table in which ids, every cycle of a date and a slope by shop set the target."""
    rng = np.random.default_rng(seed)
    # Half of the times lie on the edge of an hour or just before it, and some before 1970.
    seconds = 3600 * rng.integers(-9000, 18_000, n_rows) + rng.choice([0, -1, 600, 1999], n_rows)
    when = pd.to_datetime(seconds, unit="s")
    home, shop = rng.integers(20, size=(2, n_rows))
    X = pd.DataFrame({"home": 7 * home - 30, "when": when, "shop": [f"s{i}" for i in shop]})
    X[["x", "noise"]] = rng.normal(size=(n_rows, 2))
    cycles = (when.hour < 6) + 1.0 * (when.day_of_week > 4) + (when.month > 9)
    return X, cycles + np.sin(home**2) + (shop % 2 - 0.5) * X["x"]


def make_onnx_inputs(graph, X):
    """Feed a table to a graph, as docs/deployment.md describes."""
    feed = {}
    for part, (_, column) in zip(graph.graph.input, X.items(), strict=True):
        dtype = onnx.helper.tensor_dtype_to_np_dtype(part.type.tensor_type.elem_type)
        if column.dtype.kind == "M":
            column = column - pd.Timestamp(0)
        if column.dtype.kind == "m":
            column = column.dt.total_seconds()
        feed[part.name] = column.to_numpy(dtype, na_value="" if dtype.kind == "O" else np.nan)[
            :, None
        ]
    return feed


STRICT = ["-Wall", "-Wextra", "-Wconversion", "-pedantic", "-Werror"]


def run_tool(*command, **settings):
    """Run a compiler or an emulator. Without it the test is skipped, but never in CI."""
    if not shutil.which(command[0]) and not os.environ.get("SKGWO_REQUIRE_TOOLS"):
        pytest.skip(f"{command[0]} is not installed")
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **settings)


def check_output(*command, **settings):
    done = run_tool(*command, **settings)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def make_tones(seed=0, n_timesteps=64):
    """Return windows of integers, whose second channel has a tone that depends on the label."""
    rng = np.random.default_rng(seed)
    y = np.arange(120) % 3
    X = rng.normal(2000, 100, (120, 2, n_timesteps))
    phases = np.outer(0.2 * 2.5**y, range(n_timesteps)) + rng.uniform(0, 7, (120, 1))
    X[:, 1] += 300 * np.sin(phases)
    return X.round(), y
