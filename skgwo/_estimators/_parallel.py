"""Thread limits during a fit, and parallel runs for `n_init`."""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

import numpy as np
from joblib import effective_n_jobs
from sklearn.utils import gen_batches
from sklearn.utils.parallel import Parallel, delayed
from threadpoolctl import ThreadpoolController

from ..strategies import Strategy
from ..strategies._base import TrainingConfig, TrainingResult

_lock = threading.Lock()
_blas_limits: list = []


@cache
def _get_thread_controller(api: str) -> ThreadpoolController:
    return ThreadpoolController().select(user_api=api)


@contextmanager
def use_single_thread() -> Iterator[None]:
    """Limit BLAS and OpenMP to one thread: faster on small products, and reproducible."""
    # The BLAS limit is process-wide, so only the last of several concurrent fits may lift it.
    # threadpoolctl ignores other threads until the one that set a limit leaves its outermost
    # context, so the OpenMP context must be left last, and under the lock.
    with ExitStack() as stack:
        with _lock:
            stack.enter_context(_get_thread_controller("openmp").limit(limits=1))
            _blas_limits.append(
                _blas_limits[0] if _blas_limits else _get_thread_controller("blas").limit(limits=1)
            )
        try:
            yield
        finally:
            with _lock:
                limit = _blas_limits.pop()
                if not _blas_limits:
                    limit.restore_original_limits()
                stack.close()


def iter_best_runs(
    strategy: Strategy, config: TrainingConfig, rngs: list[np.random.Generator], n_jobs: int | None
) -> Iterator[TrainingResult]:
    """Yield the best result so far after each run, in a fixed order."""
    best = None
    # Not every joblib backend can stream results, so each round gives every worker one run.
    for batch in gen_batches(len(rngs), effective_n_jobs(n_jobs)):
        for result in Parallel(n_jobs)(
            delayed(_run_to_completion)(strategy, config, rng) for rng in rngs[batch]
        ):
            if best is None or result.losses[-1] < best.losses[-1]:
                best = result
            yield best


def _run_to_completion(
    strategy: Strategy, config: TrainingConfig, rng: np.random.Generator
) -> TrainingResult:
    with use_single_thread():
        return deque(strategy.run_training(config, rng), maxlen=1).pop()
