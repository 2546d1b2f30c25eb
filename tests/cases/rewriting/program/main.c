// Compiled as C and as C++. Each function has something in it that a moved instruction could break.
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define APART __attribute__((noinline))
volatile int witness;

APART int innermost(int depth, int total) {
    witness = depth; // STOP
    witness += total;
    witness *= 3;
    return witness;
}

APART int descend(int depth, int total) {
    volatile char room[40];
    room[depth] = (char)total;
    int below = depth == 0 ? innermost(depth, total) : descend(depth - 1, total + depth);
    return below + room[depth];
}

APART int through_table(int choice, int value) {
    switch (choice) {
    case 0: return value + 0x1234567;
    case 1: return value * 77;
    case 2: witness = value; return 5;
    case 3: return descend(0, value);
    case 4: return value >> 3;
    case 5: witness ^= value; return witness;
    case 6: return value / 7;
    case 7: return -value;
    default: return 0x7654321;
    }
}

APART int through_labels(int count) {
    static void *const steps[] = {&&add, &&scale, &&add, &&done};
    int value = 1, next = 0;
    goto *steps[next++];
add:
    value += count;
    goto *steps[next++];
scale:
    value *= 9;
    goto *steps[next++];
done:
    return value;
}

APART double mean(int count, ...) {
    va_list numbers;
    double sum = 0.125;
    va_start(numbers, count);
    for (int index = 0; index < count; index++) sum += va_arg(numbers, double);
    va_end(numbers);
    return sum / count;
}

static int by_value(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }

#ifdef __cplusplus
#include <stdexcept>
#include <vector>

struct Guard {
    int number;
    virtual ~Guard() { printf("leaving %d\n", number); }
};

APART static int element(const std::vector<int> &list, size_t index, int depth) {
    Guard guard;
    guard.number = depth;
    return depth == 0 ? list.at(index) : element(list, index, depth - 1) + 1;
}

APART static void throw_and_catch() {
    try {
        printf("%d\n", element({4, 5}, 1, 1));
        element({4, 5}, 2, 2);
    } catch (const std::bad_alloc &) {
        puts("the wrong handler");
    } catch (const std::out_of_range &) {
        puts("caught the library's exception");
    }
    try {
        throw through_labels(2);
    } catch (int number) {
        printf("caught %d\n", number);
    }
}
#endif

int main(void) {
    int results[9];
    printf("%d\n", descend(3, 100));
    for (int choice = 0; choice < 9; choice++) results[choice] = through_table(choice, 1000 + choice);
    qsort(results, 9, sizeof *results, by_value);
    for (int index = 0; index < 9; index++) printf("%d ", results[index]);
    printf("%d %d\n", through_labels(4), (int)(1000 * mean(3, 1.5, 2.25, 1e3)));
#ifdef __cplusplus
    throw_and_catch();
#endif
    puts("the end");
    exit(0);
}
