"""Headers that stream raw samples through a filter bank."""

import re

import numpy as np
import pytest
from c_programs import (
    COMPILERS,
    assert_close_in_integers,
    measure_predict_flash,
    measure_stream_on_avr,
    run_integer_models,
    run_models,
    run_on_avr,
    run_on_cortex_m0,
)
from helpers import STRICT, check_output, make_fast_classifier, make_fast_regressor, make_tones
from scipy.signal import lfilter
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skgwo
from skgwo.export import c_footprint, score_novelty_int16, to_c, to_int16, to_onnx
from skgwo.model_selection import FlashBudgetSearchCV
from skgwo.preprocessing import FilterBankFeatures
from skgwo.preprocessing._filter_bank import MAX_TIMESTEPS
from skgwo.preprocessing._filters import list_filters


def interleave_channels(X):
    return X.transpose(0, 2, 1).reshape(len(X), -1)


@pytest.fixture(scope="module")
def cases():
    """Fitted pipelines, each with held-out windows."""
    fitted = {}
    for name, steps, n_timesteps, scale in (
        ("plain", [make_fast_classifier()], 64, 1),
        ("long", [make_fast_classifier()], 300, 1),
        ("volts", [make_fast_classifier()], 64, 1e-3),
        ("constant", [make_fast_classifier()], 64, 0),
        ("wide", [make_fast_classifier()], 64, 1000),
        ("selected", [StandardScaler(), SelectKBest(k=3), make_fast_classifier()], 64, 1),
        ("projected", [StandardScaler(), PCA(3), make_fast_classifier()], 64, 1),
        ("regressor", [make_fast_regressor()], 64, 1),
    ):
        X, y = make_tones(0, n_timesteps)
        model = make_pipeline(FilterBankFeatures(12, n_segments=4), *steps).fit(scale * X, y)
        fitted[name] = model, scale * make_tones(1, n_timesteps)[0]
    return fitted


