"""Several rows for each subject, with `groups` and without."""

import numpy as np
import pandas as pd
import pytest
from helpers import capture_training_data, make_fast_regressor
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import adjusted_rand_score, r2_score
from sklearn.model_selection import GroupKFold, cross_validate

from skgwo import GWORBFRegressor
from skgwo._training._sampling import compute_fold_fractions


@pytest.fixture(params=[0, 1, 2])
def rng(request):
    return np.random.default_rng(request.param)


def make_customers(rng, n_customers, digits=2):
    """Return twelve rows each, noisy targets, noise-free targets, and the customer of each row."""
    customer = np.arange(12 * n_customers) // 12
    group_effect, *traits = rng.normal(size=(6, n_customers))[:, customer]
    X = np.c_[np.transpose(traits).round(digits), rng.normal(size=len(customer))]
    truth = 17 + X[:, 0] + X[:, -1]
    return X, truth + group_effect + rng.normal(0, 0.2, len(X)), truth, customer


def infer_row_groups(X, rng):
    rows = capture_training_data(
        make_fast_regressor(), X, rng.normal(size=len(X)), rng
    ).unique_samples
    return rows.groups[rows.index.argsort()]


@pytest.mark.parametrize("passes_groups", [False, True])
@pytest.mark.parametrize("has_name", [False, True])
def test_new_customers_are_predicted_as_well_as_by_boosting(passes_groups, has_name, rng):
    X, y, truth, customer = make_customers(rng, 360)
    boosting = HistGradientBoostingRegressor(random_state=0).fit(X[:720], y[:720])
    to_beat = r2_score(truth[720:], boosting.predict(X[720:]))
    X = pd.DataFrame(X).add_prefix("x")
    X = X.assign(name=[f"customer {c}" for c in customer]) if has_name else X
    model = GWORBFRegressor(random_state=0)
    model.fit(X[:720], y[:720], groups=customer[:720] if passes_groups else None)
    assert r2_score(truth[720:], model.predict(X[720:])) > to_beat
    # A name helps with known customers only, and `groups` says that there will be none.
    assert len(model.network_.features.lookups) == (has_name and not passes_groups)


@pytest.mark.parametrize("digits", [2, 9])
def test_customers_are_recognised_by_their_attributes(digits, rng):
    X, *_, customer = make_customers(rng, 150, digits)
    assert adjusted_rand_score(customer, infer_row_groups(X, rng)) > 0.97


def test_rounded_and_correlated_columns_make_no_groups(rng):
    X = (rng.normal(size=(2000, 1)) + rng.normal(0, 0.1, (2000, 6))).round(2)
    assert len(set(infer_row_groups(X, rng))) == 2000


def test_names_on_copied_rows_are_not_learned(rng):
    X = pd.DataFrame(rng.normal(size=(200, 2))).add_prefix("x")
    X["name"] = [f"person {i}" for i in range(200)]
    y = rng.normal(size=200)
    model = make_fast_regressor().fit(pd.concat([X] * 3), np.tile(y, 3))
    assert model.network_.features.columns[2].categories == ()


def test_groups_stay_together_in_validation(rng):
    X = rng.normal(size=(300, 2))
    y = rng.normal(size=300)
    groups = rng.integers(20, size=300)
    data = capture_training_data(make_fast_regressor(scale=False), X, y, rng, groups=groups)
    group_of = dict(zip(data.features.transform(X).values[:, 0], groups, strict=True))
    splits = list(data.rows.iter_splits(3, rng))
    for parts in splits:
        train, validation = ({group_of[x] for x in rows.points.values[:, 0]} for rows in parts)
        assert not train & validation and len(train | validation) == len(set(groups))
    assert len(splits) == 3


def test_groups_stay_together_in_cross_fitting(rng):
    customer = np.arange(3000) // 10
    town = customer // 3
    group_effect = rng.normal(size=300)[customer]
    X = np.c_[town, rng.random(3000)]
    y = 2 * rng.normal(size=100)[town] + group_effect
    data = capture_training_data(
        make_fast_regressor(categorical_features=[0]), X, y, rng, groups=customer
    )
    out_of_fold_encodings = data.encoding.out_of_fold_encodings[
        data.unique_samples.index.argsort(), 0
    ]
    assert np.ptp(out_of_fold_encodings.reshape(300, 10), axis=1).max() == 0
    assert np.corrcoef(out_of_fold_encodings, y)[0, 1] > 0.6


@given(seed=st.integers(0, 999), n_folds=st.integers(2, 10))
def test_folds_assign_every_row_and_do_not_split_groups(seed, n_folds):
    rng = np.random.default_rng(seed)
    groups = np.r_[rng.integers(25, size=60), 100 + np.arange(5)]
    counts = np.r_[np.ones(60, int), rng.integers(2, 50, 5)]
    shares = compute_fold_fractions(groups, groups % 2, counts, n_folds, rng)
    assert_allclose(shares.sum(axis=0), 1, rtol=1e-6)
    assert_allclose(shares * counts, np.rint(shares * counts), atol=1e-4)
    assert pd.Series(shares.argmax(axis=0)).groupby(groups).nunique().max() == 1


def test_any_labels_and_any_order_give_the_same_model(rng):
    X, y, _, customer = make_customers(rng, 30)
    expected = make_fast_regressor().fit(X, y, groups=customer)
    order = rng.permutation(360)
    for groups in ([f"c{c:02}" for c in customer], pd.Categorical(customer), customer[:, None] / 2):
        groups = np.asarray(groups)[order]
        assert (
            make_fast_regressor().fit(X[order], y[order], groups=groups).loss_curve_
            == expected.loss_curve_
        )


@pytest.mark.parametrize("n_groups", [1, 2, 3])
def test_few_groups_still_learn(n_groups, rng):
    X = rng.normal(size=(600, 3))
    model = GWORBFRegressor(random_state=0).fit(
        X[:300], X[:300, 0] ** 2, groups=np.arange(300) % n_groups
    )
    assert model.score(X[300:], X[300:, 0] ** 2) > 0.8


def test_groups_are_routed_unless_declined(rng):
    X = rng.normal(size=(120, 2))
    y = rng.normal(size=120)
    groups = np.arange(120) // 6
    cv = GroupKFold(2)
    train = next(cv.split(X, y, groups))[0]
    with config_context(enable_metadata_routing=True):
        for model, passed in (
            (make_fast_regressor(), groups[train]),
            (make_fast_regressor().set_fit_request(groups=False), None),
        ):
            found = cross_validate(
                model, X, y, cv=cv, params={"groups": groups}, return_estimator=True
            )
            expected = make_fast_regressor().fit(X[train], y[train], groups=passed)
            assert_array_equal(found["estimator"][0].predict(X), expected.predict(X))


@pytest.mark.parametrize(
    ("groups", "message"), [([1, 2], r"shape \(3,\)"), (["a", np.nan, "b"], "missing values")]
)
def test_bad_groups_are_named(groups, message):
    with pytest.raises(ValueError, match=f"groups .*{message}"):
        make_fast_regressor().fit(np.eye(3), [1, 2, 3], groups=groups)
