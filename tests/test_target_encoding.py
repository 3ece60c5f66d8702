"""Categories, integer ids and the cycles in a date."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import (
    capture_training_data,
    make_fast_classifier,
    make_fast_regressor,
    make_level_table,
)
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import r2_score

from skgwo import GWORBFClassifier, GWORBFRegressor
from skgwo._features._column_statistics import compute_column_statistics
from skgwo._features._encodings import Lookup
from skgwo._model._losses import CrossEntropy
from skgwo._model._regression_losses import SquaredError
from skgwo._parsing._columns import Column
from skgwo._training._deduplication import deduplicate_samples
from skgwo._training._sampling import compute_fold_fractions
from skgwo._training._target_encoding._encoder import _select_terms
from skgwo._training._target_encoding._random_effects import FactorLevels


@pytest.fixture(params=[0, 1])
def rng(request):
    return np.random.default_rng(request.param)


def text(codes, stem="level"):
    return [f"{stem} {code}" for code in codes]


def compute_test_r2(X, truth, noise, rng):
    """Train on noisy targets of the first two thirds, and score against the truth of the rest."""
    n = 2 * len(X) // 3
    model = GWORBFRegressor(random_state=0).fit(X[:n], truth[:n] + rng.normal(0, noise, n))
    return r2_score(truth[n:], model.predict(X[n:]))


def get_lookup_kinds(model):
    return [(lookup.column, lookup.kind) for lookup in model.network_.features.lookups]


@pytest.mark.parametrize("others", [[], ["zip"], ["zip", "latitude", "longitude"]])
def test_a_label_set_by_city_whatever_else_names_the_city(others, rng):
    city = rng.integers(50, size=1000)
    labels = rng.random(50) < 0.5
    location = rng.random((2, 50))
    X = pd.DataFrame({"city": text(city), "zip": text(city, "zip")})
    X = X.assign(latitude=location[0, city], longitude=location[1, city])[["city", *others]]
    assert GWORBFClassifier(random_state=0).fit(X, labels[city]).score(X, labels[city]) == 1


def test_many_categories_that_matter_are_kept():
    rng = np.random.default_rng(0)
    shop = rng.integers(150, size=4000)
    effects = rng.normal(size=150)
    X = pd.DataFrame({"shop": [f"s{i}" for i in shop]})
    y = effects[shop] + rng.normal(0, 0.3, 4000)
    assert make_fast_regressor().fit(X[:3000], y[:3000]).score(X[3000:], y[3000:]) > 0.87


def test_rare_levels_beside_a_strong_column(rng):
    code = rng.integers(300, size=2400)
    x = rng.normal(size=2400)
    effect = rng.normal(size=300)[code]
    X = pd.DataFrame({"zip": text(code), "x": x})
    model = GWORBFRegressor(random_state=0).fit(X, 10 * x + effect + rng.normal(0, 0.3, 2400))
    assert r2_score(effect, model.predict(X.assign(x=0))) > 0.85


def test_slopes_that_differ_by_level(rng):
    shop = rng.integers(30, size=3000)
    x = rng.normal(size=(4, 3000))
    X = pd.DataFrame(x.T).add_prefix("x").assign(shop=text(shop))
    assert compute_test_r2(X, (-1.0) ** shop * x[0], 0.3, rng) > 0.93


def test_a_level_with_two_slopes(rng):
    shop = rng.integers(20, size=4500)
    x = rng.normal(size=(2, 4500))
    X = pd.DataFrame({"shop": text(shop), "a": x[0], "b": x[1]})
    assert compute_test_r2(X, (rng.normal(size=(2, 20))[:, shop] * x).sum(axis=0), 0.2, rng) > 0.8


@pytest.mark.parametrize("n_values", [2, 4, 6, 8, 12, 20])
def test_categories_that_matter_only_together(n_values):
    a, b = np.random.default_rng(0).integers(n_values, size=(2, 1500))
    X = pd.DataFrame({"a": text(a), "b": text(b)})
    y = (a + b) % 2
    assert GWORBFClassifier(random_state=0).fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) > 0.9


def test_many_classes_get_several_coordinates(rng):
    town = rng.integers(60, size=3000)
    X = pd.DataFrame({"town": text(town), "x": rng.normal(size=3000)})
    y = town % 15
    model = GWORBFClassifier(random_state=0).fit(X[:2000], y[:2000])
    assert model.network_.features.lookups[0].n_dims > 2 and model.score(X[2000:], y[2000:]) > 0.99


@pytest.mark.parametrize("as_table", [np.asarray, pd.DataFrame])
def test_integers_can_be_ids(as_table, rng):
    home = rng.integers(80, size=1500)
    x = rng.normal(size=1500)
    assert (
        compute_test_r2(as_table(np.c_[1000 + home, x]), rng.normal(size=80)[home] + x, 0.3, rng)
        > 0.95
    )


@pytest.mark.parametrize("shape", [lambda x: 1.0 * (x > 300), lambda x: np.sin(x / 100)])
def test_readings_of_a_sensor_are_no_ids(shape, rng):
    X = rng.integers(1024, size=(6000, 2))
    model = make_fast_regressor(max_iter=1).fit(X, shape(X[:, 0]))
    assert "id" not in dict(get_lookup_kinds(model)).values()


def test_ids_and_cycles_together(rng):
    X, y = make_level_table(3000, seed=rng.integers(100))
    assert compute_test_r2(X, y, 0.2, rng) > 0.9


def test_only_the_cycle_that_matters_is_stored():
    X = make_level_table(2000)[0][["when"]]
    y = (X["when"].dt.day_of_week > 4) + np.random.default_rng(0).normal(0, 0.5, 2000)
    assert get_lookup_kinds(make_fast_regressor().fit(X, y)) == [(0, "weekday")]


def test_a_cycle_needs_a_full_period():
    days = pd.date_range("2024-01-01", periods=300).repeat(5)
    y = days.month % 2 + np.random.default_rng(0).normal(0, 0.1, 1500)
    assert (0, "month") not in get_lookup_kinds(
        make_fast_regressor().fit(pd.DataFrame({"day": days}), y)
    )


@given(st.integers(-(2**31), 2**32))
def test_phases_agree_with_the_calendar(second):
    time = pd.Timestamp(second, unit="s")
    values = np.array([second, np.nan])
    hour, weekday, month = (
        Lookup(0, kind, np.zeros((n + 1, 1))).find_levels(values)
        for kind, n in (("hour", 24), ("weekday", 7), ("month", 12))
    )
    assert hour.tolist() == [time.hour, 24] and weekday.tolist() == [(time.day_of_week + 4) % 7, 7]
    assert month.tolist() == [time.month - 1, 12]


def test_an_id_is_found_exactly_or_not_at_all():
    lookup = Lookup(0, "id", np.zeros((4, 1)), np.array([-2.0, 5, 9]))
    assert_array_equal(
        lookup.find_levels(np.array([9, -2, 5, -3, 5.5, 10, np.nan])), [2, 0, 1, 3, 3, 3, 3]
    )


@pytest.mark.parametrize("weight", [1.0, 0.25])
def test_effects_are_the_best_linear_unbiased_predictions(weight, rng):
    """In a balanced design, the shrinkage is that of one-way analysis of variance."""
    y = rng.normal(0, 1.5, (40, 1)) + rng.normal(0, 2, (40, 6))
    y -= y.mean()
    rows = deduplicate_samples(
        np.c_[np.arange(40.0).repeat(6)], y.reshape(-1, 1), np.ones(240), None
    )
    rows = replace(rows, weights=weight * rows.weights)
    levels = FactorLevels(Lookup(0, "category", np.zeros((41, 0))), rows)
    term = levels.select_term(rows.y.T, np.ones(1), 1.0, 1)
    between = 6 * np.square(y.mean(axis=1)).mean()
    within = y.var(axis=1, ddof=1).mean()
    assert_allclose(
        term.fit(rows.y.T, rows.weights), np.append((1 - within / between) * y.mean(axis=1), 0)
    )


def test_a_level_seen_once_is_shrunk(rng):
    """Variances of 1 and 4 shrink one observation by 1 / 5, and twenty by 20 / 24."""
    shop = np.append(np.arange(2000) % 100, 100)
    y = np.append(rng.normal(size=100)[shop[:-1]] + rng.normal(0, 2, 2000), 5)
    model = make_fast_regressor(categorical_features=[0]).fit(shop[:, None], y)
    table = model.network_.features.lookups[0].table[:, 0]
    means = pd.Series(y).groupby(shop).mean()
    shrinkage = table[:101] / (means.to_numpy() - y.mean())
    assert shrinkage[100] / np.median(shrinkage) == pytest.approx(0.24, abs=0.08)


@given(seed=st.integers(0, 999), class_count=st.sampled_from([0, 2, 4]), is_grouped=st.booleans())
def test_an_encoding_depends_on_neither_its_own_target_nor_its_own_weight(
    seed, class_count, is_grouped
):
    rng = np.random.default_rng(seed)
    X = np.c_[rng.integers(12, size=(600, 2)), rng.normal(size=600)]
    effects = rng.normal(size=(3, 12))[[[0], [1], [1]], X[:, [0, 1, 0]].T.astype(int)]
    y = effects[0] + effects[1] + effects[2] * X[:, 2] + rng.normal(0, 0.3, 600)
    y, loss = (
        (pd.qcut(y, class_count, labels=False), CrossEntropy(class_count))
        if class_count
        else (y[:, None], SquaredError())
    )
    rows = deduplicate_samples(
        X, y, rng.lognormal(0, 0.5, 600), np.arange(600) // 2 if is_grouped else None
    )
    columns = dict.fromkeys((0, 1), Column("category", tuple(range(12))))
    features = compute_column_statistics(X, rows.index, columns)[0].features
    candidates = [
        FactorLevels(Lookup.make_empty(column, "category", 12), rows) for column in columns
    ]
    encoder = _select_terms(rows, features, candidates, loss)
    assert encoder.terms

    shares = compute_fold_fractions(rows.groups, rows.strata, rows.counts, 10, rng)
    expected = encoder.encode_out_of_fold(rows.weights, shares)
    row = rng.integers(600)
    targets = encoder.targets.copy()
    weights = rows.weights.copy()
    targets[:, row] += 50
    weights[row] *= 30
    actual = encoder._replace(targets=targets).encode_out_of_fold(weights, shares)
    assert_array_equal(actual[:, row], expected[:, row])
    assert abs(actual - expected).max() > 0.1


def test_unseen_ids_do_not_inherit_the_effect_of_missing_ones(rng):
    home = rng.integers(40, size=2000).astype(float)
    y = rng.normal(size=40)[home.astype(int)] + rng.normal(0, 0.1, 2000)
    home[:100] = np.nan
    y[:100] = 3
    (lookup,) = make_fast_regressor().fit(home[:, None], y).network_.features.lookups
    assert not lookup.table[-1].any()


def test_fractional_ids_match_in_single_precision_and_close_ones_merge():
    lookup = Lookup.from_ids(0, np.array([0.1, 0.3, 0.3 + 1e-9, 45.1234]))
    values = np.float32([45.1234, 0.3, 0.1, 0.11, np.nan]).astype(float)
    assert_array_equal(lookup.find_levels(values), [2, 1, 0, 3, 3])


def test_no_row_is_encoded_by_its_own_target(rng):
    """Nor by way of a second column's effects, which are fitted to the same rows."""
    home = np.arange(3000) // 3
    X = np.c_[home, np.where(rng.random(3000) < 0.8, home, rng.permutation(home)), rng.random(3000)]
    noise = rng.normal(size=3000)
    y = rng.normal(size=(2, 1000))[[[0], [1]], X[:, :2].T.astype(int)].sum(axis=0) + noise
    data = capture_training_data(make_fast_regressor(categorical_features=[0, 1]), X, y, rng)
    sample_noise = noise[data.unique_samples.index]
    out_of_fold_encodings = data.encoding.out_of_fold_encodings
    in_sample = data.features.transform(data.unique_samples.X).values[:, 1:]
    assert abs(np.corrcoef(noise, in_sample.T)[0, 1:]).min() > 0.15
    assert abs(np.corrcoef(sample_noise, out_of_fold_encodings.T)[0, 1:]).max() < 0.06


