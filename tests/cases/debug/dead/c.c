/* A unit with one function counts its lists from that function's address. */
extern volatile int port;
int other(int);
__attribute__((section(".keep"))) int witness = 1;
#line 1000
int dead_alone(int n) { for (int i = 0; i < n; i++) { int seen = other(i); port = other(seen) + seen; } return n; }
