"""Permutation importance (Breiman, 2001), measured on the predictions instead of a score."""

from collections.abc import Iterator

import numpy as np
from sklearn.utils import gen_batches

from .._checks import Array
from .._features import BATCH_VALUES, Points
from .._model import Loss, Network
from .._training import EncodedDataset


def compute_column_importances(
    network: Network, loss: Loss, rows: EncodedDataset, rng: np.random.Generator
) -> Array:
    """Return each column's fraction of the mean squared change in prediction when replaced.

    A dense value is replaced by another row's, and a sparse value by zero.
    """
    points = rows.points
    features = network.features
    gamma = network.gamma_by_coordinate
    distances = points.compute_squared_distances(network.centers, network.gamma)
    outputs = network.compute_outputs(points)
    linear_part = outputs - network.weights.T @ np.exp(-distances)
    predictions = loss.apply_inverse_link(outputs)
    totals = np.zeros(features.n_columns)

    order = rng.permutation(len(rows))
    donors = np.roll(order, 1)[order.argsort()]
    # Rare values are oversampled with small weights, so weight a pair by the product.
    weights = rows.weights if points.is_sparse else rows.weights * rows.weights[donors]
    size = BATCH_VALUES // max(network.weights.shape)
    for row, coordinate, old, new in _iter_replacements(points, donors, features.sources, size):
        is_first = np.diff(row * features.n_columns + features.sources[coordinate], prepend=-1) != 0
        run_starts = np.flatnonzero(is_first)
        distance_changes = (
            gamma[:, coordinate] * (new - old) * (new + old - 2 * network.centers[:, coordinate])
        )
        row = row[run_starts]
        column = features.sources[coordinate[run_starts]]
        hidden = np.exp(
            -(distances[:, row] + _sum_by_column(distance_changes, run_starts)).clip(min=0)
        )
        changed = network.weights.T @ hidden + linear_part[:, row]
        if network.linear is not None:
            changed += _sum_by_column(network.linear[coordinate].T * (new - old), run_starts)
        changes = np.square(loss.apply_inverse_link(changed) - predictions[:, row]).sum(axis=0)
        totals += np.bincount(column, changes * weights[row], len(totals))
    # Rounding errors must not give importance to an inactive column.
    totals *= features.active_columns
    return totals / totals.sum() if totals.any() else np.full(len(totals), 1 / len(totals))


def _sum_by_column(by_coordinate: Array, run_starts: Array) -> Array:
    """Add up the coordinates of each column."""
    return (
        by_coordinate
        if len(run_starts) == by_coordinate.shape[1]
        else np.add.reduceat(by_coordinate, run_starts, axis=1)
    )


def _iter_replacements(
    points: Points, donors: Array, sources: Array, size: int
) -> Iterator[tuple[Array, Array, Array, Array]]:
    """Yield about `size` elements at a time, with each column's coordinates adjacent."""
    per_row = points.values.size // len(points) + 1
    by_column = sources.argsort(kind="stable")
    for batch in gen_batches(len(points), size // per_row + 1):
        if points.is_sparse:
            elements = points.values[batch].tocoo()
            row = batch.start + elements.row.astype(int)
            coordinate = elements.col
            old = elements.data
            new = np.zeros(elements.nnz)
        else:
            row = np.arange(batch.start, batch.stop).repeat(points.n_dims)
            coordinate = np.tile(by_column, batch.stop - batch.start)
            old, new = (
                points.values[part][:, by_column].ravel() for part in (batch, donors[batch])
            )
        if len(row):
            yield row, coordinate, old + points.origin[coordinate], new + points.origin[coordinate]
