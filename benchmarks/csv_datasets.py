"""Reading directories of CSV files, and splitting them as the manual describes."""

import csv

import pandas as pd
from sklearn import model_selection as selection


def read_table(path):
    """Return the features, and the column named "label" (classes) or "target" (numbers)."""
    try:
        table = pd.read_csv(path, sep=None, engine="python", encoding="utf-8-sig")
    except (csv.Error, ValueError) as error:
        raise SystemExit(f"{path} is empty or not a UTF-8 CSV file: {error}") from error
    table = table.dropna(how="all")
    table = table.loc[:, table.notna().any() | ~table.columns.str.startswith("Unnamed")]
    names = [name for name in table.columns if name.strip().lower() in ("label", "target")]
    if len(names) != 1:
        raise SystemExit(f"{path}: its first line must name one 'label' or 'target' column.")
    y = table.pop(names[0]).rename(names[0].strip().lower())
    if table.empty or y.isna().any():
        raise SystemExit(f"{path} has no rows, or a row without a {y.name}.")
    return table, y if pd.api.types.is_numeric_dtype(y) else y.str.strip()


def read_directory(directory):
    paths = sorted(path for path in directory.glob("*") if ".csv" in path.name.lower())
    if not paths:
        raise SystemExit(f"There are no CSV files in {directory}.")
    return {path.name[: path.name.lower().index(".csv")]: read_table(path) for path in paths}


def make_splitter(name, y, is_table):
    has_labels = y.name == "label"
    if name == "sonar":
        return selection.RepeatedStratifiedKFold(n_splits=13, n_repeats=2, random_state=0)
    if is_table or len(y) <= 1000:
        kind = selection.StratifiedKFold if has_labels else selection.KFold
        return kind(3 if is_table else 5, shuffle=True, random_state=0)
    kind = selection.StratifiedShuffleSplit if has_labels else selection.ShuffleSplit
    return kind(2, train_size=1000, test_size=len(y) - 1000, random_state=0)
