from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import make_fast_classifier
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import make_blobs
from sklearn.model_selection import cross_val_score

from skgwo.optimizers import GSA, GWO
from skgwo.strategies import Joint, Neuronwise


@pytest.mark.parametrize(
    "labels",
    [
        ["M", "R"],
        [3, 7],
        [False, True],
        [-1.0, 1.0],
        pd.Categorical(["b", "a"]),
        pd.array(["x", "y"], dtype="string"),
        pd.array([5, 6], dtype="Int64"),
    ],
)
def test_any_label_type(labels):
    X, index = make_blobs(60, centers=[[0, 0], [9, 9]], random_state=0)
    y = pd.Series(labels)[index]
    model = make_fast_classifier().fit(X, y)
    assert model.predict(X).tolist() == y.tolist()
    assert model.predict(X[:1]).shape == (1,)
    assert cross_val_score(model, X, y, cv=2).tolist() == [1, 1]


def test_attributes_are_the_network(iris):
    X, y = iris
    model = make_fast_classifier(scale=False).fit(X, y)
    X = X.clip(model.network_.features.low, model.network_.features.high)
    differences = X[:, None] - model.network_.centers
    hidden = np.exp(-(model.gamma_.reshape(9, -1) * differences**2).sum(axis=2))
    assert_allclose(model.transform(X), hidden)
    assert_allclose(
        model.decision_function(X),
        hidden @ model.output_weights_ + X @ model.linear_weights_ + model.intercept_,
    )
    assert not hasattr(model, "coef_")


def test_centers_are_in_the_users_units(iris):
    X = iris[0] * [1, 1e3, 1e-3, 1] + 50
    model = make_fast_classifier().fit(X, iris[1])
    assert ((X.min(axis=0) <= model.centers_) & (model.centers_ <= X.max(axis=0))).all()
    assert (
        model.transform(model.centers_).diagonal() >= model.transform(X).max(axis=0) - 1e-9
    ).all()


def test_more_classes_than_neurons():
    grid = [(10 * i, 10 * j) for i in range(4) for j in range(3)]
    X, y = make_blobs(480, centers=grid, random_state=0)
    model = make_fast_classifier(n_centers=5).fit(X[::2], y[::2])
    assert model.output_weights_.shape == (5, 12) and model.score(X[1::2], y[1::2]) > 0.95


@pytest.mark.parametrize("n_features", [6, 200])
@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.filterwarnings("error")
def test_containers_do_not_change_the_model(n_features, scale):
    rng = np.random.default_rng(0)
    X = rng.integers(-3, 9, (80, n_features)) * (rng.random((80, n_features)) < 5 / n_features)
    X[:, 0] = 1000 + rng.integers(9, size=80)
    y = X[:, 0] > 1004
    expected = make_fast_classifier(scale=scale).fit(X, y)
    halves = sparse.csr_array(X / 2)
    duplicated = sparse.csr_array(
        (halves.data.repeat(2), halves.indices.repeat(2), 2 * halves.indptr), X.shape
    )
    containers = (
        pd.DataFrame(X),
        X.astype("f4"),
        np.asfortranarray(X),
        sparse.csc_matrix(X),
        duplicated,
    )
    for same in containers:
        model = make_fast_classifier(scale=scale).fit(same, y)
        assert model.loss_curve_ == expected.loss_curve_
        assert_allclose(model.predict_proba(same), expected.predict_proba(X), atol=1e-7)
    assert duplicated.nnz == 2 * halves.nnz


@given(seed=st.integers(0, 999), n_rows=st.integers(2, 40), n_features=st.integers(1, 3))
def test_small_integer_weights_equal_repeats_in_any_order(seed, n_rows, n_features):
    rng = np.random.default_rng(seed)
    X = rng.integers(5, size=(n_rows, n_features))
    y = np.arange(n_rows) % 3
    counts = np.append([1, 2], rng.integers(4, size=n_rows - 2))
    counts[2:3] += 1
    order = rng.permutation(counts.sum())
    settings = {"max_iter": 2, "alpha": "auto", "class_weight": "balanced"}
    weighted = make_fast_classifier(**settings).fit(X, y, counts)
    repeated = make_fast_classifier(**settings).fit(
        X.repeat(counts, 0)[order], y.repeat(counts)[order]
    )
    assert_array_equal(weighted.predict_proba(X), repeated.predict_proba(X))


def test_class_weights_set_the_odds():
    X = np.zeros((4, 1))
    y = ["a", "a", "a", "b"]
    weights = [2, 2, 2, 1]
    for class_weight, odds in [(None, 1 / 6), ("balanced", 1), ({"b": 3}, 1 / 2)]:
        model = make_fast_classifier(class_weight=class_weight).fit(X, y, weights)
        assert model.decision_function(X[:1]) == pytest.approx(np.log(odds), abs=1e-3)


def test_a_class_without_weight_is_never_predicted(iris):
    X, y = iris
    model = make_fast_classifier(class_weight="balanced").fit(X, y, sample_weight=y != 1)
    assert model.predict_proba(X)[:, 1].max() < 1e-6


def test_n_init_keeps_the_best_run_for_any_n_jobs(sonar):
    losses = [make_fast_classifier(n_init=n).fit(*sonar).loss_curve_[-1] for n in (1, 3, 8)]
    assert losses == sorted(losses, reverse=True) and losses[0] > losses[-1]
    assert make_fast_classifier(n_init=8, n_jobs=2).fit(*sonar).loss_curve_[-1] == losses[-1]