def test_out_of_fold_encodings_are_weighted_like_those_of_predict():
    rng = np.random.default_rng(0)
    X = np.c_[rng.integers(8, size=3000), rng.normal(size=(3000, 5))]
    data = capture_training_data(
        make_fast_regressor(categorical_features=[0]), X, np.sin(X[:, 0]), rng
    )
    encoded = data.features.transform(X).values[:, 5]
    assert encoded.std() > 1.5  # it is the only column that matters
    assert data.rows.points.values[:, 5].std() == pytest.approx(encoded.std(), rel=0.02)


def test_irrelevant_levels_are_seldom_stored():
    rng = np.random.default_rng(0)
    stored = []
    for n_levels in (30, 100, 300) * 4:
        codes = rng.integers(n_levels, size=(3, 900))
        X = pd.DataFrame({"a": text(codes[0]), "b": text(codes[1]), "id": codes[2]})
        X["x"] = rng.normal(size=900)
        y = X["x"] + rng.standard_t(3, 900)
        stored += get_lookup_kinds(make_fast_classifier(max_iter=1).fit(X, y > 1))
        stored += get_lookup_kinds(
            make_fast_regressor(max_iter=1).fit(X, y, rng.lognormal(size=900))
        )
    assert len(stored) <= 1


def test_a_category_without_weight_is_as_if_its_rows_were_dropped():
    X, y = make_level_table(600)
    is_counted = X["shop"] != "s1"
    weighted = make_fast_regressor().fit(X, y, is_counted)
    assert (
        weighted.loss_curve_ == make_fast_regressor().fit(X[is_counted], y[is_counted]).loss_curve_
    )
    assert "s1" not in weighted.network_.features.columns[2].categories


def test_a_rule_of_the_calendar_without_noise():
    X = pd.DataFrame({"day": pd.date_range("1960-01-01", periods=9000)})
    y = X["day"].dt.day_of_week > 4
    model = GWORBFRegressor(random_state=0).fit(X[:8000], y[:8000])
    assert model.score(X[8000:], y[8000:]) > 0.99
    assert abs(model.network_.features.transform(model._validate_rows(X)).values).max() < 10
