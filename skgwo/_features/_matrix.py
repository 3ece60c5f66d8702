"""Batched operations on dense and sparse matrices."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from .._checks import Array

type Matrix = Any  # a 2-D ndarray or a CSR matrix

MIN_SPARSE_COLUMNS = 65  # narrower data is always faster in dense form
BATCH_VALUES = 2**16  # a batch and its temporaries stay in the processor's cache


def iter_row_batches(X: Matrix, n_rows: int, extra_width: int = 0) -> Iterator[slice]:
    """Yield slices of `n_rows` rows like those of X, with `extra_width` results per row."""
    if sparse.issparse(X):
        # Each sparse batch costs a pass over all columns, so it must be at least that large.
        size = max(8 * BATCH_VALUES, 8 * X.shape[1]) // (X.nnz // X.shape[0] + extra_width + 1)
    else:
        size = BATCH_VALUES // max(X.shape[1], extra_width)
    size = max(size, 64)
    return (slice(start, start + size) for start in range(0, n_rows, size))


def make_canonical(X: Matrix) -> Matrix:
    """Return X in float64; if sparse, as a copy without duplicates or explicit zeros."""
    if not sparse.issparse(X):
        return np.asarray(X, dtype=np.float64)
    X = sparse.csr_array(X, dtype=np.float64, copy=True)
    X.sum_duplicates()
    X.eliminate_zeros()
    return X


def convert_storage(X: Matrix, is_sparse: bool | None) -> Matrix:
    """Return canonical X in the given form. None keeps wide sparse rows sparse."""
    X = make_canonical(X)
    if is_sparse is None:
        is_sparse = sparse.issparse(X) and X.shape[1] >= MIN_SPARSE_COLUMNS
    if is_sparse:
        return sparse.csr_array(X)
    return X.toarray() if sparse.issparse(X) else X


def is_mostly_zero(X: Matrix, index: Array) -> bool:
    """Choose the storage by content, so that dense and sparse input train the same model."""
    if X.shape[1] < MIN_SPARSE_COLUMNS:
        return False
    batches = iter_row_batches(X, len(index))
    n_nonzero = sum((make_canonical(X[index[batch]]) != 0).sum() for batch in batches)
    return bool(n_nonzero < 0.1 * len(index) * X.shape[1])


def count_differences(X: Matrix, first_indices: Array, second_indices: Array) -> Array:
    """Return the number of columns in which each pair of rows differs."""
    return (_make_comparable(X[first_indices]) != _make_comparable(X[second_indices])).sum(axis=1)


def hash_rows(X: Matrix) -> Array:
    """Return a 64-bit hash per row. Zeros add nothing, so dense and sparse rows agree."""
    salts = _mix_bits(np.arange(1, X.shape[1] + 1, dtype=np.uint64)) | np.uint64(1)
    hashes = np.empty(X.shape[0], dtype=np.uint64)
    for batch in iter_row_batches(X, X.shape[0]):
        rows = _make_comparable(X[batch])
        values = rows.data if sparse.issparse(rows) else rows
        bits = _mix_bits((values + 0.0).view(np.uint64))  # adding zero turns -0.0 into 0.0
        if sparse.issparse(rows):
            bits = sparse.csr_array((bits, rows.indices, rows.indptr), shape=rows.shape)
        hashes[batch] = bits @ salts
    return _mix_bits(hashes)


def _make_comparable(X: Matrix) -> Matrix:
    """Return canonical X with NaN replaced by infinity, which compares equal to itself."""
    X = make_canonical(X)
    if not sparse.issparse(X):
        return np.fmin(X, np.inf)
    X.data = np.fmin(X.data, np.inf)
    return X


def _mix_bits(bits: Array) -> Array:
    """Apply a bijective hash finalizer that maps zero to zero."""
    bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return bits ^ (bits >> np.uint64(29))
