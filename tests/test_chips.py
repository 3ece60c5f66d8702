"""The sonar model on emulated microcontrollers."""

import os
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from c_programs import AVR_SUPPORT
from helpers import STRICT, check_output, make_fast_regressor, run_tool

from skgwo import GWORBFClassifier
from skgwo.datasets import load_sonar
from skgwo.export import c_footprint, to_c, to_int16

PROGRAMS = Path(__file__).parent / "chips"
AVR = ["avr-gcc", "-mmcu=atmega328p"]
CHIPS = {
    "avr": (AVR, ["simavr", "-m", "atmega328p", "-f", "16000000"], "avr-size", 70),
    "cortex_m": (
        [
            *("arm-none-eabi-gcc", "-mcpu=cortex-m3", "-mthumb", "-nostartfiles"),
            *("--specs=nano.specs", "-T", PROGRAMS / "cortex_m.ld", "-Wl,--gc-sections"),
        ],
        [
            "qemu-system-arm",
            "-M",
            "lm3s6965evb",
            "-nographic",
            "-nic",
            "none",
            "-no-reboot",
            "-kernel",
        ],
        "arm-none-eabi-size",
        208,
    ),
}


@pytest.fixture(scope="module")
def model():
    return GWORBFClassifier(random_state=0).fit(*load_sonar(return_X_y=True))


def format_rows_header(rows):
    values = ",".join("{" + ",".join(f"{v:.4f}f" for v in row) + "}" for row in rows)
    return f'#include "sonar.h"\nstatic const float rows[][60] SONAR_FLASH = {{{values}}};\n'


@pytest.mark.parametrize("chip", CHIPS)
def test_sonar_on_a_chip(chip, model, sonar, tmp_path):
    compiler, emulator, size_tool, rows_that_fit = CHIPS[chip]
    labels = ""
    (tmp_path / "sonar.h").write_text(to_c(model, name="sonar"))
    for start in range(0, 208, rows_that_fit):
        rows = sonar[0][start : start + rows_that_fit]
        (tmp_path / "rows.h").write_text(format_rows_header(rows))
        flags = ["-std=c99", "-Os", *STRICT, "-I.", PROGRAMS / f"{chip}.c", "-lm", "-o", "test.elf"]
        check_output(*compiler, *flags, cwd=tmp_path)
        output = check_output(*emulator, "test.elf", cwd=tmp_path, input="")
        found, stack = re.search(r"([ab]+)=(\d{4})", output).groups()
        labels += found
        text, data, zeroed = map(
            int, check_output(size_tool, "test.elf", cwd=tmp_path).split()[6:9]
        )
        flash = text + data - 4 * rows.size
        ram = data + zeroed + int(stack)
        print(f"{chip}: {flash} bytes of flash, {ram} of RAM")
        assert flash <= 8192 and 240 < ram <= 512
    assert labels == "".join(np.array(["a", "b"])[model.predict(sonar[0])])


def test_a_32_bit_double_is_rejected_with_the_reason(tmp_path):
    X = pd.DataFrame({"time": pd.to_datetime(1_700_000_001 + np.arange(600), unit="s")})
    header = to_c(make_fast_regressor().fit(X, np.sin(np.arange(600) / 50)))
    assert re.search(r'uses double.*"time"', header)
    done = run_tool(*AVR, "-fsyntax-only", "-xc", "-", input=header)
    assert done.returncode and "needs a 64-bit double" in done.stderr
    # With -mdouble=64, an AVR has the type, but no way to read it from flash in every avr-libc.
    done = run_tool("gcc", "-D__AVR__", "-fsyntax-only", "-xc", "-", input=header)
    assert done.returncode and "needs a 64-bit double" in done.stderr


def test_constants_beyond_64_kb_are_read(model, sonar, tmp_path):
    rows = sonar[0][::10]
    (tmp_path / "sonar.h").write_text(to_c(model, name="sonar"))
    (tmp_path / "rows.h").write_text(format_rows_header(rows))
    (tmp_path / "filler.s").write_text('.section .progmem.data,"a"\n.fill 70000,1,255\n')
    flags = ["-mmcu=atmega2560", "-Os", *STRICT, "-std=c99", "-I.", "filler.s", PROGRAMS / "avr.c"]
    check_output("avr-gcc", *flags, "-lm", "-o", "test.elf", cwd=tmp_path)
    symbols = check_output("avr-nm", "test.elf", cwd=tmp_path)
    assert int(re.search(r"(\w+) \w sonar_weight_table", symbols)[1], 16) > 2**16
    output = check_output("simavr", "-m", "atmega2560", "-f", "16000000", "test.elf", cwd=tmp_path)
    assert "".join(np.array(["a", "b"])[model.predict(rows)]) + "=" in output


