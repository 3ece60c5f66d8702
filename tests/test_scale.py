"""Large, sparse and distributed work. Sizes are checked here, and speed in benchmarks/."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, get_task_stream
from helpers import make_fast_classifier
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import sparse
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_info, threadpool_limits

from skgwo._training import _deduplication
from skgwo._training._sampling import draw_sample
from skgwo.comparison import compare_estimators, compare_optimizers
from skgwo.optimizers import GWO


def measure_peak_memory(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_sample_keeps_rare_classes_rare_values_heavy_rows_and_class_fractions():
    rng = np.random.default_rng(0)
    strata = np.repeat([0, 2, 3], [99_897, 100, 3])
    weights = rng.random(100_000)
    weights[7] = 5000
    min_bin_counts = np.where(np.arange(100_000) < 5, 5, 99_995)
    chosen, new_weights = draw_sample(weights, strata, min_bin_counts, 2000, rng)
    assert np.bincount(strata[chosen])[2:].tolist() == [100, 3] and len(chosen) == 2000
    assert_allclose(new_weights[:5], weights[:5], rtol=0.1)
    shares = np.bincount(strata[chosen], new_weights) / new_weights.sum()
    assert_allclose(shares, np.bincount(strata, weights) / weights.sum())
    assert new_weights[chosen == 7] / new_weights.sum() == pytest.approx(5000 / weights.sum(), 0.1)


def test_rare_class_is_found_and_calibrated_in_a_memory_map(tmp_path):
    y = (np.arange(200_000) % 1000 == 0).astype(int)
    np.save(
        tmp_path / "X.npy", np.random.default_rng(0).normal(1.2 * y[:, None], size=(len(y), 20))
    )
    X = np.load(tmp_path / "X.npy", mmap_mode="r")
    model = make_fast_classifier()
    assert measure_peak_memory(lambda: model.fit(X, y)) < 2 * X.nbytes
    assert measure_peak_memory(lambda: model.predict(X)) < X.nbytes / 3
    rare = model.predict_proba(X)[:, 1]
    assert rare.mean() == pytest.approx(0.001, rel=0.15) and (rare[y == 1] > 0.5).mean() > 0.7


def test_sparse_input_is_never_densified():
    X = sparse.random_array((4000, 40_000), density=5e-4, format="csr", rng=0)
    model = make_fast_classifier(max_iter=1)
    assert measure_peak_memory(lambda: model.fit(X, np.arange(4000) % 2).predict(X)) < 4000 * 40_000


def test_rows_with_equal_hashes_stay_apart(monkeypatch):
    monkeypatch.setattr(_deduplication, "hash_rows", lambda X: np.zeros(len(X), np.uint64))
    X = np.array([[1.0], [2], [2]])
    y = np.array([0, 0, 1])
    assert len(_deduplication.deduplicate_samples(X, y, np.ones(3), None)) == 3


def get_blas_thread_counts():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def set_blas_thread_count(count):
    # While the thread that set a limit is alive, threadpoolctl ignores other threads' limits.
    with ThreadPoolExecutor(1) as pool:
        pool.submit(threadpool_limits, count, "blas").result()


def test_concurrent_fits_agree_and_restore_thread_limits(iris):
    thread_counts = set()

    class RecordingGWO(GWO):
        def prepare(self, run):
            thread_counts.update(get_blas_thread_counts())
            super().prepare(run)

    def fit_model(_):
        return make_fast_classifier(n_centers=2, optimizer=RecordingGWO()).fit(*iris)

    fit_model(0)  # a fit in this thread must not keep other threads from setting limits
    original_counts = get_blas_thread_counts()
    set_blas_thread_count(2)
    try:
        with ThreadPoolExecutor(3) as pool:
            models = list(pool.map(fit_model, range(6)))
            assert get_blas_thread_counts() == {2}
    finally:
        set_blas_thread_count(max(original_counts))
    assert thread_counts == {1} and len({model.loss_curve_[-1] for model in models}) == 1


def run_parallel_jobs(n_jobs, sonar):
    best = make_fast_classifier(n_init=3, n_jobs=n_jobs).fit(*sonar)
    search = GridSearchCV(make_fast_classifier(), {"n_centers": [3, 5]}, cv=2, n_jobs=n_jobs)
    swarms = compare_optimizers(["gwo", "gsa"], ["F7"], n_runs=2, max_iter=5, n_jobs=n_jobs)
    models = compare_estimators([make_fast_classifier()], *sonar, cv=3, n_jobs=n_jobs)
    scores = search.fit(*sonar).cv_results_["mean_test_score"]
    return best.centers_, scores, pd.concat([swarms, models]).drop(columns="time")


def assert_serial(results, sonar):
    serial = run_parallel_jobs(1, sonar)
    assert_array_equal(results[0], serial[0])
    assert_array_equal(results[1], serial[1])
    assert_frame_equal(results[2], serial[2], check_exact=True)


def test_multiprocessing_gives_the_serial_results(sonar):
    with joblib.parallel_config(backend="multiprocessing"):
        results = run_parallel_jobs(2, sonar)
    assert_serial(results, sonar)


def test_dask_gives_the_serial_results(sonar):
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=2, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster),
        get_task_stream() as tasks,
        joblib.parallel_config(backend="dask"),
    ):
        remote = run_parallel_jobs(-1, sonar)
    assert len(tasks.data) >= 4
    assert_serial(remote, sonar)


@pytest.mark.parametrize(
    ("settings", "n_features", "n_classes"),
    [
        ({"n_centers": 1000}, 70_000, 2),
        ({"n_centers": "auto"}, 140_000, 2),
        ({"strategy": "joint"}, 140_000, 2),
        ({"optimizer": GWO(10_000)}, 2, 2),
        ({}, 2, 900),
    ],
)
def test_a_fit_that_is_too_large_is_rejected_before_a_value_is_read(
    settings, n_features, n_classes
):
    X = np.broadcast_to(np.float32(np.inf), (10_000, n_features))
    with pytest.raises(ValueError, match="above the limit"):
        make_fast_classifier(**settings).fit(X, np.arange(10_000) % n_classes)
