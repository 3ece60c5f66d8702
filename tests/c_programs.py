"""Compiling exported headers, and running them on rows."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
from helpers import STRICT, check_output
from scipy import sparse
from sklearn.base import is_classifier

from skgwo.export import to_c

COMPILERS = {
    "c": ["gcc", "-std=c99", "-xc", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"],
    "fast": ["gcc", "-std=c99", "-xc", "-Ofast"],
    "c++": ["g++", "-std=c++11", "-xc++", "-O2"],
}
AVR_SUPPORT = """
#include <avr/interrupt.h>
#include <avr/sleep.h>
static void send(int c) { loop_until_bit_is_set(UCSR0A, UDRE0); UDR0 = (uint8_t)c; }
static void put(int32_t v) {
    send('=');
    for (int shift = 28; shift >= 0; shift -= 4) send("0123456789ABCDEF"[v >> shift & 15]);
    send(10);
}
static void start(void) { UCSR0B = 1 << TXEN0; }
static void stop(void) { cli(); SMCR = 1; sleep_cpu(); }
"""


def count_outputs(model):
    return int(re.search(r"_N_(?:CLASSES|TARGETS) (\d+)", to_c(model))[1])


def run_models(cases, language, directory):
    """Put all models in one program, and return for each its label, outputs and score by row."""
    calls = []
    for name, (model, rows) in cases.items():
        (directory / f"{name}.h").write_text(header := to_c(model, name), encoding="ascii")
        kind = re.search(r"_predict\(const (\w+)", header)[1]
        n = count_outputs(model)
        predict = f"{name}_predict_proba" if is_classifier(model) else f"{name}_predict"
        label = f"{name}_predict(x)" if is_classifier(model) else "0"
        score = f"{name}_score_samples(x)" if "_score_samples(const" in header else "0"
        calls.append(f"""
            for (row = 0; row < {len(rows)}; row++) {{
                {kind} x[{rows.shape[1]}], out[{n}];
                for (i = 0; i < {rows.shape[1]}; i++) x[i] = ({kind})next();
                {predict}(x, out);
                for (i = 0; i < {n}; i++) printf("%.17g ", (double)out[i]);
                printf("%d %.17g\\n", {label}, (double){score});
            }}""")
    program = "#include <stdio.h>\n" + "".join(f'#include "{name}.h"\n' * 2 for name in cases)
    program += 'static double next(void) { double v; return scanf("%lf", &v) == 1 ? v : 0; }\n'
    program += f"int main(void) {{ int row, i; {''.join(calls)} return 0; }}\n"
    check_output(*COMPILERS[language], *STRICT, "-I.", "-", "-lm", input=program, cwd=directory)
    values = " ".join(str(value) for _, rows in cases.values() for value in rows.ravel().tolist())
    lines = iter(check_output(str(directory / "a.out"), input=values).splitlines())
    return [np.array([next(lines).split() for _ in rows], float) for _, rows in cases.values()]


def generate_integer_calls(name, model, n_rows, n_columns, read):
    """C that passes each row's outputs, and then its label, to `put`."""
    n = f"{name.upper()}_N_{'CLASSES' if is_classifier(model) else 'TARGETS'}"
    kind, predict = ("uint8_t", "predict_proba") if is_classifier(model) else ("int32_t", "predict")
    return f"""
        for (int row = 0; row < {n_rows}; row++) {{
            int16_t x[{n_columns}]; {kind} out[{n}];
            for (int i = 0; i < {n_columns}; i++) x[i] = (int16_t){read};
            {name}_{predict}(x, out);
            for (int i = 0; i < {n}; i++) put(out[i]);
            put({f"{name}_predict(x)" if is_classifier(model) else 0});
        }}"""


