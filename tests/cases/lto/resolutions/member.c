int initialised = 1;
int member(void) { return 1; }
