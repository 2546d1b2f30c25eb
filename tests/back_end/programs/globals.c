/* Initialisers, linkage, sections, constructors and thread-locals. */
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

struct node { const char *name; struct node *next; short values[3]; double weight; int (*visit)(void); };
static int first(void) { return 1; }
extern struct node nodes[3];
struct node nodes[3] = {{"one", nodes + 1, {1, -2}, 0.5, first}, {"someone" + 4, &nodes[2], {[2] = 3}}, {"a \"quoted\"\\\n\377", NULL}};
const char *const past_end = (const char *)nodes + sizeof nodes;
uintptr_t as_number = (uintptr_t)&nodes[1].weight + 3;
union { char small; long long large; } either = {.small = 7};
const wchar_t wide[] = L"wide";
char mostly_zero[5000] = {1, [4000] = 2};
_Alignas(128) char aligned = 1;

__thread int counter = 40;
__thread long long zeroed[4];
static __thread struct { char tag; short parts[5]; } local = {1, {2, 3, 4}};

extern int absent __attribute__((weak));
int absent_function(void) __attribute__((weak));
__attribute__((weak)) int replaceable(void) { return 2; }
int also_first(void) __attribute__((alias("first")));
extern struct node also_nodes[3] __attribute__((alias("nodes")));
int renamed __asm__("name.with$signs") = 5;
/* Names that the assembler could take for registers. */
int sp = 6, größe = 7;
__attribute__((noinline)) int a0(void) { return sp++; }

__attribute__((section("registry"), used)) static const int entry = 11, another_entry = 11;
extern const int __start_registry[], __stop_registry[];

__attribute__((constructor(200))) static void later(void) { puts("later"); }
__attribute__((constructor)) static void last(void) { puts("last"); }
__attribute__((constructor(101))) static void early(void) { puts("early"); }

static uintptr_t hide(const void *address) { return *(volatile uintptr_t *)&address; }

int main(void) {
  for (struct node *node = also_nodes; node; node = node->next)
    printf("%s %d %d %g %d\n", node->name, node->values[1], node->values[2], node->weight, node->visit ? node->visit() : 0);
  printf("%d %d\n", (int)(hide(past_end) - hide(nodes)), (int)(as_number - hide(nodes)));
  printf("%d %d %d %d\n", either.small, (int)wide[3], mostly_zero[0] + mostly_zero[4000] + mostly_zero[4999], (int)(hide(&aligned) % 128));
  for (int index = 0; index < 4; index++) zeroed[index] += counter++ + local.parts[index]++, *(int *)hide(&counter) += local.tag;
  printf("%d %lld %lld %d\n", counter, zeroed[0], zeroed[3], local.parts[1]);
  printf("%d %d %d %d %d %d\n", &absent == NULL, absent_function ? absent_function() : -1, replaceable(), also_first(), renamed, größe);
  printf("%d %d\n", (int)(__stop_registry - __start_registry), __start_registry[1]);
  printf("%d\n", a0());
  return 0;
}
