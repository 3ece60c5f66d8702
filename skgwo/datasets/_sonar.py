"""The packaged UCI sonar data."""

from importlib.resources import files
from typing import Any, Literal

import numpy as np
import pandas as pd
from sklearn.utils import Bunch


def load_sonar(
    *,
    return_X_y: bool = False,
    as_frame: bool = False,
    subset: Literal["all", "train", "test"] = "all",
) -> Any:
    """Load Gorman and Sejnowski's sonar echoes: 208 rows, 60 bands, mines against rocks.

    **Shuffle before splitting.** Rows are ordered by class and aspect angle, so plain
    ``cv=5`` tests on angles never seen in training: a scaled SVC then scores 64%, against 85%
    with ``StratifiedKFold(5, shuffle=True)``.

    Parameters
    ----------
    return_X_y : bool, default=False
        Whether to return ``(data, target)`` in place of a Bunch.
    as_frame : bool, default=False
        Whether the data are a DataFrame and the target a Series.
    subset : {"all", "train", "test"}, default="all"
        All rows, or one half of the authors' own split.

    Returns
    -------
    Bunch or tuple
        ``data``, ``target`` (0 = rock, 1 = mine), ``feature_names``, ``target_names``,
        ``frame`` (None unless `as_frame`) and ``DESCR``, which gives credit and licence.

    Examples
    --------
    >>> from skgwo.datasets import load_sonar
    >>> X, y = load_sonar(return_X_y=True)
    >>> X.shape, int(y.sum())
    ((208, 60), 111)
    """
    if subset not in ("all", "train", "test"):
        raise ValueError(f"subset must be 'all', 'train' or 'test'; got {subset!r}.")
    directory = files("skgwo.datasets") / "data"
    with (directory / "sonar.csv").open("rb") as file:
        table = pd.read_csv(file)
    if subset != "all":
        table = table[table["subset"] == subset]
    data = table.drop(columns=["label", "subset"])
    target = (table["label"] == "M").astype(int).rename("target")
    X, y = (data, target) if as_frame else (np.array(data, order="C"), np.array(target))
    if return_X_y:
        return X, y
    return Bunch(
        data=X,
        target=y,
        frame=data.join(target) if as_frame else None,
        feature_names=list(data.columns),
        target_names=np.array(["rock", "mine"]),
        DESCR=(directory / "sonar.txt").read_text(encoding="utf-8"),
    )
