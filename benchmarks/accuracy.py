"""Held-out accuracy and fit time beside other models, all on the same splits.

Runs on a directory of CSV files, each with a column named "label" (classes) or "target" (numbers),
or else on scikit-learn's own sets. The other columns may hold text and gaps.

By default the score is accuracy or R2. Sets of up to 1,000 rows get 5 folds, one named sonar
2 x 13, and larger sets two draws of 1,000 training rows, tested on the rest. With --tables,
every set gets 3 folds and the score is skill: the share of a constant's squared error that a
model removes, which for classes is the Brier skill score. The models catboost and lightgbm need
those packages.
"""

import argparse
import time
import warnings
from functools import partial
from pathlib import Path

import baselines
import numpy as np
import pandas as pd
from baselines import add_encoder, add_scaler, count_numbers
from csv_datasets import make_splitter, read_directory
from sklearn import datasets
from sklearn.base import clone
from sklearn.svm import SVC
from sklearn.utils.parallel import Parallel, delayed

from skgwo import GWORBFClassifier, GWORBFRegressor
from skgwo.optimizers import OPTIMIZERS, RandomSearch


class NoSearch(RandomSearch):
    """Leaves every neuron where k-means put it."""

    def start(self, bounds, max_iter, **settings):
        return super().start(bounds, 0, **settings | {"sampler": lambda _, shape: np.zeros(shape)})


def networks(**settings):
    return GWORBFClassifier(**settings), GWORBFRegressor(**settings)


# Each entry makes a (classifier, regressor) pair.
MODELS = {
    **{name: partial(networks, optimizer=name) for name in OPTIMIZERS},
    "no-search": partial(networks, optimizer=NoSearch()),
    "auto": partial(networks, n_centers="auto"),
    "svc": lambda: (add_encoder(add_scaler(SVC())), None),
    "tuned-svm": lambda: (
        add_encoder(baselines.make_tuned_svc()),
        add_encoder(baselines.make_tuned_svr()),
    ),
    "mlp": lambda: (add_encoder(baselines.make_small_mlp()), None),
    "boosting": baselines.boosting,
    "catboost": baselines.catboost,
    "lightgbm": baselines.lightgbm,
    "forest": baselines.forest,
    "linear": baselines.linear,
}


def load_builtin_datasets(regression):
    if regression:  # for Friedman 2 and 3, the noise has a third of the signal's spread
        sets = {
            "diabetes": datasets.load_diabetes(return_X_y=True),
            "friedman1": datasets.make_friedman1(1000, noise=1, random_state=0),
            "friedman2": datasets.make_friedman2(1000, noise=125, random_state=0),
            "friedman3": datasets.make_friedman3(1000, noise=0.1, random_state=0),
        }
    else:
        names = "iris", "wine", "breast_cancer", "digits"
        sets = {name: getattr(datasets, f"load_{name}")(return_X_y=True) for name in names}
    kind = "target" if regression else "label"
    return {name: (pd.DataFrame(X), pd.Series(y, name=kind)) for name, (X, y) in sets.items()}


def evaluate_model(model, X, y, split, is_table):
    warnings.simplefilter("ignore")
    train, test = split
    start = time.perf_counter()
    model.fit(X.iloc[train], y.iloc[train])
    found = {"fit (s)": time.perf_counter() - start, "numbers": count_numbers(model)}
    if not is_table:
        return found | {"score (%)": 100 * model.score(X.iloc[test], y.iloc[test])}
    if y.name == "label":
        truth = pd.get_dummies(y, dtype=float)
        predicted = pd.DataFrame(model.predict_proba(X.iloc[test]), columns=model.classes_)
        predicted = predicted.reindex(columns=truth.columns, fill_value=0).to_numpy()
    else:
        truth = y.to_frame()
        predicted = model.predict(X.iloc[test])[:, None]
    error = np.square(predicted - truth.to_numpy()[test]).sum(axis=1).mean()
    return found | {"score (%)": 100 * (1 - error / truth.var(ddof=0).sum())}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("directory", nargs="?", type=Path)
    parser.add_argument("--regression", action="store_true", help="the built-in regression sets")
    parser.add_argument(
        "--tables", action="store_true", help="3 folds of all rows, scored by skill"
    )
    parser.add_argument(
        "--models",
        nargs="+",
        choices=MODELS,
        default=["gwo", "auto", "boosting", "forest", "linear"],
    )
    parser.add_argument("--seeds", type=int, default=3, help="for the networks")
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--output", type=Path, help="a CSV file for every fit's figures")
    arguments = parser.parse_args()
    sets = (
        read_directory(arguments.directory)
        if arguments.directory
        else load_builtin_datasets(arguments.regression)
    )

    keys = []
    calls = []
    for name, (X, y) in sets.items():
        for label in arguments.models:
            model = MODELS[label]()[y.name == "target"]
            if model is None or (arguments.tables and label in ("svc", "tuned-svm")):
                raise SystemExit(
                    f"{label} cannot be scored on {name}: it lacks a regressor or probabilities."
                )
            is_ours = isinstance(model, GWORBFClassifier | GWORBFRegressor)
            for seed in range(arguments.seeds if is_ours else 1):
                seeded = clone(model).set_params(**{"random_state": seed} if is_ours else {})
                for split in make_splitter(name, y, arguments.tables).split(X, y):
                    keys.append({"set": name, "model": label, "seed": seed})
                    calls.append(
                        delayed(evaluate_model)(clone(seeded), X, y, split, arguments.tables)
                    )

    results = pd.DataFrame(keys).join(pd.DataFrame(Parallel(arguments.jobs)(calls)))
    if arguments.output:
        results.to_csv(arguments.output, index=False)
    for title in ("fit (s)", "numbers", "score (%)"):
        table = results.pivot_table(title, "set", "model", sort=False)
        table = pd.concat([table, table.agg(["mean", "median"])])
        print(f"\n{title}\n{table.round(2).to_string()}")


if __name__ == "__main__":
    main()
