"""How well importances and novelty scores do on a directory of tables, read as by accuracy.py.

Each table is split once, with a third held out.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from baselines import add_encoder
from csv_datasets import read_directory
from scipy.stats import spearmanr
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.utils.parallel import Parallel, delayed

from skgwo import GWORBFClassifier, GWORBFRegressor


def iter_corruptions(X, rng):
    """Yield each way of corrupting the rows, with a column or a pair drawn for each row."""
    numeric = X.select_dtypes("number").columns
    text = X.select_dtypes(exclude="number").columns
    values = X[numeric].to_numpy(float)
    rows = np.arange(len(X))

    def replace_values(changed):
        return X.assign(**dict(zip(numeric, changed.T, strict=True)))

    if len(numeric) > 1:
        first, second = rng.random(values.shape).argsort(axis=1).T[:2]
        is_hit = np.arange(len(numeric)) == first[:, None]
        yield "unit change", replace_values(np.where(is_hit, 1000 * values, values))
        yield "sentinel", replace_values(np.where(is_hit, -9999, values))
        swapped = values.copy()
        swapped[rows, first] = values[rows, second]
        swapped[rows, second] = values[rows, first]
        yield "two columns swapped", replace_values(swapped)
    if len(text):
        hit = rng.choice(text, len(X))
        yield (
            "unseen category",
            X.assign(**{c: X[c].astype(object).mask(hit == c, "new") for c in text}),
        )
    yield "columns shuffled", X.assign(**{c: rng.permutation(X[c].to_numpy()) for c in X})


def evaluate_table(X, y):
    rng = np.random.default_rng(0)
    has_labels = y.name == "label"
    model = (GWORBFClassifier if has_labels else GWORBFRegressor)(random_state=0)
    X, X_test, y, y_test = train_test_split(X, y, test_size=1 / 3, random_state=0)
    noise = pd.DataFrame(rng.normal(size=(len(X), 20)), X.index).add_prefix("noise ")
    found = {
        "importance of 20 noise columns": model.fit(X.join(noise), y)
        .feature_importances_[-20:]
        .sum()
    }

    model.fit(X, y)
    truth = y_test.to_numpy()[:, None] == model.classes_ if has_labels else y_test
    predict = model.predict_proba if has_labels else model.predict
    errors = [
        np.mean(
            [
                np.square(
                    predict(X_test.assign(**{c: rng.permutation(X_test[c].to_numpy())})) - truth
                ).sum()
                for _ in range(3)
            ]
        )
        for c in X
    ]
    select_top_correlated = np.argsort(errors)[-10:]
    found["rank correlation"] = spearmanr(
        np.take(errors, select_top_correlated), model.feature_importances_[select_top_correlated]
    )[0]
    found["ordinary rows below 0.01"] = (model.score_samples(X_test) < 0.01).mean()

    forest = add_encoder(IsolationForest(random_state=0)).fit(X)
    for way, corrupted in iter_corruptions(X_test, rng):
        for name, detector in {"ours": model, "IsolationForest": forest}.items():
            scores = np.append(detector.score_samples(X_test), detector.score_samples(corrupted))
            found[f"AUC, {way}: {name}"] = roc_auc_score(
                np.arange(len(scores)) < len(X_test), scores
            )
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    tables = read_directory(parser.parse_args().directory)
    results = pd.DataFrame(
        Parallel(-1)(delayed(evaluate_table)(*table) for table in tables.values()), tables
    )
    print(results.iloc[:, :3].round(3).to_string())
    print(results.describe().T[["count", "mean", "50%", "min", "max"]].round(3).to_string())
