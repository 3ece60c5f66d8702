"""Step coordinates at the thresholds of a small decision tree.

A Gaussian neuron has no sharp edge. Where thresholds decide the target, a column gets one more
coordinate, which is constant between them (as in RuleFit: Friedman and Popescu, 2008).
"""

from dataclasses import replace

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from .._features import INDICATOR_VALUE, Lookup
from .._parsing import Column
from ._dataset import EncodedDataset, FittedEncoding, TrainingData

MAX_LEAVES = 24


def fit_tree(rows: EncodedDataset) -> DecisionTreeRegressor:
    """Fit the targets of `rows`. A split must remove a thousandth of their variance."""
    tree = DecisionTreeRegressor(
        max_leaf_nodes=MAX_LEAVES,
        min_impurity_decrease=1e-3 * rows.targets.var(axis=1).mean(),
        random_state=0,
    )
    return tree.fit(rows.points.values, rows.targets.T, rows.weights)


def add_step_coordinates(data: TrainingData) -> FittedEncoding:
    """Return the encoding with an "interval" lookup for each numeric column that a tree splits."""
    features, out_of_fold_encodings, _ = data.encoding
    rows = data.rows
    unique_samples = data.unique_samples
    tree = fit_tree(rows).tree_
    lookups = list(features.lookups)
    blocks = [out_of_fold_encodings]
    for index, column_index in enumerate(features.numeric_columns.tolist()):
        splits = np.sort(tree.threshold[tree.feature == index])
        if not len(splits) or features.columns.get(column_index, Column()).kind != "number":
            continue
        # The tree was fitted to scaled values. Each key is the midpoint of two raw values.
        values = unique_samples.get_column(column_index)
        sample_values = np.nan_to_num(values[data.subsample_indices], nan=features.fill[index])
        scaled = rows.points.values[:, index].astype(np.float32)
        keys = np.unique(
            [
                sample_values[scaled <= split].max() / 2 + sample_values[scaled > split].min() / 2
                for split in splits
            ]
        )
        levels = np.append(np.arange(len(keys) + 1), np.searchsorted(keys, features.fill[index]))
        lookup = Lookup(
            column_index, "interval", INDICATOR_VALUE * (levels - levels[-1])[:, None], keys
        )
        lookups.append(lookup)
        blocks.append(lookup.table[lookup.find_levels(values)])
    features = replace(features, lookups=tuple(lookups))
    return FittedEncoding(features, np.hstack(blocks), np.ones(len(features.sources)))
