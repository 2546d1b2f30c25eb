// Functions that share their prologues, their epilogues and much in between. The file includes itself to repeat them.
#ifndef NAME
#include <stdarg.h>
#include <stdlib.h>

#define APART __attribute__((noinline))
volatile unsigned cells[8] = {3, 1, 4, 1, 5, 9, 2, 6};

APART unsigned note(unsigned value) { return cells[value & 7] + value; }

#define NUMBER 1
#define NAME(name) name##_1
#include "stepping.c"
#define NUMBER 2
#define NAME(name) name##_2
#include "stepping.c"
#define NUMBER 3
#define NAME(name) name##_3
#include "stepping.c"

int main(void) {
    cells[0] = cells[0] ? outer_2(7, 8) : outer_1(5, 6) + outer_3(9, 10);
    exit(0);
}
#else
APART unsigned NAME(leaf)(unsigned first, unsigned second) {
    unsigned mixed = first * 5 + (second << 3) + cells[1];
    cells[2] ^= mixed >> 2;
    cells[3] += mixed ^ cells[4];
    return mixed + NUMBER;
}

APART unsigned NAME(variadic)(unsigned count, ...) {
    va_list more;
    va_start(more, count);
    unsigned sum = note(va_arg(more, unsigned)) + NUMBER;
    sum += note(va_arg(more, unsigned) + count);
    va_end(more);
    return sum;
}

APART unsigned NAME(growing)(unsigned count) {
    volatile unsigned room[count];
    room[0] = note(count + NUMBER);
    cells[2] ^= room[0] >> 2;
    return note(room[0]) + 1;
}

APART unsigned NAME(passing)(unsigned value) {
    unsigned kept = note(value + NUMBER);
    cells[5] += note(kept) ^ cells[6];
    cells[6] -= kept << 4;
    return note(kept + value);
}

APART unsigned NAME(outer)(unsigned first, unsigned second) {
    volatile unsigned room[4 * NUMBER];
    unsigned one = NAME(leaf)(first, second);
    unsigned two = NAME(variadic)(2, one, second);
    room[1] = cells[7] + (one ^ two << 3);
    cells[7] -= room[1] >> 5;
    unsigned three = NAME(growing)(first);
    unsigned four = NAME(passing)(three);
    room[2] = note(one + two) + note(three + four);
    return room[1] + room[2] + one + two + three + four + first + second;
}
#undef NAME
#undef NUMBER
#endif
