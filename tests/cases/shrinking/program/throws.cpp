// The calls that throw end runs that several functions share, with and without something to clean up.
#include <stdio.h>
#include <stdlib.h>

#include <stdexcept>
#include <vector>

#define APART __attribute__((noinline, noipa))
static std::vector<int> *list;

struct Guard {
    int number;
    ~Guard() { printf("leaving %d\n", number); }
};

APART int look_up(unsigned index, int added) { return list->at(index) + added; }

#define LOOK_UP(v) look_up((v[0] ^ v[1] << 3) + (v[2] >> 2) - v[3], v[1] * 5 + (v[2] & 12))

template <int number> APART int bare(volatile int *v) { return LOOK_UP(v) + number; }

template <int number> APART int guarded(volatile int *v) {
    Guard guard{number};
    return LOOK_UP(v) + bare<number>(v + 1);
}

template <int number> void attempt(volatile int *v) {
    try {
        printf("%d\n", guarded<number>(v));
    } catch (const std::out_of_range &) {
        printf("caught %d\n", number);
    }
}

int main() {
    volatile int values[] = {1, 0, 0, 0, 0, -9, 0, 0, 0};
    list = new std::vector<int>{4, 5};
    attempt<1>(values);
    attempt<2>(values + 1);
    attempt<3>(values + 2);
    exit(0);
}
