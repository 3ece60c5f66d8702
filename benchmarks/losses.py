"""The Poisson and quantile losses beside scikit-learn's boosting with the same loss.

Runs on the tables of a directory whose "target" is never negative, read as by accuracy.py, with 3
folds. A ratio below 1 means that our held-out loss is the lower one.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from baselines import add_encoder
from csv_datasets import make_splitter, read_directory
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import mean_pinball_loss, mean_poisson_deviance
from sklearn.model_selection import cross_val_predict
from sklearn.utils.parallel import Parallel, delayed

from skgwo import GWORBFRegressor


def evaluate_losses(name, X, y):
    def predict_with_network(**loss):
        return predict_held_out(GWORBFRegressor(**loss, random_state=0))

    def predict_with_boosting(**loss):
        return predict_held_out(add_encoder(HistGradientBoostingRegressor(**loss, random_state=0)))

    def predict_held_out(model):
        return cross_val_predict(model, X, y, cv=make_splitter(name, y, is_table=True))

    means = predict_with_network(loss="poisson")
    peer = predict_with_boosting(loss="poisson")
    found = {"Poisson": mean_poisson_deviance(y, means) / mean_poisson_deviance(y, peer)}
    for share in (0.1, 0.5, 0.9):
        network, peer = (
            mean_pinball_loss(y, fit(loss="quantile", quantile=share), alpha=share)
            for fit in (predict_with_network, predict_with_boosting)
        )
        found[f"pinball {share}"] = network / peer
    is_inside = y.between(
        *(predict_with_network(loss="quantile", quantile=share) for share in (0.05, 0.95))
    )
    return found | {
        "error of the total": abs(means.sum() / y.sum() - 1),
        "in the band": is_inside.mean(),
        "of the top fifth": is_inside[means >= np.quantile(means, 0.8)].mean(),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    tables = {
        name: (X, y)
        for name, (X, y) in read_directory(parser.parse_args().directory).items()
        if y.name == "target" and y.min() >= 0
    }
    found = Parallel(-1)(delayed(evaluate_losses)(name, *table) for name, table in tables.items())
    results = pd.DataFrame(found, tables)
    print(pd.concat([results, results.agg(["mean", "median"])]).round(3).to_string())
