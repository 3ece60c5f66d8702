"""Fit the code size of each mechanism of a C header, for `c_footprint`. Needs avr-gcc.

Random models are exported and compiled, and their sizes are regressed on their mechanisms. Run
it after any change to the C.
"""

import argparse
import json
import subprocess
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import linprog
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.utils.parallel import Parallel, delayed

import skgwo.export._c
from skgwo import GWORBFClassifier, GWORBFRegressor
from skgwo.export._c._footprint import PAIR_SEPARATOR
from skgwo.export._c._header import _generate_header
from skgwo.export._export_model import build_export_model
from skgwo.export._quantization import SUPPORTED_BIT_WIDTHS
from skgwo.model_selection._budget_trainer import BudgetTrainer, Candidate
from skgwo.preprocessing import FilterBankFeatures

COMPILER = "avr-gcc -mmcu=atmega328p -Os -w -ffunction-sections -fdata-sections -Wl,--gc-sections"
OUTPUT = Path(skgwo.export._c.__file__).with_name("code_size.json")
RIDGE = 0.3
N_PAIRS = 300
PAIRS_PER_ROUND = 10
N_SCREENED_PAIRS = 1500
MIN_PAIR_SUPPORT = 15  # headers
SELECTION_MARGIN = 1.015  # the pairs are selected on all folds, so validation understates errors
N_TABLES = 400
N_SIGNALS = 260
FRONT_END_MARGIN = 16  # bytes, since the compiler's use of registers varies most in that loop
MARGIN_MECHANISMS = (
    ": (program|regressor|project|scale_asinh|lookup coordinate|indicator|wide index)$"
)
# The compiler removes the shortest loops, so degenerate models are the least predictable. A
# negative margin on longer loops confines their margin to them.
DISCOUNT_MECHANISMS = "^int: over [12] (neurons|columns)$"


def measure_flash(header, statement):
    with tempfile.TemporaryDirectory() as directory:
        program = f"{header}\nvoid *volatile x; int main(void) {{ {statement} }}"
        command = [*COMPILER.split(), "-xc", "-", "-lm"]
        subprocess.run(command, input=program, text=True, cwd=directory, check=True)
        sizes = subprocess.check_output(["avr-size", "a.out"], cwd=directory).split()
    return int(sizes[6]) + int(sizes[7])


def make_problem(rng):
    """Return a random estimator, with a table that needs a random set of mechanisms."""
    n_rows = 400
    n_columns = rng.choice([1, 2, 3, 5, 8, 12, 20, 35, 60, 130])
    values = rng.standard_t(rng.choice([2, 30]), (n_rows, n_columns))
    slopes = rng.normal(size=n_columns) * (rng.random(n_columns) < rng.choice([0.3, 1]))
    y = (
        np.sin(2 * values[:, 0])
        + np.tanh(values @ slopes / 2)
        + (values[:, -1] > 0.5) * rng.choice([0, 3])
    )
    values = values * rng.choice([3, 30, 500], rng.choice([1, n_columns])) + rng.integers(
        2000, size=n_columns
    )
    X = pd.DataFrame(values.round() if rng.random() < 0.7 else values).add_prefix("x")
    steps = [PCA(min(n_columns, 4))] if rng.random() < 0.1 else []
    for index in range(0 if steps else rng.choice([0, 0, 0, 0, 1, 2, 5])):
        levels = rng.integers(rng.choice([3, 12]), size=n_rows)
        kind = rng.choice(["text", "id", "category", "missing", "hour", "weekday", "month"])
        if kind in ("hour", "weekday", "month"):
            column = pd.to_datetime(
                rng.integers(30_000, size=n_rows) // (1 if kind == "hour" else 24),
                unit="h" if kind == "hour" else "D",
            )
            levels = getattr(column, {"weekday": "day_of_week"}.get(kind, kind)).to_numpy()
        else:
            column = {
                "text": np.char.add("v", levels.astype(str)),
                "id": 37 * levels,
                "category": pd.Categorical(5 * levels),
                "missing": np.where(levels == 1, np.nan, rng.normal(size=n_rows)),
            }[kind]
        X[f"{kind}{index}"] = column
        y = y + 2 * rng.normal(size=24)[levels]
    y = y + rng.normal(0, rng.choice([0.05, 0.7]), n_rows)
    params = {
        "n_centers": int(rng.choice([1, 3, 9, 9, 20, 40])),
        "max_iter": 4,
        "alpha": rng.choice([0.003, 0.1, 3]),
        "linear_term": bool(rng.integers(2)),
        "random_state": 0,
    }
    if rng.random() < 0.7:
        model = GWORBFClassifier(**params)
        y = pd.qcut(y, rng.choice([2, 2, 3, 7, 20]), labels=False)
    else:
        loss = rng.choice(["squared_error", "squared_error", "poisson", "quantile"])
        model = GWORBFRegressor(loss=loss, quantile=0.8 if loss == "quantile" else None, **params)
        y = np.exp(y / y.std()) * rng.choice([1, 1000])
        y = np.c_[y, np.sqrt(y)] if rng.random() < 0.3 else y
    return make_pipeline(*steps, model), X, y


