int listed(void) { return 1; }