def test_a_table_above_32_kb_is_rejected_with_the_reason():
    X = np.random.default_rng(0).normal(size=(19, 1000))
    header = to_c(make_fast_regressor(max_iter=1).fit(X, X[:, 0]))
    done = run_tool(*AVR, "-fsyntax-only", "-xc", "-", input=header)
    assert done.returncode and re.search("a table of [0-9,]+ bytes, and an AVR allows", done.stderr)


def measure_flash(program, directory, chip="atmega328p"):
    check_output("avr-gcc", f"-mmcu={chip}", "-Os", "-xc", "-", input=program, cwd=directory)
    return sum(map(int, check_output("avr-size", "a.out", cwd=directory).split()[6:8]))


def test_integer_sonar_is_small_and_quick(model, sonar, tmp_path):
    header = to_c(model, dtype="int16")
    rows = to_int16(model, sonar[0][::10])
    main = "int16_t *volatile x; int main(void) { return %s; }"
    empty = measure_flash("#include <stdint.h>\n" + main % "*x", tmp_path)
    assert measure_flash(header + main % "model_predict(x)", tmp_path) - empty <= 1800

    values = ",".join(map(str, rows.ravel()))
    program = f"""{header}{AVR_SUPPORT}
        static const int16_t cells[] PROGMEM = {{{values}}};
        extern uint8_t _end;
        static __attribute__((noinline)) void predict(int row) {{
            int16_t x[60]; uint8_t out[2];
            memcpy_P(x, cells + 60 * row, sizeof x);
            TCNT1 = 0;
            model_predict_proba(x, out);
            put(8L * TCNT1 + 0 * out[0]);
        }}
        int main(void) {{
            volatile uint8_t *cell;
            start(); TCCR1B = 2;
            for (cell = &_end; cell < (uint8_t *)SP - 8; cell++) *cell = 0xA5;
            for (int row = 0; row < {len(rows)}; row++) predict(row);
            for (cell = &_end; *cell == 0xA5;) cell++;
            put(RAMEND + 1 - (int)cell);
            stop();
        }}"""
    measure_flash(program, tmp_path)
    output = check_output(*CHIPS["avr"][1], "a.out", cwd=tmp_path)
    *cycles, stack = (int(word, 16) for word in re.findall("=([0-9A-F]{8})", output))
    assert 20_000 < np.mean(cycles) <= 50_000  # the emulator counts them exactly
    assert 0.7 < stack / c_footprint(model, dtype="int16").ram <= 1


def test_a_five_column_model_fits_an_attiny25(tmp_path):
    X = np.random.default_rng(0).standard_t(5, size=(1000, 5))
    y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + np.cos(X[:, 3]) > X[:, 4]
    model = GWORBFClassifier(linear_term=True, random_state=0).fit(X, y)
    header = to_c(model, dtype="int16")
    main = """int main(void) {
        for (int16_t x[5];;) { for (int i = 0; i < 5; i++) x[i] = ADC; PORTB = model_predict(x); }
    }"""
    assert "have 16 bits" in header and "not needed" not in header
    assert measure_flash(header + main, tmp_path, "attiny25") <= 2048
    assert c_footprint(model, dtype="int16").ram <= 128


