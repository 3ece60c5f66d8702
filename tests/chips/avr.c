/* Prints the label of each row on the serial port, and then the deepest that the stack got. */
#include <avr/interrupt.h>
#include <avr/io.h>
#include <avr/sleep.h>
#include <stdlib.h>

#include "rows.h"
#include "sonar.h"

extern unsigned char _end;

static void put(char c)
{
    loop_until_bit_is_set(UCSR0A, UDRE0);
    UDR0 = (unsigned char)c;
}

int main(void)
{
    float x[SONAR_N_COLUMNS];
    unsigned char *cell;
    unsigned i, j, used;
    UCSR0B = 1 << TXEN0;
    for (cell = &_end; cell < (unsigned char *)SP - 8; cell++) *(volatile unsigned char *)cell = 0xA5;
    for (i = 0; i < sizeof rows / sizeof rows[0]; i++) {
        for (j = 0; j < SONAR_N_COLUMNS; j++) x[j] = SONAR_READ(float, rows, [i][j]);
        put((char)('a' + sonar_predict(x)));
    }
    for (cell = &_end; *cell == 0xA5;) cell++;
    used = RAMEND + 1 - (unsigned)cell;
    put('=');
    for (i = 1000; i; i /= 10) put((char)('0' + used / i % 10));
    put('\n');
    cli();
    SMCR = 1;
    sleep_cpu();
    return 0;
}
