"""Accuracy, flash and time of compiled classifiers, for a directory of numeric CSV files.

Every column becomes the counts of a 12-bit ADC, and each header gets those raw integers. Each
family chooses its model for a budget by validation within the training rows. Needs emlearn, and
the compilers and emulators that .ci/run installs.
"""

import argparse
import tempfile
import warnings
from contextlib import chdir
from itertools import product
from pathlib import Path

import chips
import emlearn
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from chips import add_classify_function
from csv_datasets import read_directory
from int8_mlp import export_mlp
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import StratifiedShuffleSplit, cross_val_score
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.parallel import Parallel, delayed

from skgwo import GWORBFClassifier
from skgwo.export import to_c
from skgwo.model_selection import FlashBudgetSearchCV

CHIP = "atmega328p"


def make_validation_splitter(y):
    return StratifiedShuffleSplit(3 if len(y) < 600 else 2, test_size=0.3, random_state=0)


def export_search(X, y, max_bytes):
    search = FlashBudgetSearchCV(GWORBFClassifier(random_state=0), max_bytes).fit(X, y)
    return add_classify_function(to_c(search, dtype="int16"), "return model_predict(x);")


def export_int8_mlp(X, y, max_bytes):
    return export_mlp(X, y, max_bytes, make_validation_splitter(y))


def export_trees(X, y, max_bytes):
    """Return the tree or forest with the best validation accuracy among those that fit."""
    scores = {}
    for n_trees, n_leaves in product((1, 3, 5, 10, 20), (4, 8, 16, 32, 48, 64, 96, 128, 256)):
        if 8 * n_trees * n_leaves <= max_bytes:  # no leaf takes fewer bytes
            model = RandomForestClassifier(n_trees, max_leaf_nodes=n_leaves, random_state=0)
            if n_trees == 1:
                model = DecisionTreeClassifier(max_leaf_nodes=n_leaves, random_state=0)
            scores[model] = cross_val_score(model, X, y, cv=make_validation_splitter(y)).mean()
    for model in sorted(scores, key=scores.get, reverse=True):
        with tempfile.TemporaryDirectory() as directory, chdir(directory):  # emlearn writes files
            converted = emlearn.convert(clone(model).fit(X, y), method="inline", dtype="int16_t")
            header = add_classify_function(
                converted.save(name="model"), "return model_predict(x, N);"
            )
        if chips.measure_flash(header, X, CHIP) <= max_bytes:
            return header
    raise ValueError(f"No tree fits {max_bytes} bytes.")


def export_default(X, y, dtype):
    header = to_c(GWORBFClassifier(random_state=0).fit(X, y), dtype=dtype)
    return add_classify_function(header, "return model_predict(x);")


FAMILIES = {"skgwo": export_search, "int8 MLP": export_int8_mlp, "emlearn trees": export_trees}


def evaluate_family(name, X, y, family, budget):
    """Return the mean accuracy, the largest size, and the first split's time."""
    warnings.simplefilter("ignore")
    np.seterr(all="ignore")  # importing emlearn makes NumPy raise
    X = X.to_numpy(float)
    X = np.rint(4095 * (X - X.min(axis=0)) / np.ptp(X, axis=0).clip(min=1e-12)).astype(np.int16)
    y = np.unique(y, return_inverse=True)[1]
    splitter = StratifiedShuffleSplit(
        2 if len(y) > 1000 else 4, train_size=min(1000, 3 * len(y) // 4), random_state=0
    )
    result = {"set": name, "family": family, "budget": budget, "flash": 0}
    accuracies = []
    for train, test in splitter.split(X, y):
        header = FAMILIES.get(family, export_default)(X[train], y[train], budget)
        rows = X[test].astype("f4" if budget == "float" else "i2")
        result["flash"] = max(result["flash"], chips.measure_flash(header, rows, CHIP))
        if not accuracies:
            result["AVR cycles"] = chips.count_avr_cycles(header, rows, CHIP)
            result["M0 instructions"] = chips.count_cortex_m0_instructions(header, rows)
        accuracies.append(100 * np.mean(chips.predict_on_host(header, rows) == y[test]))
    return result | {"accuracy": np.mean(accuracies)}


def plot_budgets(results, path):
    table = results[results["family"].isin(list(FAMILIES))].pivot_table(
        "accuracy", "budget", "family"
    )
    _, ax = plt.subplots(figsize=(7, 3.6), layout="constrained")
    for family, color in zip(FAMILIES, ("C3", "C0", "0.25"), strict=True):
        ax.plot(table.index.astype(int) / 1024, table[family], "o-", color=color, label=family)
    ax.set_xscale("log", base=2)
    ax.xaxis.set_major_formatter("{x:g}")
    ax.set(xlabel="Flash on an ATmega328P, code included (kB)", ylabel="Mean held-out accuracy (%)")
    ax.set_title(f"Chosen by validation, on {results['set'].nunique()} classification sets")
    ax.grid(alpha=0.25)
    ax.legend(loc="center right")
    plt.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--budgets", type=int, nargs="+", default=[1024, 2048, 4096])
    parser.add_argument("--figure", type=Path, help="where to draw accuracy against flash")
    parser.add_argument("--output", type=Path, help="a CSV file for every set's figures")
    arguments = parser.parse_args()
    jobs = [*product(FAMILIES, arguments.budgets), ("default", "int16"), ("default", "float")]
    calls = (
        delayed(evaluate_family)(name, X, y, *job)
        for name, (X, y) in read_directory(arguments.directory).items()
        for job in jobs
    )
    results = pd.DataFrame(Parallel(-1)(calls))
    if arguments.output:
        results.to_csv(arguments.output, index=False)
    groups = results.groupby(["family", "budget"], sort=False)
    medians = groups[["flash", "AVR cycles", "M0 instructions"]].median()
    print(
        medians.assign(accuracy=groups["accuracy"].mean(), max_flash=groups["flash"].max()).round(2)
    )
    if arguments.figure:
        plot_budgets(results, arguments.figure)


if __name__ == "__main__":
    main()
