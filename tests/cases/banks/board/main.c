// Checks every variable against the same values in flash, and that what must be left alone still has its rubbish.
typedef unsigned char Byte;
extern const volatile Byte settings[], mailbox[];
extern int (*const commands_start[])(int), (*const commands_end[])(int);

#define TWICE(name, size, ...) \
    Byte name[size] = __VA_ARGS__; \
    static const Byte name##_in_flash[size] = __VA_ARGS__
#define TEXT "Each input section lies in one piece, in whichever bank has room for it. "

TWICE(sparse, 3001, {1, 2, 3, [700] = 4, 0, 5, [2998] = 6});
TWICE(words, 1500, TEXT TEXT "and again: " TEXT TEXT TEXT);
TWICE(odd, 7, {9, 8, 7, 6, 5, 4, 3});
TWICE(runs, 4000, {[0 ... 299] = 0xff, [1000 ... 1016] = 17, [3999] = 1});
Byte large[5001], middle[2500], small[3], aligned[64] __attribute__((aligned(64)));
Byte *volatile pointers[] = {sparse, large, runs + 1, small};
volatile int counter = 41, zero;
volatile Byte survivor[5] __attribute__((section(".noinit")));

__attribute__((noinline)) static int equals(const volatile Byte *bytes, const Byte *wanted, unsigned size) {
    while (size--)
        if (bytes[size] != wanted[size]) return 0;
    return 1;
}

__attribute__((noinline)) static int is_all(const volatile Byte *bytes, Byte wanted, unsigned size) {
    while (size--)
        if (bytes[size] != wanted) return 0;
    return 1;
}

// Enough small functions to reach the hole in flash.
#define STEP(name, next, factor) \
    __attribute__((noinline)) int name(int value) { return next(value * factor + zero) - factor * counter + 41 * factor; }
#define SAME(value) (value)
STEP(step0, SAME, 3) STEP(step1, step0, 5) STEP(step2, step1, 7) STEP(step3, step2, 11) STEP(step4, step3, 13)

__attribute__((noinline, section(".fast"))) int in_ram(int value) { return step0(value) + 1; }
int (*volatile chosen)(int) = in_ram;

__attribute__((section(".commands"), used)) static int (*const commands[])(int) = {step0, step1, step4};

#define HOLDS(name) equals(name, name##_in_flash, sizeof name)
#define IS_ALL(name, byte) is_all(name, byte, sizeof name)

int main(void) {
    int sum = 0;
    for (int (*const *command)(int) = commands_start; command != commands_end; command++) sum += (*command)(1);
    return !(HOLDS(sparse) && HOLDS(words) && HOLDS(odd) && HOLDS(runs) && counter == 41 && zero == 0 &&
             IS_ALL(large, 0) && IS_ALL(middle, 0) && IS_ALL(small, 0) && IS_ALL(aligned, 0) &&
             pointers[0] == sparse && pointers[1] == large && pointers[2] == runs + 1 && pointers[3] == small &&
             IS_ALL(survivor, 'U') && is_all(mailbox, 'U', 64) && is_all(settings, 'U', 1024) &&
             sum == 3 + 15 + 15015 && chosen(2) == 7 && in_ram(3) == 10);
}