@pytest.fixture(scope="module")
def search():
    pipeline = make_pipeline(FilterBankFeatures(), make_fast_classifier())
    X, y = make_tones()
    return FlashBudgetSearchCV(pipeline, 2048, cv=2).fit(X, y, groups=np.arange(len(y)) // 6)


@pytest.mark.parametrize("language", ["c", "c++"])
def test_floats_agree_with_python(language, cases, tmp_path):
    rows = {name: (model, interleave_channels(X)) for name, (model, X) in cases.items()}
    for (model, X), result in zip(
        cases.values(), run_models(rows, language, tmp_path), strict=True
    ):
        expected = getattr(model, "predict_proba", model.predict)(X).reshape(len(X), -1)
        np.testing.assert_allclose(result[:, :-2], expected, atol=1e-3)
        np.testing.assert_allclose(result[:, -1], model.score_samples(X), atol=1e-3)


@pytest.mark.parametrize("language", ["c", "c++"])
def test_integers_agree_with_python(language, cases, tmp_path):
    rows = {name: (model, to_int16(model, X)) for name, (model, X) in cases.items()}
    results = run_integer_models(rows, language, tmp_path)
    for (model, X), result in zip(cases.values(), results, strict=True):
        assert_close_in_integers(model, X, result)


@pytest.mark.parametrize("sign", [-1, 1])
def test_scaled_samples_fill_half_of_an_int16_on_their_longer_side(sign):
    X, y = make_tones()
    X = 3 + sign * np.exp(X[:, 1] / 200 - 10)
    model = make_pipeline(FilterBankFeatures(4, n_segments=1), make_fast_classifier()).fit(X, y)
    assert abs(to_int16(model, X)).max() == pytest.approx(2**14, abs=2)


def test_only_the_features_that_the_network_reads_are_computed(cases):
    assert re.search(r"accumulators\[[123]\]", to_c(cases["selected"][0], dtype="int16"))


def test_a_stream_of_windows_gives_the_emulated_results(search, tmp_path):
    X = make_tones(1)[0]
    X[::3] = np.random.default_rng(0).choice([-32768, 32767], X[::3].shape)
    program = f"""#include <stdio.h>
        #include <string.h>
        {to_c(search, dtype="int16")}
        int main(void) {{
            model_state state;
            int16_t frame[MODEL_N_CHANNELS] = {{9, 9}};
            memset(&state, 0x7F, sizeof state);
            model_reset(&state);
            model_update(&state, frame);
            model_reset(&state);
            while (scanf("%hd %hd", frame, frame + 1) == 2)
                if (model_update(&state, frame))
                    printf("%d %d ", model_state_predict(&state),
                        model_state_score_novelty(&state));
            return 0;
        }}"""
    check_output(*COMPILERS["c"], *STRICT, "-", input=program, cwd=tmp_path)
    output = check_output(
        str(tmp_path / "a.out"), input=" ".join(map(str, to_int16(search, X).flat))
    )
    labels, scores = np.array(output.split(), int).reshape(-1, 2).T
    np.testing.assert_array_equal(labels, search.predict(X))
    np.testing.assert_array_equal(scores, score_novelty_int16(search, X))
    assert scores[::3].min() > np.quantile(scores[1::3], 0.9)


def test_chips_agree_with_the_host(search, tmp_path):
    rows = to_int16(search, make_tones(1)[0][:12])
    rows[:4] = np.random.default_rng(0).choice([-32768, 32767], rows[:4].shape)
    (expected,) = run_integer_models({"a": (search, rows)}, "c", tmp_path)
    np.testing.assert_array_equal(run_on_avr(search, rows, tmp_path), expected)
    np.testing.assert_array_equal(run_on_cortex_m0(search, rows, tmp_path), expected)


def test_no_filter_can_overflow_its_state():
    """The worst input's response is the sum of the magnitudes of the impulse response."""
    impulse = np.eye(1, MAX_TIMESTEPS)[0]
    for bank_filter in list_filters(MAX_TIMESTEPS):
        low, band = (
            abs(lfilter(*bank_filter._replace(is_band=is_band).coefficients, impulse)).sum()
            for is_band in (0, 1)
        )
        gain = max(1 + low + band, band * 2.0**-bank_filter.low_shift)
        assert 2 * gain * 2**16 * 2**8 < 2**31  # with a factor of 2 for rounding errors


def test_full_scale_square_waves_at_every_frequency_are_defined(cases, tmp_path):
    model, X = cases["long"]
    periods = np.geomspace(2, 600, 60)[:, None]
    waves = np.where(np.arange(X.shape[2]) % periods < periods / 2, 32767, -32768)
    (result,) = run_integer_models({"a": (model, waves.repeat(2, axis=1))}, "c", tmp_path)
    assert (abs(result[:, :-1].sum(axis=1) - 255) <= 2).all()


def test_the_budget_covers_the_filters(search, tmp_path):
    assert 1000 < measure_predict_flash(search, "int16", tmp_path) <= search.flash_bytes_ <= 2048
    assert search.score(*make_tones(1)) > 0.9
    assert len(set(search.cv_results_["param_n_columns"])) > 1
    cycles, ram = measure_stream_on_avr(search, to_int16(search, make_tones()[0])[0], tmp_path)
    assert cycles.max() < 4000 and ram < 300
    skgwo.save(search, tmp_path / "search.json")
    assert to_c(skgwo.load(tmp_path / "search.json"), dtype="int16") == to_c(search, dtype="int16")


@pytest.mark.parametrize("dtype", ["int16", "float"])
@pytest.mark.parametrize("name", ["plain", "long", "selected"])
def test_the_header_bounds_its_cycles_ram_and_flash(name, dtype, cases, tmp_path):
    model, X = cases[name]
    cycles, ram = measure_stream_on_avr(model, to_int16(model, X)[0], tmp_path, dtype)
    text = to_c(model, dtype=dtype).replace("\n * ", " ")
    rate = int(re.search(r"sample rate of ([\d,]+) Hz", text)[1].replace(",", ""))
    assert len(cycles) == X.shape[2] and 0.6 < cycles.max() * rate / 16e6 <= 1
    footprint = c_footprint(model, dtype=dtype)
    assert 0.6 < ram / footprint.ram <= 1
    assert 0.85 < measure_predict_flash(model, dtype, tmp_path) / footprint.flash <= 1


def test_unsupported_exports_name_the_cause(cases):
    with pytest.raises(ValueError, match="no recursive filter"):
        to_onnx(cases["plain"][0])
    X, y = make_tones()
    late = make_pipeline(StandardScaler(), FilterBankFeatures(2), make_fast_classifier())
    with pytest.raises(ValueError, match="must be the first step"):
        to_c(late.fit(X[:, 1], y))
