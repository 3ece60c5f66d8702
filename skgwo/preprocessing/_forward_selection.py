"""Forward selection among candidates that arrive in blocks.

The criterion is Wilks' lambda, as in stepwise discriminant analysis (Jennrich, 1977), with a ridge
penalty. For one target it is the squared error. Only the selection so far competes with each new
block, as in the streaming greedy algorithm, so memory does not grow with the candidates.
"""

import numpy as np

from .._checks import Array

RIDGE = 0.03  # per sample, for standardized candidates
RESIDUAL_FLOOR = 0.1  # of a target's variance, so that a fitted direction cannot dominate
MAX_CORRELATION = 0.9999


class ForwardSelector:
    """Select `n_features` candidates on the rows `train`, from at most `max_filters` filters."""

    def __init__(self, targets: Array, train: Array, n_features: int, max_filters: int) -> None:
        self.targets = targets
        self.train = train
        self.n_features = n_features
        self.max_filters = max_filters
        self.values = np.empty((0, len(targets)), np.float32)
        self.keys = np.empty((0, 4), int)

    def add_candidates(self, values: Array, keys: Array) -> None:
        """Update the selection. A candidate has a row of each array; ``keys[:, 0]`` is a filter."""
        values = np.vstack((self.values, values))
        keys = np.vstack((self.keys, keys))
        selected = self._select_rows(self._standardize_values(values, self.train), keys[:, 0])
        self.values = values[selected]
        self.keys = keys[selected]

    def compute_validation_loss(self) -> float:
        """Return the squared error of ridge regression, summed over the other rows."""
        values = self._standardize_values(self.values, slice(None))
        targets = self.targets - self.targets[self.train].mean(axis=0)
        fitted = values[:, self.train]
        gram = fitted @ fitted.T + RIDGE * np.eye(len(values))
        coef = np.linalg.solve(gram, fitted @ targets[self.train])
        predictions = (values.T @ coef).clip(targets.min(axis=0), targets.max(axis=0))
        return float(np.square(predictions - targets)[~self.train].sum())

    def _standardize_values(self, values: Array, rows: Array | slice) -> Array:
        """Return `rows` of candidates that have zero mean and unit norm on the training rows."""
        centered = values.compress(self.train, axis=1)
        means = centered.mean(axis=1, keepdims=True)
        centered -= means
        norms = np.sqrt(np.vecdot(centered, centered))[:, None]
        # What varies only by rounding errors is constant.
        norms[norms <= 1e-5 * abs(means) * np.sqrt(centered.shape[1]) + 1e-12] = np.inf
        return (centered if rows is self.train else values[:, rows] - means) / norms

    def _select_rows(self, candidates: Array, filters: Array) -> list[int]:
        targets = self.targets[self.train] - self.targets[self.train].mean(axis=0)
        residual = targets.T @ targets
        floor = RESIDUAL_FLOOR * np.trace(residual) / len(residual) + 1e-12
        residual += floor * np.eye(len(residual))
        precision = np.linalg.inv(residual)
        # An incremental Cholesky factorization, with each candidate's unexplained parts.
        factor = np.empty((self.n_features, len(candidates)), np.float32)
        covariances = (candidates @ targets.astype(np.float32)).astype(float)
        variances = np.vecdot(candidates, candidates) + RIDGE
        is_open = variances > 0.5
        selected: list[int] = []
        while len(selected) < self.n_features and is_open.any():
            gains = np.vecdot(covariances @ precision, covariances) / variances
            best = int(np.where(is_open, gains, -1).argmax())
            correlations = candidates @ candidates[best]
            is_open &= abs(correlations) < MAX_CORRELATION
            is_open[best] = False
            previous = factor[: len(selected)]
            deviation = np.sqrt(variances[best])
            row = factor[len(selected)] = (correlations - previous[:, best] @ previous) / deviation
            explained = covariances[best] / deviation
            covariances -= np.outer(row, explained)
            variances = np.maximum(variances - row**2, RIDGE)
            update = precision @ explained  # by the Sherman-Morrison formula
            precision += np.outer(update, update) / (1 - explained @ update)
            selected.append(best)
            if len(used := set(filters[selected])) == self.max_filters:
                is_open &= np.isin(filters, list(used))
        return selected or [0]
