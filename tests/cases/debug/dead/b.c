extern volatile int port;
int other(int n) { return n * port; }