@pytest.mark.parametrize("dtype", ["float", "int16"])
@pytest.mark.parametrize(
    "compiler",
    [
        ["gcc"],
        ["gcc", "-flto", "-g"],
        AVR,
        [*AVR, "-flto", "-Wl,--gc-sections"],
        ["arm-none-eabi-gcc", "--specs=nosys.specs", "-Wno-error"],
    ],
)
def test_a_model_is_in_a_program_once(dtype, compiler, model, sonar, tmp_path):
    (tmp_path / "model.h").write_text(header := to_c(model, dtype=dtype))
    cell = "int16_t" if dtype == "int16" else "float"
    (tmp_path / "a.c").write_text(
        f'#include "model.h"\nint other(const {cell} *); {cell} *volatile x;\n'
        "int main(void) { return model_predict(x) + other(x); }\n"
    )
    sizes = []
    for body in ("*x > 0", "model_predict(x + 1)"):
        (tmp_path / "b.cpp").write_text(
            (header if "model" in body else "#include <stdint.h>\n")
            + f'extern "C" int other(const {cell} *x) {{ return {body}; }}\n'
        )
        flags = ["-Os", *STRICT, "-fno-exceptions", "-Wno-long-long", "-c"]
        check_output(*compiler, *flags, "-std=c99", "a.c", cwd=tmp_path)
        check_output(*compiler, *flags, "-std=c++11", "b.cpp", cwd=tmp_path)
        check_output(*compiler, "-Os", "a.o", "b.o", "-lm", cwd=tmp_path)
        sizes.append(int(check_output("size", "a.out", cwd=tmp_path).split()[6]))
    assert sizes[1] - sizes[0] < 0.3 * c_footprint(model, dtype=dtype).constants


@pytest.mark.parametrize("dtype", ["float", "int16"])
def test_the_footprint_is_that_of_the_compiled_tables(dtype, model, tmp_path):
    header = to_c(model, dtype=dtype)
    constants, ram = c_footprint(model, dtype=dtype)
    check_output(*AVR, "-Os", "-c", "-xc", "-", "-o", "a.o", input=header, cwd=tmp_path)
    symbols = check_output("avr-nm", "-S", "a.o", cwd=tmp_path)
    assert sum(int(size, 16) for size in re.findall(r"(\w+) V \w+_table", symbols)) == constants
    assert f"{constants:,} bytes of constants, and needs {ram} bytes of RAM" in header[:200]


def test_models_of_one_name_in_two_files_stay_apart(iris, tmp_path):
    for name, y in {"a": iris[1], "b": 2 - iris[1]}.items():
        header = to_c(GWORBFClassifier(random_state=0).fit(iris[0], y))
        row = "const float x[] = {5, 3.4f, 1.5f, 0.2f}; return model_predict(x);"
        (tmp_path / f"{name}.c").write_text(f"{header}int {name}(void) {{ {row} }}")
    main = "int a(void), b(void); int main(void) { return a() != 0 || b() != 2; }"
    check_output("gcc", "a.c", "b.c", "-xc", "-", "-lm", input=main, cwd=tmp_path)
    assert run_tool(str(tmp_path / "a.out")).returncode == 0


@pytest.mark.parametrize(("name", "symbol"), [("microcontrollers", "plant"), ("signals", "fan")])
def test_the_manuals_sketch_builds_with_the_arduino_core(name, symbol, tmp_path, monkeypatch):
    avr = Path("/usr/share/arduino/hardware/arduino/avr")
    if not avr.exists() and not os.environ.get("SKGWO_REQUIRE_TOOLS"):
        pytest.skip("arduino-core-avr is not installed")
    page = (Path(__file__).parents[1] / f"docs/{name}.md").read_text("utf-8")
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], {})
    sketch = re.search(r"```cpp\n(.*?)```", page, re.DOTALL)[1]
    Path("sketch.cpp").write_text(f"#include <Arduino.h>\n{sketch}")
    core = avr / "cores/arduino"
    flags = [*AVR, "-Os", "-flto", "-ffunction-sections", "-fdata-sections", "-DF_CPU=16000000L"]
    flags += ["-DDECIMAL_DIG=9", f"-I{core}", f"-I{avr / 'variants/standard'}"]
    check_output(*flags, "-c", *core.glob("*.c"))
    cpp = ["-std=gnu++11", "-fpermissive", "-fno-exceptions", "-fno-threadsafe-statics"]
    check_output(*flags, *cpp, "-c", "sketch.cpp", *core.glob("*.cpp"))
    objects = [path.name for path in Path().glob("*.o") if path.name != "sketch.o"]
    check_output("avr-gcc-ar", "rcs", "core.a", *objects)
    check_output(*flags, "-Wl,--gc-sections", "sketch.o", "core.a")
    symbols = check_output("avr-nm", "a.out")
    assert f"{symbol}_weights_table" in symbols and "sf3" not in symbols  # as in __mulsf3
