"""The peer that an engineer would write: an int8 MLP that fills a budget of flash.

Its kernel is tuned as ours is: one stream of constants, read with the AVR's post-increment.
"""

from itertools import product

import numpy as np
from chips import add_classify_function, measure_flash
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.model_selection import cross_val_score
from sklearn.neural_network import MLPClassifier

CODES_PER_STD = 30
MAX_UNITS = 64
KERNEL = r"""
#ifdef __AVR__
#include <avr/pgmspace.h>
#define NEXT(v, code) ({ __asm__(code : "=r"(v), "+z"(p)); v; })
#define BYTE() ({ uint8_t v; NEXT(v, "lpm %0, Z+"); })
#define WORD() ({ int16_t v; NEXT(v, "lpm %A0, Z+\n lpm %B0, Z+"); })
#else
#define PROGMEM
#define BYTE() (*p++)
#define WORD() (p += 2, (int16_t)(p[-2] | p[-1] << 8))
#endif
static const uint8_t constants[] PROGMEM = {CONSTANTS};
static uint8_t predict(const int16_t *x) {
    const uint8_t *p = constants;
    int8_t values[N_INPUTS + N_UNITS], *next = values;
    int32_t largest = 0;
    uint8_t label = 0;
    for (uint8_t i = 0; i < N_INPUTS; i++) {
        int16_t value = x[N_INPUTS < N ? BYTE() : i];
        value -= WORD();
        value = (int32_t)value * WORD() >> 16;
        *next++ = value > 127 ? 127 : value < -127 ? -127 : value;
    }
    for (uint8_t unit = 0; unit < N_UNITS + N_OUTPUTS; unit++) {
        const int8_t *input = values;
        uint8_t n = N_INPUTS;
        int32_t sum = (int32_t)WORD() << 8;
        if (unit >= N_UNITS) input += N_INPUTS, n = N_UNITS;
        do sum += (int16_t)((int8_t)BYTE() * *input++); while (--n);
        if (unit < N_UNITS) *next++ = sum < 0 ? 0 : sum > 0x7FFF ? 127 : sum >> 8;
        else if (sum > largest) largest = sum, label = unit - N_UNITS + 1;
    }
    return label;
}
"""


def format_header(constants, n_inputs, n_units, n_outputs):
    macros = {"N_INPUTS": n_inputs, "N_UNITS": n_units, "N_OUTPUTS": n_outputs}
    macros["CONSTANTS"] = ",".join(map(str, constants))
    definitions = "".join(f"#define {name} {value}\n" for name, value in macros.items())
    return add_classify_function(definitions + KERNEL, "return predict(x);")


def pack_layer(weights, biases):
    return b"".join(
        np.rint(bias / 256).clip(-32767, 32767).astype("<i2").tobytes()
        + np.rint(column).astype("i1").tobytes()
        for bias, column in zip(biases, weights.T, strict=True)
    )


def export_mlp(X, y, max_bytes, cv):
    """Choose the columns and the penalty by validation, with as many units as fit."""
    n_outputs = y.max()  # the first class's logit is subtracted from the others
    offsets = np.rint(X.mean(axis=0))
    scales = np.rint(2**16 * CODES_PER_STD / X.std(axis=0).clip(min=2 * CODES_PER_STD + 0.01))
    codes = np.floor((X - offsets) * scales / 2**16).clip(-127, 127)
    importances = ExtraTreesClassifier(50, random_state=0).fit(X, y).feature_importances_
    n_columns = X.shape[1]
    scores = {}
    for n_inputs, alpha in product(
        {min(n_columns, n) for n in (6, 12, 24, 40, 64)}, (0.03, 0.3, 3)
    ):
        columns = tuple(np.sort((-importances).argsort()[:n_inputs]))
        code_bytes = measure_flash(format_header([0], n_inputs, 9, n_outputs), X, "atmega328p") + 8
        free_bytes = (
            max_bytes - code_bytes - n_inputs * (4 + (n_inputs < n_columns)) - 2 * n_outputs
        )
        if (n_units := min(free_bytes // (n_inputs + 2 + n_outputs), MAX_UNITS)) > 0:
            model = MLPClassifier((n_units,), solver="lbfgs", alpha=alpha, random_state=0)
            inputs = codes[:, columns] / CODES_PER_STD
            scores[columns, model] = cross_val_score(
                model, inputs, y, cv=cv, scoring="neg_brier_score"
            ).mean()
    columns, model = max(scores, key=scores.get)
    model.fit(codes[:, columns] / CODES_PER_STD, y)

    hidden = model.coefs_[0] / CODES_PER_STD
    peaks = (codes[:, columns] @ hidden + model.intercepts_[0]).max(axis=0).clip(min=0)
    gains = 127 / np.maximum(abs(hidden).max(axis=0), peaks / 256).clip(min=1e-9)
    output = model.coefs_[1] * (256 / gains * (peaks > 0))[:, None]
    bias = model.intercepts_[1]
    if n_outputs > 1:
        output = output[:, 1:] - output[:, :1]
        bias = bias[1:] - bias[0]
    gain = 127 / abs(output).max()
    constants = b"".join(
        bytes([index] * (len(columns) < n_columns))
        + np.array([offsets[index], scales[index]], "<i2").tobytes()
        for index in columns
    )
    constants += pack_layer(hidden * gains, model.intercepts_[0] * gains + 128)
    constants += pack_layer(output * gain, bias * gain)
    return format_header(constants, len(columns), len(gains), n_outputs)
