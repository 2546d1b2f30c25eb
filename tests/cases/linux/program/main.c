#include <assert.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

extern int counter, *counter_pointer;
extern const int table[3], *last_entry;
extern __thread int shared_local;
extern char **environ, __ehdr_start[], _end[];
extern const int __start_numbers[], __stop_numbers[];
int bump(void), sum_locals(void), call_overridden(void), indirect(void), call_indirect(void);
void *address_of_bump(void);
__attribute__((weak)) int absent(void);

__attribute__((used, section("numbers"))) static const int number = 5;
__thread int mine = 11;
size_t (*volatile measure)(const char *) = strlen;
const void *volatile addresses[] = {__start_numbers, _end, absent, &table[1]};

int overridden(void) { return 2; }

static void *in_thread(void *unused) {
    assert(mine == 11 && shared_local == 7 && sum_locals() == 13 && sum_locals() == 17);
    return &mine;
}

int main(void) {
    assert(bump() == 41 && counter == 41 && counter_pointer == &counter);
    assert(last_entry == &table[2] && *last_entry == 3 && addresses[3] == &table[1]);
    assert(address_of_bump() == bump && call_overridden() == 2 && !absent && !addresses[2]);
    assert(indirect() == 9 && call_indirect() == 18);
    assert(measure == strlen && measure("four") == 4);
    assert(__stop_numbers - __start_numbers == 1 && *__start_numbers == 5);
    assert(addresses[0] == __start_numbers && addresses[1] == _end && !memcmp(__ehdr_start, "\177ELF", 4));
    assert(!fopen("/no/such/file", "r") && errno == ENOENT);
    clearenv();
    setenv("A", "b", 1);
    assert(!strcmp(environ[0], "A=b"));
    mine++, shared_local++;
    assert(sum_locals() == 14);
    pthread_t thread;
    void *theirs;
    assert(!pthread_create(&thread, 0, in_thread, 0) && !pthread_join(thread, &theirs) && theirs != &mine);
    return fputs("done\n", stdout) < 0;
}
