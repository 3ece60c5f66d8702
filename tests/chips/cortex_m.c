/* The same for a Cortex-M3, on the LM3S6965 that QEMU emulates. */
#include "rows.h"
#include "sonar.h"

extern unsigned char _data_source, _data, _data_end, _end, _stack;

/* Without threads, errno needs none of newlib's state. */
int *__errno(void)
{
    static int error;
    return &error;
}

static void put(char c) { *(volatile unsigned *)0x4000C000 = (unsigned char)c; }

static __attribute__((noinline)) void predict_all(void)
{
    float x[SONAR_N_COLUMNS];
    unsigned i, j;
    for (i = 0; i < sizeof rows / sizeof rows[0]; i++) {
        for (j = 0; j < SONAR_N_COLUMNS; j++) x[j] = ((const volatile float *)rows[i])[j];
        put((char)('a' + sonar_predict(x)));
    }
}

void reset(void)
{
    volatile unsigned char *cell;
    unsigned i, used;
    for (cell = &_data; cell < &_data_end; cell++) *cell = (&_data_source)[cell - &_data];
    for (cell = &_end; cell < (unsigned char *)__builtin_frame_address(0) - 16; cell++) *cell = 0xA5;
    predict_all();
    for (cell = &_end; *cell == 0xA5;) cell++;
    used = (unsigned)(&_stack - cell);
    put('=');
    for (i = 1000; i; i /= 10) put((char)('0' + used / i % 10));
    put('\n');
    *(volatile unsigned *)0xE000ED0C = 0x05FA0004; /* ask for a reset, which ends QEMU */
    for (;;) continue;
}

__attribute__((section(".vectors"), used)) static const struct {
    unsigned char *stack;
    void (*reset)(void);
} vectors = {&_stack, reset};
