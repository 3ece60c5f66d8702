"""The search for filters, statistics and intervals, with validation of the intervals' length."""

from collections.abc import Iterator
from itertools import batched, pairwise, product

import numpy as np
from sklearn.utils import gen_batches

from .._checks import Array
from ._filters import Filter, Statistic, compute_terms, list_filters, reduce_terms
from ._forward_selection import ForwardSelector

SEGMENT_COUNTS = (1, 4, 16, 64)
BLOCK_SIZE = 1500  # candidates
BATCH_SIZE = 2**19  # samples
MIN_VALIDATION_WINDOWS = 600  # folds are used until this many are held out
MAX_CACHE_BYTES = 2**27
THRESHOLD_FRACTION = 0.05
N_THRESHOLD_WINDOWS = 64


def compute_threshold(bank_filter: Filter, samples: Array) -> float:
    """Return the level for "fraction above". At 0, rounding would decide for a flat signal."""
    outputs = bank_filter.compute_output(samples[:: len(samples) // N_THRESHOLD_WINDOWS + 1])
    return THRESHOLD_FRACTION * float(abs(outputs).mean())


def search_features(
    windows: Array,
    targets: Array,
    folds: Array,
    n_features: int,
    max_filters: int,
    n_segments: int | None,
) -> tuple[Array, int]:
    """Return rows of (channel and filter, statistic, start, stop), and the number of segments.

    Without `n_segments`, the segments are refined while the held-out loss falls. Each fold makes
    its own selection for that.
    """
    masks = [np.ones(len(folds), bool)]
    if n_segments is None and len(np.unique(folds)) > 1:
        labels, sizes = np.unique(folds, return_counts=True)
        n_used = np.searchsorted(sizes.cumsum(), MIN_VALIDATION_WINDOWS) + 1
        masks += [folds != fold for fold in labels[:n_used]]
    selectors = [ForwardSelector(targets, mask, n_features, max_filters) for mask in masks]
    counts = SEGMENT_COUNTS if len(masks) > 1 else [n_segments or 1]
    n_timesteps = windows.shape[2]
    edges_by_count = {
        count: np.linspace(0, n_timesteps, count + 1).astype(int)
        for count in np.minimum(counts, n_timesteps).tolist()
    }
    generator = CandidateGenerator(windows, np.unique(np.concatenate([*edges_by_count.values()])))
    seen: set[tuple[int, int]] = set()
    best_loss = np.inf
    for count, edges in edges_by_count.items():
        intervals = {(edges[a], edges[b]) for a, b in _list_runs(count)} - seen
        seen |= intervals
        for values, keys in generator.iter_blocks(sorted(intervals)):
            for selector in selectors:
                selector.add_candidates(values, keys)
        loss = sum(selector.compute_validation_loss() for selector in selectors[1:])
        if loss >= best_loss:
            break
        best_loss = loss
        result = selectors[0].keys, count
    return result


def _list_runs(n_segments: int) -> list[tuple[int, int]]:
    """Return the whole window, and half-overlapping runs of 1, 2, 4, ... segments."""
    lengths = [2**power for power in range(n_segments.bit_length()) if 2**power < n_segments]
    return [
        (start, start + length)
        for length in (n_segments, *lengths)
        for start in range(0, n_segments - length + 1, max(length // 2, 1))
    ]


class CandidateGenerator:
    """Compute candidates from each filter's statistics over the segments between `edges`."""

    def __init__(self, windows: Array, edges: Array) -> None:
        self.windows = windows
        self.edges = edges
        self.sources = list(product(range(windows.shape[1]), list_filters(windows.shape[2])))
        self._cache: dict[int, Array] = {}

    def iter_blocks(self, intervals: list[tuple[int, int]]) -> Iterator[tuple[Array, Array]]:
        """Yield the values and the keys of about `BLOCK_SIZE` candidates at a time."""
        runs = np.searchsorted(self.edges, intervals).tolist()
        n_sources = BLOCK_SIZE // (len(runs) * len(Statistic)) + 1
        for block in batched(range(len(self.sources)), n_sources, strict=False):
            values = []
            keys = []
            for source in block:
                segments = self._compute_segments(source)
                for statistic, (a, b) in product(Statistic, runs):
                    start, stop = self.edges[a], self.edges[b]
                    values.append(reduce_terms(statistic, segments[statistic, a:b], stop - start))
                    keys.append((source, statistic, start, stop))
            yield np.array(values), np.array(keys)

    def _compute_segments(self, source: int) -> Array:
        if source in self._cache:
            return self._cache[source]
        channel, bank_filter = self.sources[source]
        samples = self.windows[:, channel]
        threshold = compute_threshold(bank_filter, samples)
        segments = np.empty((len(Statistic), len(self.edges) - 1, len(samples)), np.float32)
        for batch in gen_batches(len(samples), BATCH_SIZE // samples.shape[1] + 1):
            # With time on the first axis, even a short segment is reduced in long vectors.
            outputs = bank_filter.compute_output(samples[batch]).T.astype(np.float32, order="C")
            for statistic in Statistic:
                terms = compute_terms(statistic, outputs, threshold)
                segments[statistic, :, batch] = [
                    reduce_terms(statistic, terms[start:stop])
                    for start, stop in pairwise(self.edges)
                ]
        if (len(self._cache) + 1) * segments.nbytes <= MAX_CACHE_BYTES:
            self._cache[source] = segments
        return segments