def test_a_huge_population_is_rejected_before_any_search():
    class Unstarted(GSA):
        def start(self, *arguments, **settings):
            raise AssertionError("A search began.")

    X = np.random.default_rng(0).normal(size=(20_000, 5))
    with pytest.raises(ValueError, match="smaller population_size"):
        make_fast_classifier(optimizer=Unstarted(3000), alpha="auto").fit(X, X[:, 0] > 0)


@pytest.mark.parametrize("dtype", ["datetime64", "timedelta64"])
def test_times_in_any_unit(dtype):
    seconds = 1_700_000_000 + np.arange(0, 600, 6)
    times = seconds.astype(f"{dtype}[s]")[:, None]
    model = make_fast_classifier().fit(pd.DataFrame(times), seconds % 400 < 200)
    expected = make_fast_classifier().fit(seconds[:, None], seconds % 400 < 200)
    for X in (pd.DataFrame(times.astype(f"{dtype}[ns]")), times.astype(f"{dtype}[ms]")):
        assert_array_equal(model.predict_proba(X), expected.predict_proba(seconds[:, None]))
    with pytest.raises(ValueError, match="in fit, but now"):
        model.predict(1000 * seconds[:, None])


def test_only_verbose_prints(iris, capsys):
    make_fast_classifier().fit(*iris)
    assert capsys.readouterr() == ("", "")
    make_fast_classifier(verbose=1).fit(*iris)
    assert "36/36" in capsys.readouterr().out


class Interrupted(GWO):
    def move(self, run):
        raise KeyboardInterrupt


def test_a_failed_fit_leaves_the_model_as_it_was(iris, sonar):
    frame = pd.DataFrame(iris[0], columns=list("abcd"))
    fitted = make_fast_classifier().fit(frame, iris[1])
    unfitted = make_fast_classifier()
    expected = fitted.predict_proba(frame)
    for model in (fitted, unfitted):
        with pytest.raises(KeyboardInterrupt):
            model.set_params(optimizer=Interrupted()).fit(*sonar)
    assert_array_equal(fitted.predict_proba(frame), expected)
    assert fitted.classes_.tolist() == [0, 1, 2] and list(fitted.feature_names_in_) == list("abcd")
    assert vars(unfitted).keys() == unfitted.get_params(deep=False).keys()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_centers": 0}, "n_centers must be an integer"),
        ({"n_centers": 2.5}, "n_centers must be an integer"),
        ({"n_centers": "many"}, "'auto' or a number"),
        ({"n_centers": 10**7}, "limit of 1,000"),
        ({"alpha": np.nan}, "alpha"),
        ({"alpha": -1}, "alpha"),
        ({"max_iter": 0}, "max_iter"),
        ({"n_init": True}, "n_init"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"scale": "no"}, "scale"),
        ({"linear_term": "yes"}, "linear_term"),
        ({"linear_term": True, "strategy": "joint"}, "needs strategy='neuronwise'"),
        ({"verbose": -1}, "verbose"),
        ({"random_state": 0.5}, "random_state"),
        ({"optimizer": "adam"}, "optimizer must be one of"),
        ({"optimizer": GSA(10**6)}, "smaller population_size"),
        ({"strategy": "greedy"}, "strategy must be one of"),
        ({"strategy": Neuronwise(0)}, "n_sweeps"),
        ({"strategy": "joint", "n_centers": "auto"}, "needs strategy='neuronwise'"),
        ({"strategy": Joint(bounds=(30, -30))}, "bounds"),
        ({"strategy": Joint(loss="f1")}, "loss must be a function"),
        ({"strategy": Joint(loss=lambda *_: np.nan)}, "NaN or infinite"),
        ({"class_weight": "even"}, "class_weight"),
        ({"class_weight": {0: -1}}, r"class_weight\[0\]"),
        ({"class_weight": {"0": 2}}, "not among the classes"),
        ({"class_weight": {0: 0, 1: 0}}, "1 class"),
    ],
)
def test_bad_settings_are_named(settings, message, iris):
    with pytest.raises(ValueError, match=message):
        make_fast_classifier(**settings).fit(*iris)


def test_bad_data_are_named(iris):
    X, y = iris
    frame = pd.DataFrame(X, columns=list("abcd"))
    cases = {
        "infinity": (frame.assign(a=np.inf), y),
        "1 class": (X, 0 * y),
        "continuous": (X, X[:, 0]),
        "must not be negative": (X, y, -y),
    }
    for message, arguments in cases.items():
        with pytest.raises(ValueError, match=message):
            make_fast_classifier().fit(*arguments)
    with pytest.raises(ValueError, match=r"3 features.*expecting 4"):
        make_fast_classifier().fit(X, y).predict(X[:, :3])


@pytest.mark.parametrize("dtype", [">i4", "u1", "f4", "U1", "O"])
def test_labels_keep_their_type_and_are_sorted(dtype, iris):
    X, y = iris
    labels = np.array([7, 2, 5]).astype(str if dtype == "O" else dtype).astype(dtype)
    model = make_fast_classifier().fit(X, labels[y])
    assert (
        model.classes_.tolist() == sorted(labels) and model.classes_.dtype.kind == labels.dtype.kind
    )
    assert (model.predict(X) == labels[y]).mean() > 0.9


def test_a_missing_label_is_named():
    with pytest.raises(ValueError, match="y has missing values"):
        make_fast_classifier().fit(np.eye(3), ["a", None, "b"])


def test_numpy_may_raise_on_underflow(iris):
    with np.errstate(under="raise"):  # as after a call to emlearn
        model = make_fast_classifier(scale=False).fit(iris[0] ** 9, iris[1])
        network = replace(model.network_, gamma=1e9 * model.gamma_)
        assert network.hidden(iris[0] ** 9).min() == 0
