"""Building a header that defines ``classify(x)``, and measuring it here and on emulated chips."""

import re
import subprocess
import tempfile
from pathlib import Path

import emlearn
import numpy as np

FLAGS = ["-w", "-Os", "-std=gnu99", "-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections"]
N_TIMED = 8  # rows
HOST = """
#include <stdio.h>
int main(void) { CELL x[N]; while (fread(x, sizeof x, 1, stdin)) putchar(classify(x)); }
"""
SIZED = "CELL *volatile x; volatile int label; int main(void) { label = classify(x); }"
AVR = """
#include <avr/interrupt.h>
#include <avr/pgmspace.h>
#include <avr/sleep.h>
static const CELL rows[][N] PROGMEM = {ROWS};
static volatile uint32_t overflows; volatile int label; static CELL x[N];
ISR(TIMER1_OVF_vect) { overflows++; }
static uint32_t now(void) {
    uint32_t high, low;
    do high = overflows, low = TCNT1; while (high != overflows);
    return high << 16 | low;
}
int main(void) {
    uint32_t cycles = 0, start;
    UCSR0B = 1 << TXEN0, TIMSK1 = 1, TCCR1B = 1;
    sei();
    for (unsigned i = 0; i < sizeof rows / sizeof x; i++) {
        memcpy_P(x, rows[i], sizeof x);
        start = now(), label = classify(x), cycles += now() - start;
    }
    for (uint32_t digit = 1000000000; digit; digit /= 10) {
        loop_until_bit_is_set(UCSR0A, UDRE0);
        UDR0 = '0' + cycles / digit % 10;
    }
    loop_until_bit_is_set(UCSR0A, UDRE0);
    UDR0 = 10;
    cli();
    sleep_mode();
}
"""
CORTEX = """
static const CELL rows[][N] = {ROWS}; volatile int label;
int *__errno(void) { return (int *)&label; }
void reset(void) {
    extern char _data_source, _data, _data_end;
    for (volatile char *c = &_data; c < &_data_end; c++) *c = (&_data_source)[c - &_data];
    for (unsigned i = 0; i < sizeof rows / sizeof rows[0]; i++) label = classify(rows[i]);
    *(volatile unsigned *)0xE000ED0C = 0x05FA0004; /* ask for a reset, which ends QEMU */
    __asm__("wfi");
}
__attribute__((section(".vectors"), used)) static void *const vectors[] = {
    (void *)0x20004000, reset};
"""
LAYOUT = Path(__file__).parents[1] / "tests/chips/cortex_m.ld"


def add_classify_function(header, body):
    return f"{header}\nstatic __attribute__((noinline)) int classify(const CELL *x) {{ {body} }}\n"


def build_and_run(header, main, rows, compiler, command, **settings):
    cells = ",".join("{" + ",".join(map(str, row)) + "}" for row in rows[:N_TIMED].tolist())
    start = f"#include <stdint.h>\n#define N {rows.shape[1]}\n#define ROWS {cells}\n"
    start += f"#define CELL {'int16_t' if rows.dtype == np.int16 else 'float'}\n"
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "a.c").write_text(start + header + main)
        build = [*compiler, *FLAGS, f"-I{emlearn.includedir}", "a.c", "-lm"]
        subprocess.run(build, cwd=directory, check=True)
        done = subprocess.run(command, cwd=directory, check=True, capture_output=True, **settings)
    return done.stdout + done.stderr


def predict_on_host(header, rows):
    found = build_and_run(header, HOST, rows, ["gcc"], ["./a.out"], input=rows.tobytes())
    return np.frombuffer(found, np.uint8)


def measure_flash(header, rows, chip):
    """Return the bytes of code, constants and library beyond an empty program's."""
    ours, empty = (
        build_and_run(
            code, SIZED, rows, ["avr-gcc", f"-mmcu={chip}"], ["avr-size", "a.out"]
        ).split()
        for code in (header, add_classify_function("", "return 0;"))
    )
    return sum(map(int, ours[6:8])) - sum(map(int, empty[6:8]))


def count_avr_cycles(header, rows, chip):
    command = ["simavr", "-m", chip, "-f", "16000000", "a.out"]
    printed = build_and_run(header, AVR, rows, ["avr-gcc", f"-mmcu={chip}"], command, timeout=60)
    return int(re.search(rb"\d{10}", printed)[0]) / len(rows[:N_TIMED])


def count_cortex_m0_instructions(header, rows):
    compiler = ["arm-none-eabi-gcc", "-mcpu=cortex-m0", "-mthumb", "-nostartfiles", "-T", LAYOUT]
    command = "qemu-system-arm -M microbit -nographic -no-reboot -singlestep -d exec,nochain"
    command = [*command.split(), "-kernel", "a.out"]
    trace = build_and_run(
        header, CORTEX, rows, [*compiler, "--specs=nano.specs"], command, input=b""
    )
    return (trace.count(b"Trace") - trace.count(b"] reset")) / len(rows[:N_TIMED])
