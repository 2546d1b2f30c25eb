#include <cassert>
#include <cstdio>

int one = 1, two = 2;

extern "C" {
int first(int x) { return x * 7 + one; }
int second(int x) { return x * 7 + one; }
int pong(int x);
int ping(int x) { return x ? pong(x - 1) + 2 : 0; }
int pong(int x) { return x ? ping(x - 1) + 2 : 0; }
int taken(int x) { return x + 3; }
int also_taken(int x) { return x + 3; }
int reads_one() { return one; }
int reads_two() { return two; }
int calls_one() { return reads_one() + 1; }
int calls_two() { return reads_two() + 1; }
void fail() { if (one) throw 1; }
void catches_int() { try { fail(); } catch (int) {} }
void catches_long() { try { fail(); } catch (long) {} }
}

int (*volatile pointers[])(int) = {taken, also_taken};

int main(int count, char **) {
    assert(first(one) == 8 && second(two) == 15 && ping(two) == 4 && pong(one) == 2);
    assert(calls_one() == 2 && calls_two() == 3 && (pointers[0] != pointers[1]) == (count > 1));
    catches_int();
    try { catches_long(); } catch (int) { std::puts("done"); }
}
