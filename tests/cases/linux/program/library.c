/* A library with one of each thing that crosses a module's boundary. */
#include <stdlib.h>

int counter = 40;
extern int counter_alias __attribute__((alias("counter")));
const int table[3] = {1, 2, 3};
int *counter_pointer = &counter_alias;
const int *last_entry = &table[2];
__thread int shared_local = 7;
static __thread int own_first = 1, own_second = 2;
__attribute__((tls_model("initial-exec"))) static __thread long fixed_local = 3;
static int is_ready;

__attribute__((constructor)) static void start(void) { is_ready = 1; }
__attribute__((weak)) int overridden(void) { return 1; }
int call_overridden(void) { return overridden(); }
int bump(void) { return ++counter_alias * is_ready; }
void *address_of_bump(void) { return bump; }
int sum_locals(void) { return shared_local++ + own_first++ + own_second++ + fixed_local++; }

#ifndef NO_INDIRECT
static int chosen(void) { return 9; }
static void *choose(void) { return chosen; }
int indirect(void) __attribute__((ifunc("choose")));
static int own_indirect(void) __attribute__((ifunc("choose")));
int call_indirect(void) { return indirect() + own_indirect(); }
#else
/* RISC-V's glibc runs resolvers in a static program only from 2.39 on. */
int indirect(void) { return 9; }
int call_indirect(void) { return 18; }
#endif