def make_signal_problem(rng):
    """Return a random pipeline with a filter bank, and windows of noisy tones."""
    n_channels = rng.choice([1, 1, 3, 6])
    n_timesteps = rng.choice([20, 100, 300, 700])
    y = rng.integers(rng.choice([2, 2, 3, 10]), size=120)
    tones = np.sin(np.outer(1 + y, np.arange(n_timesteps)) * rng.choice([0.02, 0.3]))
    X = tones[:, None] + rng.normal(size=(len(y), n_channels, n_timesteps)) * rng.choice([0.3, 3])
    X = X * rng.choice([10, 400]) + rng.integers(rng.choice([1, 2000]), size=(n_channels, 1))
    bank = FilterBankFeatures(
        int(rng.choice([2, 10, 21, 21, 32, 70])),
        max_filters=int(rng.choice([1, 4, 8, 8, 16])),
        n_segments=int(rng.choice([1, 4, 4, 16])),
    )
    steps = [PCA(2)] if rng.random() < 0.1 else []
    kind = GWORBFClassifier if rng.random() < 0.8 else GWORBFRegressor
    return make_pipeline(bank, *steps, kind(max_iter=4, alpha=0.1, random_state=0)), X.round(), y


def measure_models(seed, empty_bytes):
    """Return the mechanisms, constants and compiled size of several exports of one problem."""
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(seed)
    pipeline, X, y = (make_problem if seed < N_TABLES else make_signal_problem)(rng)
    exports = [(pipeline.fit(X, y), "float"), (pipeline, "int16")]
    trainer = BudgetTrainer(pipeline, X, y, None)
    for _ in range(5):
        candidate = Candidate(
            n_columns=rng.choice([4, 8, 16, 200]),
            scaling=rng.choice(["linear", "linear", "asinh"]),
            widths=rng.choice(["isotropic", "diagonal"]),
            linear_term=bool(rng.integers(2)),
            bit_widths=SUPPORTED_BIT_WIDTHS[rng.choice([0, 0, 0, 1, 1, 2, 3])],
            max_centers=int(rng.choice([1, 2, 5, 12, 25, 50])),
            alpha=rng.choice([0.003, 0.3]),
            encodes_numbers=trainer.has_numeric_lookups and bool(rng.integers(2)),
        )
        exports.append((trainer.fit_candidate(candidate, 30_000), "int16"))
    call = "return net_predict(x);" if hasattr(pipeline, "classes_") else "net_predict(x, x);"
    records = []
    for model, dtype in exports:
        try:
            header = _generate_header(build_export_model(model), "net", dtype)
        except ValueError:
            continue
        if not header.writer.is_double and header.footprint.constants < 16_000:
            flash = measure_flash(skgwo.export.to_c(model, "net", dtype=dtype), call) - empty_bytes
            sizes = {"seed": seed, "flash": flash, "constants": header.footprint.constants}
            records.append(sizes | dict(header.mechanisms))
    return records


