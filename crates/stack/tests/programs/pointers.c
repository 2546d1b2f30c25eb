/* Each case calls `deep` by another kind of pointer, or must be seen not to. The test links one case at a time. */
#include <stddef.h>
#include <stdarg.h>
#include <stdint.h>

#define APART __attribute__((noinline))
typedef int (*action)(int);
void *memcpy(void *, const void *, size_t);
volatile int zero, one = 1;
__attribute__((section(".data.elsewhere"))) volatile action elsewhere;

static int deep(int x) { volatile char room[2000]; room[0] = x; return room[zero] - x; }
static int shallow(int x) { return x & zero; }
static int other(int x) { return x * zero; }

struct node { struct node *next; };
struct job { action run; char name[6]; struct node node; };
struct __attribute__((packed)) packed { char tag; action run; };
struct large { long numbers[9]; action run; };

static const struct { action cheap, dear; } columns[] = {{shallow, other}, {other, deep}, {shallow, shallow}};
static const action table[] = {shallow, other, deep};
static action slots[4];
static struct job jobs[60];
static struct node *head;
static _Alignas(16) char pool[256];
static size_t pool_used;

APART void *take(size_t size) { pool_used += size; return pool + pool_used - size; }
APART int apply(action run) { return run(1); }
APART action choose(int which) { return which ? deep : shallow; }
APART void choose_into(action *into) { *into = deep; }
APART void push(struct node *node) { node->next = head; head = node; }
APART int run_all(void) {
  int sum = 0;
  for (struct node *node = head; node; node = node->next) sum += ((struct job *)((char *)node - offsetof(struct job, node)))->run(1);
  return sum;
}
APART void copy_bytes(volatile void *to, const void *from, size_t size) { while (size--) ((volatile char *)to)[size] = ((const char *)from)[size]; }
APART void pack(struct packed *into, action run) { into->run = run; }
APART int unpack(struct packed *from) { return from->run(1); }
APART int tenth(int a, int b, int c, int d, int e, int f, int g, int h, int i, action run) { return run(a + b + c + d + e + f + g + h + i); }
APART int by_value(struct large large) { return large.run(large.numbers[zero]); }
APART int last_of(int count, ...) {
  va_list list;
  va_start(list, count);
  while (count--) va_arg(list, int);
  action run = va_arg(list, action);
  va_end(list);
  return run(1);
}
APART int untag(uintptr_t tagged) { return ((action)(tagged ^ 0x40 * (uintptr_t)one))(1); }
APART int generic(void (**kept)(void)) { return ((action)*kept)(1); }

int reaches_by_table(void) { return table[one + one](1); }
int reaches_by_biased_table(void) { return table[one * 50 - 48](1); }
int reaches_by_column(void) { return columns[one].dear(1); }
int reaches_by_argument(void) { return apply(shallow) + apply(deep); }
int reaches_by_result(void) { return choose(one)(1); }
int reaches_by_out_parameter(void) { action run = shallow; choose_into(&run); return run(1); }
int reaches_by_variable(void) { slots[one] = deep; __asm__ volatile("" ::: "memory"); return slots[1](1); }
int reaches_by_pool(void) { struct job *job = take(sizeof *job); job->run = deep; push(&job->node); return run_all(); }
int reaches_by_container(void) { struct job job = {deep, "local", {0}}; push(&job.node); return run_all(); }
int reaches_by_memcpy(void) { struct job job = {deep, "copy", {0}}; memcpy(jobs, &job, sizeof job * one); push(&jobs[0].node); return run_all(); }
int reaches_by_bytes(void) { action from = deep, to = shallow; copy_bytes(&to, &from, sizeof to); return to(1); }
int reaches_by_packed(void) { static struct packed packed[2]; pack(&packed[one], choose(one)); return unpack(&packed[one]); }
int reaches_by_stack_argument(void) { return tenth(one, 2, 3, 4, 5, 6, 7, 8, 9, choose(one)); }
int reaches_by_structure_argument(void) { struct large large = {{one}, choose(one)}; return by_value(large); }
int reaches_by_variadic(void) { return last_of(9, 1, 2, 3, 4, 5, 6, 7, 8, 9, deep); }
int reaches_by_variadic_register(void) { return last_of(1, 1, deep); }
int reaches_by_integer(void) { return untag((uintptr_t)choose(one) ^ 0x40 * (uintptr_t)one); }
int reaches_by_cast(void) { static void (*kept)(void); kept = (void (*)(void))choose(one); return generic(&kept); }
int reaches_by_switch(void) {
  switch (one + 3) {
    case 0: return shallow(zero) + 1;
    case 1: return other(zero) + 2;
    case 2: zero = 7; return 3;
    case 3: one = 9; return 4;
    case 4: return apply(deep) * one;
    case 5: return zero * 6;
    case 6: return zero + 7;
    default: return 8;
  }
}

/* So many objects pass through `push` that they escape. */
#define JOB(n) static struct job job##n = {n == 73 ? deep : shallow, "", {0}}; push(&job##n.node);
#define TEN(n) JOB(n##0) JOB(n##1) JOB(n##2) JOB(n##3) JOB(n##4) JOB(n##5) JOB(n##6) JOB(n##7) JOB(n##8) JOB(n##9)
int reaches_by_escape(void) { TEN(1) TEN(2) TEN(3) TEN(4) TEN(5) TEN(6) TEN(7) return run_all(); }

/* The script gathers these, and the walk crosses their input sections. */
__attribute__((used, retain, section("hooks"))) static const action first_hook = shallow, second_hook = deep;
extern const action __start_hooks[], __stop_hooks[];
int reaches_by_section(void) {
  int sum = 0;
  for (const action *hook = __start_hooks; hook < __stop_hooks; hook++) sum += (*hook)(1);
  return sum;
}

int avoids_other_column(void) { return columns[one].cheap(1); }
int avoids_other_variable(void) { elsewhere = deep; slots[one] = shallow; return slots[one](1); }
int avoids_other_argument(void) { elsewhere = deep; return apply(shallow) + apply(other); }
int avoids_other_member(void) { static volatile struct { action cheap, dear; } both = {shallow, deep}; return both.cheap(1); }

/* Armv6-M's division pushes its arguments and its zero handler's address into the same slot. */
APART long long divide(long long a, long long b) { return a / b; }
int avoids_numbers_in_division(void) { return divide(0x1234500012345LL, 0x54321) == zero || divide(one, 0x7654321) != 0; }
