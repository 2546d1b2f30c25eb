int wrapped(void) { return 0; }
