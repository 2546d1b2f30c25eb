__thread int initial_exec = 3;
__thread int general __attribute__((aligned(32)));
void __tls_get_addr(void) {}
void __aeabi_read_tp(void) {}
