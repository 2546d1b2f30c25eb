int host_add(int, int, int, int), host_negate(int);
static int calls;
int *volatile counter = &calls;
int module_main(void) { return host_negate(host_add(++*counter, 2, 3, 4)); }
