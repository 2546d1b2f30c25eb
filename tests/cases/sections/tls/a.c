/* One variable for each access model. */
__thread int local_exec __attribute__((tls_model("local-exec"))) = 1;
extern __thread int initial_exec __attribute__((tls_model("initial-exec")));
extern __thread int general __attribute__((tls_model("global-dynamic")));
static __thread int local_one __attribute__((tls_model("local-dynamic"))) = 2;
static __thread int local_two __attribute__((tls_model("local-dynamic")));

#if MODEL == 1
int _start(void) { return local_exec++; }
#elif MODEL == 2
int _start(void) { return initial_exec++; }
#elif MODEL == 3
int _start(void) { return general++; }
#else
int _start(void) { return local_one++ + local_two++; }
#endif
