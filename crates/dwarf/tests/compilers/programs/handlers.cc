// Inlining, scopes, variables that move between registers, early returns, clean-ups and handlers.

int step(int);
void stop(const char *) __attribute__((noreturn, cold));

struct Guard {
    int id;
    explicit Guard(int id) : id(step(id)) {}
    ~Guard() { step(-id); }
};

static inline int mix(int a, int b) {
    int sum = a * 31;
    for (int i = 0; i < b; i++) {
        int next = step(sum + i);
        if (next < 0) return i;
        sum ^= next;
    }
    return sum;
}

int loops(const int *values, int count) {
    int total = 0;
    if (!values) stop("no values");
    for (int i = 0; i < count; i++) {
        int value = mix(values[i], i);
        if (value == 7) goto out;
        total += mix(value, total & 3);
    }
    return step(total);
out:
    return -total;
}

int handlers(int seed) {
    Guard outer(seed);
    try {
        Guard inner(seed + 1);
        if (step(inner.id) == 3) throw seed;
        seed = mix(seed, 4);
    } catch (int thrown) {
        return step(thrown);
    } catch (const char *text) {
        return *text;
    } catch (...) {
        throw;
    }
    return seed;
}

int clean_ups(int count) {
    volatile int buffer[count + 1];
    Guard first(count), second(step(count));
    buffer[0] = step(first.id + second.id);
    return buffer[0];
}

int never_throws(int value) noexcept { return step(value) + 1; }

__attribute__((section(".text.elsewhere"))) int elsewhere(int value) { return mix(value, value) + step(value); }