def run_integer_models(cases, language, directory):
    """Return for each model its integer outputs and its label, by row of int16."""
    program = "#include <stdio.h>\n"
    calls = ""
    for name, (model, rows) in cases.items():
        program += 2 * to_c(model, name, dtype="int16")
        calls += generate_integer_calls(name, model, *rows.shape, "next()") + 'puts("");'
    program += 'static int next(void) { int v; return scanf("%d", &v) == 1 ? v : 0; }\n'
    program += 'static void put(long v) { printf("%ld ", v); }\n'
    program += f"int main(void) {{ {calls} return 0; }}\n"
    check_output(*COMPILERS[language], *STRICT, "-", input=program, cwd=directory)
    values = " ".join(str(value) for _, rows in cases.values() for value in rows.ravel())
    lines = check_output(str(directory / "a.out"), input=values).splitlines()
    return [
        np.array(line.split(), int).reshape(len(rows), -1)
        for line, (_, rows) in zip(lines, cases.values(), strict=True)
    ]


def run_on_avr(model, rows, directory):
    """As `run_integer_models`, on an emulator where int has 16 bits."""
    values = ",".join(map(str, rows.ravel()))
    program = to_c(model, dtype="int16") + AVR_SUPPORT
    program += f"static const int16_t cells[] PROGMEM = {{{values}}};\n"
    read = f"pgm_read_word(&cells[row * {rows.shape[1]} + i])"
    program += (
        f"int main(void) {{ start(); {generate_integer_calls('model', model, *rows.shape, read)} "
    )
    program += "stop(); return 0; }\n"
    flags = ["-mmcu=atmega328p", "-std=c99", "-Os", *STRICT, "-xc", "-"]
    check_output("avr-gcc", *flags, input=program, cwd=directory)
    output = check_output("simavr", "-m", "atmega328p", "-f", "16000000", "a.out", cwd=directory)
    words = [int(word, 16) for word in re.findall("=([0-9A-F]{8})", output)]
    return np.array(words, np.uint32).view(np.int32).reshape(len(rows), -1)


def assert_close_in_integers(model, X, results):
    if is_classifier(model):
        errors = abs(results[:, :-1] / 255 - model.predict_proba(X))
        assert errors.mean() < 0.005 and errors.max() < 0.06
        # A label may differ only where an error within that bound crosses a decision boundary.
        n_different = np.count_nonzero(model.classes_[results[:, -1]] != model.predict(X))
        assert n_different <= 1 + 0.015 * len(results)
    else:
        scales = re.findall(r"OUTPUT_SCALE\w* ([\d.e+-]+)\n", to_c(model, dtype="int16"))
        expected = model.predict(X).reshape(len(results), -1)
        actual = results[:, :-1] / np.array(scales, float)
        if (width := getattr(getattr(model, "network_", None), "link_width", None)) is not None:
            actual, expected = np.arcsinh([actual / width, expected / width])
        errors = abs(actual - expected) / expected.std(axis=0)
        assert errors.mean() < 0.015 and errors.max() < 0.1


def to_c_rows(model, X):
    """Encode a table as the header's introduction says."""
    if not isinstance(X, pd.DataFrame):
        return X.toarray() if sparse.issparse(X) else X
    rows = model._validate_rows(X).copy()
    for column_index, column in model.network_.features.categorical.items():
        codes = {value: index for index, value in enumerate(column.categories)}
        rows[:, column_index] = [
            np.nan if pd.isna(v) else codes.get(v, -1) if column.is_text or not codes else v
            for v in X.iloc[:, column_index]
        ]
    return rows


def append_extremes(rows, rng):
    extremes = rng.choice([-32768, -32767, -1, 0, 32766, 32767], (2 * len(rows), rows.shape[1]))
    is_extreme = rng.random(extremes.shape) < rng.choice([0.2, 1], (len(extremes), 1))
    return np.vstack((rows, np.where(is_extreme, extremes, np.tile(rows, (2, 1)))))


