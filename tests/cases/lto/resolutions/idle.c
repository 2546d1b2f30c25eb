int missing(void);
__attribute__((constructor)) void idle(void) { missing(); }
