"""Accuracy and time on windows of raw samples, beside MiniRocket and a forest on window statistics.

Each NAME.npz in the directory holds X_train, y_train, X_test and y_test. aeon limits the versions
of NumPy and scikit-learn, so run the peers in an environment of their own:

    python benchmarks/signals.py DIRECTORY --models default 2048 4096
    python -m venv peers && peers/bin/pip install aeon
    peers/bin/python benchmarks/signals.py DIRECTORY --models minirocket forest
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import RidgeClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

N_BANDS = 8


def compute_window_statistics(X):
    """Return the moments, extrema, zero crossings and log band powers of each channel."""
    centered = X - X.mean(axis=2, keepdims=True)
    power = abs(np.fft.rfft(centered)[..., 1:]) ** 2
    starts = np.unique(np.geomspace(1, power.shape[2], N_BANDS, endpoint=False).astype(int)) - 1
    functions = np.mean, np.std, np.min, np.max, stats.skew, stats.kurtosis
    parts = [function(X, axis=2) for function in functions]
    parts += [np.diff(centered > 0).mean(axis=2), np.log1p(np.add.reduceat(power, starts, axis=2))]
    return np.dstack(parts).reshape(len(X), -1)


def make_model(name):
    if name == "forest":
        statistics = FunctionTransformer(compute_window_statistics)
        return make_pipeline(statistics, RandomForestClassifier(random_state=0))
    if name == "minirocket":
        from aeon.transformations.collection.convolution_based import MiniRocket

        ridge = RidgeClassifierCV(np.logspace(-3, 3, 10))
        return make_pipeline(MiniRocket(random_state=0), StandardScaler(with_mean=False), ridge)

    from skgwo import GWORBFClassifier
    from skgwo.model_selection import FlashBudgetSearchCV
    from skgwo.preprocessing import FilterBankFeatures

    model = make_pipeline(FilterBankFeatures(), GWORBFClassifier(random_state=0))
    return model if name == "default" else FlashBudgetSearchCV(model, int(name))


def measure_model(name, path):
    with np.load(path) as data:
        X_train, X_test = (data[key].astype(np.float32) for key in ("X_train", "X_test"))
        y_train, y_test = data["y_train"], data["y_test"]
    if not name.isdigit():  # so that no time is spent on compiling
        make_model(name).fit(X_train[:20, :, :24], np.arange(20) % 2).predict(X_test[:1, :, :24])
    start = time.perf_counter()
    model = make_model(name).fit(X_train, y_train)
    record = {"set": path.stem, "model": name, "fit": time.perf_counter() - start}
    if not name.isdigit():
        start = time.perf_counter()
        model[0].transform(X_test)
        record["transform"] = time.perf_counter() - start
    return record | {"accuracy": 100 * model.score(X_test, y_test)}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("directory", type=Path)
    parser.add_argument("--models", nargs="+", default=["default", "forest"])
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    paths = sorted(arguments.directory.glob("*.npz"))
    table = pd.DataFrame(measure_model(name, path) for name in arguments.models for path in paths)
    print(table.pivot_table("accuracy", "set", "model", margins=True).round(1).iloc[:, :-1])
    print(
        "Seconds in all:",
        table.groupby("model").sum(numeric_only=True).drop(columns="accuracy"),
        sep="\n",
    )


if __name__ == "__main__":
    main()