def measure_predict_flash(model, dtype, directory, more=""):
    """Return the bytes that a call of predict adds to an ATmega328P's program."""
    call = f"return model_predict(x){more};" if is_classifier(model) else "model_predict(x, x);"
    sizes = []
    for header, statement in ((to_c(model, dtype=dtype), call), ("", "return *(int *)x;")):
        program = f"{header}\nvoid *volatile x; int main(void) {{ {statement} }}"
        flags = ["-mmcu=atmega328p", "-Os", "-ffunction-sections", "-Wl,--gc-sections", "-w"]
        check_output("avr-gcc", *flags, "-xc", "-", "-lm", input=program, cwd=directory)
        sizes.append(sum(map(int, check_output("avr-size", "a.out", cwd=directory).split()[6:8])))
    return sizes[0] - sizes[1]


def run_on_cortex_m0(model, rows, directory):
    """As `run_integer_models`, on an emulated micro:bit."""
    read = f"inputs[row * {rows.shape[1]} + i]"
    program = f"""{to_c(model, dtype="int16")}
        static const int16_t inputs[] = {{{",".join(map(str, rows.ravel()))}}};
        #define UART(offset) (*(volatile uint32_t *)(0x40002000 + (offset)))
        static void send(int c) {{ UART(0x51C) = c; while (!UART(0x11C)) {{}} UART(0x11C) = 0; }}
        static void put(int32_t v) {{
            send('=');
            for (int s = 28; s >= 0; s -= 4) send("0123456789ABCDEF"[(uint32_t)v >> s & 15]);
        }}
        void reset(void) {{
            UART(0x500) = 4, UART(8) = 1;
            {generate_integer_calls("model", model, *rows.shape, read)}
            *(volatile uint32_t *)0xE000ED0C = 0x05FA0004; /* a reset ends QEMU */
            __asm__("wfi");
        }}
        __attribute__((section(".vectors"), used)) static void *const vectors[] = {{
            (void *)0x20004000, reset}};"""
    layout = Path(__file__).parent / "chips/cortex_m.ld"
    flags = [
        "-mcpu=cortex-m0",
        "-mthumb",
        "-Os",
        "-nostartfiles",
        "--specs=nano.specs",
        "-T",
        layout,
    ]
    check_output("arm-none-eabi-gcc", *flags, "-xc", "-", input=program, cwd=directory)
    command = "qemu-system-arm -M microbit -nographic -no-reboot -kernel a.out"
    output = check_output(*command.split(), input="", cwd=directory)
    words = [int(word, 16) for word in re.findall("=([0-9A-F]{8})", output)]
    return np.array(words, np.uint32).view(np.int32).reshape(len(rows), -1)


def measure_stream_on_avr(model, row, directory, dtype="int16"):
    """Return the cycles of each frame of one window, and the RAM for streaming and predicting."""
    cell, read = ("int16_t", "word") if dtype == "int16" else ("float", "float")
    predict = "model_state_predict(&state)"
    program = f"""{to_c(model, dtype=dtype)}{AVR_SUPPORT}
        static const {cell} samples[] PROGMEM = {{{",".join(map(str, row))}}};
        static model_state state;
        static {cell} frame[MODEL_N_CHANNELS];
        extern uint8_t _end;
        int main(void) {{
            volatile uint8_t *byte;
            const {cell} *sample = samples;
            uint8_t is_complete;
            start(); TCCR1B = 1;
            for (byte = &_end; byte < (uint8_t *)SP - 8; byte++) *byte = 0xA5;
            model_reset(&state);
            do {{
                for (int i = 0; i < MODEL_N_CHANNELS; i++) frame[i] = pgm_read_{read}(sample++);
                TCNT1 = 0;
                is_complete = model_update(&state, frame);
                put(TCNT1);
            }} while (!is_complete);
            GPIOR0 = {predict};
            for (byte = &_end; *byte == 0xA5;) byte++;
            put(RAMEND + 1 - (int)byte + sizeof state + sizeof frame);
            stop();
        }}"""
    flags = ["-mmcu=atmega328p", "-Os", "-xc", "-", "-lm"]
    check_output("avr-gcc", *flags, input=program, cwd=directory)
    output = check_output("simavr", "-m", "atmega328p", "-f", "16000000", "a.out", cwd=directory)
    *cycles, ram = (int(word, 16) for word in re.findall("=([0-9A-F]{8})", output))
    return np.array(cycles), ram
