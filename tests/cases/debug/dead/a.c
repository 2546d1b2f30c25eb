volatile int port;
int live_data = 1;
int other(int);

__attribute__((noinline)) int kept_twin(int n) { port = n; port = 7; return n + port; }
__attribute__((noinline)) int folded_twin(int n) { port = n; port = 7; return n + port; }

#line 1000
int dead_data[64] = { 1 };

static inline __attribute__((always_inline)) void dead_step(int n) {
    for (int i = 0; i < n; i++) { int seen = other(i); port = seen; port = other(seen) + seen; }
}

int dead_collected(int n) { dead_step(n); n = other(n); dead_step(n + 1); dead_step(n + 2); return other(n) + n; }

__attribute__((section(".text.unwanted"))) int dead_discarded(int n) { dead_step(n); return other(n) + n; }

#line 100
void _start(void) {
    int sum = kept_twin(live_data);
    for (;;) sum += other(folded_twin(sum));
}