def add_pair_columns(table, names):
    """Return the table with an indicator for each name of the form "first & second"."""
    pairs = {name: 1.0 * (table[name.split(PAIR_SEPARATOR)] > 0).all(axis=1) for name in names}
    return table.join(pd.DataFrame(pairs, table.index))


def select_pairs(counts, code):
    """Return the pairs of mechanisms that share or spill the most code, by forward selection."""
    is_used = (counts > 0).T.drop_duplicates().T
    used = is_used.to_numpy(float)
    support = used.T @ used
    selected = []
    for _ in range(N_PAIRS // PAIRS_PER_ROUND):
        inputs = add_pair_columns(counts, selected).to_numpy()
        model = Ridge(RIDGE, fit_intercept=False)
        errors = code.to_numpy() - model.fit(inputs, code).predict(inputs)
        scores = np.triu(((used.T * errors) @ used) ** 2 / support.clip(min=1), 1)
        ranking = (-scores * (support >= MIN_PAIR_SUPPORT)).argsort(axis=None)
        firsts, seconds = np.unravel_index(ranking[:N_SCREENED_PAIRS], scores.shape)
        pairs = used[:, firsts] * used[:, seconds]
        unexplained = pairs - model.fit(inputs, pairs).predict(inputs)
        for _ in range(PAIRS_PER_ROUND):
            norms = np.vecdot(unexplained, pairs, axis=0).clip(min=0) + RIDGE
            best = ((errors @ pairs) ** 2 / norms).argmax()
            direction = unexplained[:, best] / norms[best]
            errors = errors - direction * (errors @ pairs[:, best])
            unexplained = unexplained - np.outer(direction, unexplained[:, best] @ pairs)
            selected.append(PAIR_SEPARATOR.join(is_used.columns[[firsts[best], seconds[best]]]))
    return selected


def fit_costs(table):
    """Return each mechanism's cost: its expected bytes, plus a margin on a few general ones."""
    counts = table.drop(columns=["seed", "flash", "constants"])
    code = table["flash"] - table["constants"]
    discounts = counts.filter(regex=DISCOUNT_MECHANISMS)
    general = counts.filter(regex=MARGIN_MECHANISMS).join(discounts)
    counts = add_pair_columns(counts, select_pairs(counts, code))
    model = Ridge(RIDGE, fit_intercept=False)
    # Ridge regression is unbiased on average. The margins cover its worst error on unseen models.
    errors = code - cross_val_predict(model, counts, code, groups=table["seed"], cv=GroupKFold(10))
    errors += FRONT_END_MARGIN * counts["int: update"]
    bounds = [(None, 0) if name in discounts else (0, None) for name in general]
    objective = general.div(table["flash"], axis=0).sum()
    margins = linprog(objective, -general, -errors, bounds=bounds).x
    costs = pd.Series(model.fit(counts, code).coef_, counts.columns)
    costs[general.columns] += margins
    return (SELECTION_MARGIN * costs).round(1).sort_index()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, help="a CSV file for every header's sizes")
    arguments = parser.parse_args()
    empty_bytes = measure_flash("", "return *(int *)x;")
    calls = (delayed(measure_models)(seed, empty_bytes) for seed in range(N_TABLES + N_SIGNALS))
    table = pd.DataFrame([row for rows in Parallel(-1)(calls) for row in rows]).fillna(0)
    if arguments.output:
        table.to_csv(arguments.output, index=False)
    is_held_out = table["seed"] % 5 == 0
    costs = fit_costs(table[~is_held_out])
    pairs = costs.index.difference(table.columns)
    counts = add_pair_columns(table, pairs)[costs.index]
    ratios = ((table["constants"] + counts @ costs) / table["flash"])[is_held_out]
    print("Bound over compiled size, held out:", ratios.quantile([0, 0.01, 0.5, 0.99, 1]), sep="\n")
    OUTPUT.write_text(json.dumps(fit_costs(table).to_dict(), indent=1) + "\n")


if __name__ == "__main__":
    main()
