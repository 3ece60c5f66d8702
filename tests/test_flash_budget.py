"""The flash budget search, the size bound and the integer novelty score, against compiled C."""

import re

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from c_programs import (
    append_extremes,
    measure_predict_flash,
    run_integer_models,
    run_on_avr,
    run_on_cortex_m0,
)
from helpers import (
    STRICT,
    check_output,
    make_fast_classifier,
    make_fast_regressor,
    make_level_table,
    make_messy_table,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.datasets import (
    load_breast_cancer,
    load_digits,
    load_iris,
    load_wine,
    make_classification,
    make_friedman1,
)
from sklearn.decomposition import PCA
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import FixedThresholdClassifier, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skgwo
from skgwo import GWORBFClassifier, GWORBFRegressor
from skgwo.export import c_footprint, score_novelty_int16, to_c, to_int16
from skgwo.inspection import contributions
from skgwo.model_selection import FlashBudgetSearchCV
from skgwo.optimizers import GWO
from skgwo.plotting import FlashBudgetDisplay

pytestmark = pytest.mark.filterwarnings("ignore:The high-cardinality", "ignore:Many values")
ONE_FOLD = [(np.arange(100), np.arange(100, 150))]


def make_case(name):
    """Return an estimator, a budget, X and y."""
    X, y = make_friedman1(300, 6, noise=0.5, random_state=0)
    if name == "digits":
        X, y = load_digits(return_X_y=True)
        return make_fast_classifier(), 1024, X[:500], y[:500]
    if name == "table":
        X, y = make_messy_table(300)
        return make_fast_classifier(), 1200, X, np.where(y > 3, "high", "low")
    if name == "lookups":
        return make_fast_regressor(), 2500, *make_level_table(1200)
    if name == "pipeline":
        pipeline = make_pipeline(StandardScaler(), PCA(4), make_fast_classifier())
        return FixedThresholdClassifier(pipeline, threshold=0.2), 1200, X, y > 15
    if name == "sparse":
        X = sparse.random_array((200, 80), density=0.05, rng=0, format="csr")
        return make_fast_classifier(), 900, X, X[:, :9].sum(axis=1) > 0
    if name == "unscaled":
        return make_fast_classifier(scale=False), 800, X, y > 15
    if name == "two_targets":
        return make_fast_regressor(), 1000, (1000 * X).round(), np.c_[y, 50 * X[:, 0]]
    params = {"loss": name, "quantile": 0.8 if name == "quantile" else None}
    return make_fast_regressor(**params), 1400, X, np.exp(y / 4)


@pytest.fixture(
    scope="module",
    params=[
        "digits",
        "table",
        "lookups",
        "pipeline",
        "sparse",
        "unscaled",
        "two_targets",
        "poisson",
        "quantile",
    ],
)
def searched(request):
    estimator, max_bytes, X, y = make_case(request.param)
    split = next(KFold(3, shuffle=True, random_state=0).split(X))
    return FlashBudgetSearchCV(estimator, max_bytes, cv=[split]).fit(X, y), X, y


def test_the_header_fits_and_the_bound_is_tight(searched, tmp_path):
    search = searched[0]
    flash = measure_predict_flash(search, "int16", tmp_path)
    assert flash <= search.flash_bytes_ <= min(search.max_bytes, max(1.1 * flash, flash + 130))


def test_predict_equals_the_header_on_every_platform(searched, tmp_path):
    search, X, _ = searched
    rows = append_extremes(to_int16(search, X), np.random.default_rng(0))
    (results,) = run_integer_models({"model": (search, rows)}, "c", tmp_path)
    outputs = results[: X.shape[0]]
    if is_classifier(search):
        assert_array_equal(search.classes_[outputs[:, -1]], search.predict(X))
        assert_allclose(outputs[:, :-1], 255 * search.predict_proba(X), atol=0.6)
    else:
        scales = re.findall(r"OUTPUT_SCALE\w* ([\d.e+-]+)\n", to_c(search, dtype="int16"))
        expected = search.predict(X).reshape(len(outputs), -1)
        assert_allclose(outputs[:, :-1] / np.array(scales, float), expected, rtol=1e-12)
    step = len(rows) // 20
    assert_array_equal(run_on_avr(search, rows[::step], tmp_path), results[::step])
    assert_array_equal(run_on_cortex_m0(search, rows[::step], tmp_path), results[::step])


def test_a_search_learns_and_is_saved_and_explained(searched, tmp_path):
    search, X, y = searched
    assert search.score(X, y) > (0.75 if is_classifier(search) else 0.4)
    skgwo.save(search, tmp_path / "search.json")
    loaded = skgwo.load(tmp_path / "search.json")
    assert_array_equal(loaded.predict(X), search.predict(X))
    assert to_c(loaded, dtype="int16") == to_c(search, dtype="int16")
    assert contributions(search, X[:12], by="column").shape[0] == 12


def test_results_describe_the_candidates():
    X, y = load_wine(return_X_y=True, as_frame=True)
    search = FlashBudgetSearchCV(
        GWORBFClassifier(max_iter=8, random_state=0), 700, scoring="accuracy"
    )
    results = pd.DataFrame(search.fit(X, y).cv_results_)
    assert search.n_splits_ == 3 and results["mean_flash_bytes"].max() <= 700
    assert_allclose(results.filter(regex="split").mean(axis=1), results["mean_test_score"])
    assert_allclose(results["mean_test_accuracy"], results["mean_test_score"])
    best = results.iloc[search.best_index_]
    assert best["rank_test_score"] == 1 and best["params"] == search.best_params_
    assert search.best_score_ == best["mean_test_score"] > 0.9
    assert results.filter(regex="param_(n_col|widths|linear|bit|alpha)").nunique().min() > 1
    assert search.feature_names_in_.tolist() == X.columns.tolist()
    display = FlashBudgetDisplay.from_estimator(search)
    assert_array_equal(
        display.ax_.lines[0].get_xydata(), results[["mean_flash_bytes", "mean_test_accuracy"]]
    )
    plt.close("all")


def test_the_error_gives_the_smallest_budget_that_works():
    X, y = make_classification(150, random_state=0)
    search = FlashBudgetSearchCV(make_fast_classifier(), 100, cv=ONE_FOLD)
    with pytest.raises(ValueError, match=r"max_bytes=100\. The smallest") as error:
        search.fit(X, y)
    smallest = int(re.search(r"needs (\d+) bytes", str(error.value))[1])
    assert search.set_params(max_bytes=smallest).fit(X, y).flash_bytes_ <= smallest < 550


def test_fixed_parameters_the_optimizer_and_n_jobs_are_respected():
    X, y = make_classification(150, 5, random_state=0)

    class FrozenOptimizer(GWO):
        def move(self, run):
            return run.positions

    estimator = make_fast_classifier(alpha=0.05, linear_term=False, max_iter=40)
    search = FlashBudgetSearchCV(estimator, 700, cv=ONE_FOLD).fit(X, y)
    network = search.best_estimator_.estimator
    assert network.alpha_ == 0.05 and not network.linear_term_
    parallel = clone(search).set_params(n_jobs=2).fit(X, y)
    assert to_c(parallel, dtype="int16") == to_c(search, dtype="int16")
    frozen = clone(search).set_params(estimator__optimizer=FrozenOptimizer()).fit(X, y)
    assert frozen.best_estimator_.estimator.loss_curve_ != network.loss_curve_
    with pytest.raises(ValueError, match="neuronwise"):
        search.set_params(estimator__strategy="joint").fit(X, y)


def test_groups_are_not_split():
    rng = np.random.default_rng(0)
    groups = np.arange(300) // 30
    X = rng.normal(size=(10, 3))[groups] + rng.normal(0, 0.05, (300, 3))
    search = FlashBudgetSearchCV(make_fast_regressor(), 900)
    y = rng.normal(size=10)[groups]
    assert search.fit(X, y, groups).best_score_ < 0.6 < search.fit(X, y).best_score_


@pytest.mark.parametrize("dtype", ["int16", "float"])
def test_the_footprint_bounds_default_models(dtype, sonar, tmp_path):
    X, y = make_messy_table(300)
    models = [
        GWORBFClassifier(random_state=0).fit(*data) for data in (sonar, load_wine(return_X_y=True))
    ]
    models.append(GWORBFRegressor(random_state=0).fit(X.drop(columns="day"), y))
    for model in models:
        flash = measure_predict_flash(model, dtype, tmp_path)
        assert flash <= c_footprint(model, dtype=dtype).flash <= 1.1 * flash


@pytest.mark.parametrize("load", [load_iris, load_breast_cancer, load_digits])
def test_the_novelty_score_equals_the_headers_and_is_charged_only_if_called(load, tmp_path):
    X, y = load(return_X_y=True)
    X = np.rint(4095 * (X - X.min(axis=0)) / np.ptp(X, axis=0).clip(min=1e-9))[::2]
    model = make_fast_classifier().fit(X, y[::2])
    rows = append_extremes(X[:40].astype(int), np.random.default_rng(0))
    program = (
        to_c(model, dtype="int16")
        + """#include <stdio.h>
        int main(void) {
            int16_t x[MODEL_N_COLUMNS];
            for (int i = 0; scanf("%hd", &x[i]) == 1; i = (i + 1) % MODEL_N_COLUMNS)
                if (i == MODEL_N_COLUMNS - 1) printf("%u ", model_score_novelty(x));
        }"""
    )
    check_output("gcc", "-fsanitize=undefined", *STRICT, "-xc", "-", input=program, cwd=tmp_path)
    actual = check_output(str(tmp_path / "a.out"), input=" ".join(map(str, rows.ravel())))
    expected = score_novelty_int16(model, np.where(rows == -32768, np.nan, rows))
    assert_array_equal(np.array(actual.split(), int), expected)

    without = measure_predict_flash(model, "int16", tmp_path)
    extra = measure_predict_flash(model, "int16", tmp_path, " + model_score_novelty(x)") - without
    assert without <= c_footprint(model, dtype="int16").flash and 100 < extra <= 400
    cut = np.quantile(score_novelty_int16(model, X), 0.99)
    assert (
        score_novelty_int16(model, np.full((3, X.shape[1]), [[0], [4095], [32767]]))[
            load is load_digits :
        ]
        > cut
    ).all()


def test_the_novelty_score_finds_an_unseen_class():
    X, y = load_wine(return_X_y=True)
    areas = []
    for label in range(3):
        is_train = (y != label) & (np.arange(len(y)) % 3 > 0)
        model = GWORBFClassifier(random_state=0).fit(X[is_train], y[is_train])
        areas.append(roc_auc_score(y[~is_train] == label, score_novelty_int16(model, X[~is_train])))
    assert np.mean(areas) > 0.88
