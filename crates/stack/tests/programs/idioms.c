/* Ordinary C that hides a function's address, or a frame, from a simple analysis. Each case is linked alone. */
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#define APART __attribute__((noinline))
#define BARRIER __asm__ volatile("" ::: "memory")
typedef int (*action)(int);
void *memcpy(void *, const void *, size_t);
void *memmove(void *, const void *, size_t);
volatile int zero, one = 1;

static int deep(int x) { volatile char room[2000]; room[0] = x; return room[zero] - x; }
static int shallow(int x) { return x & zero; }
APART action choose(int which) { return which ? deep : shallow; }
APART int apply(action run) { return run(1); }

/* In pieces. */
struct __attribute__((packed)) packed { char tag; action run; };
APART action field_of(struct packed *from) { return from->run; }
APART void set_field(struct packed *into, action run) { into->run = run; }
int reaches_by_packed_result(void) { static struct packed all[2]; set_field(&all[one], choose(one)); return apply(field_of(&all[one])); }

APART action unaligned(const char *from) { action run; __builtin_memcpy(&run, from, sizeof run); return run; }
APART void put_unaligned(char *to, action run) { __builtin_memcpy(to, &run, sizeof run); }
int reaches_by_unaligned_copy(void) { char message[24]; put_unaligned(message + one, choose(one)); return apply(unaligned(message + one)); }

struct __attribute__((packed, aligned(2))) halves { short tag; action run; };
APART action of_halves(struct halves *from) { return from->run; }
int reaches_by_halves(void) { struct halves halves = {1, choose(one)}; return apply(of_halves(&halves)); }

static volatile unsigned char ring[32];
static unsigned ring_in, ring_out;
APART void put_byte(unsigned char byte) { ring[ring_in++ % sizeof ring] = byte; }
APART int get_byte(void) { return ring[ring_out++ % sizeof ring]; }
APART void put_word(uintptr_t word) { for (unsigned at = 0; at < sizeof word; at++) put_byte(word >> 8 * at); }
APART uintptr_t get_word(void) { uintptr_t word = 0; for (unsigned at = 0; at < sizeof word; at++) word |= (uintptr_t)get_byte() << 8 * at; return word; }
int reaches_by_byte_queue(void) { put_word((uintptr_t)choose(one)); return apply((action)get_word()); }
APART void put_all(const void *from, size_t size) { for (const char *at = from; size--;) put_byte(*at++); }
APART void get_all(void *to, size_t size) { for (char *at = to; size--;) *at++ = get_byte(); }
int reaches_by_message_queue(void) {
  struct { char kind; action run; } sent = {1, choose(one)}, received;
  put_all(&sent, sizeof sent), get_all(&received, sizeof received);
  return received.run(1);
}
APART uintptr_t sum_of(const volatile unsigned char *bytes) { return bytes[0] + (bytes[1] << 8) + (bytes[2] << 16) + ((uintptr_t)bytes[3] << 24); }
int reaches_by_added_bytes(void) { put_word((uintptr_t)choose(one)); return apply((action)sum_of(ring)); }
APART void swap(void *left, void *right, size_t size) { for (char *a = left, *b = right, kept; size--; a++, b++) kept = *a, *a = *b, *b = kept; }
int reaches_by_swap(void) { action both[] = {shallow, deep}; swap(both, both + 1, sizeof *both * one); return both[0](1); }

/* As another type. */
union either { action run; double real; float single; long long wide; char bytes[8]; };
APART union either through_union(union either from) { union either to; to.wide = from.wide; return to; }
int reaches_by_union(void) { union either it = {.run = choose(one)}; return through_union(it).run(1); }
APART double through_double(double real) { BARRIER; return real; }
int reaches_by_double(void) { union either it = {.wide = 0}; it.run = choose(one); it.real = through_double(it.real); return it.run(1); }
APART unsigned long long boxed(action run, unsigned tag) { return (unsigned long long)(uintptr_t)run << 8 | tag; }
APART action unboxed(unsigned long long box) { return (action)(uintptr_t)(box >> 8); }
int reaches_by_box(void) { return apply(unboxed(boxed(choose(one), one))); }
static struct { uintptr_t flags : 1, address : 8 * sizeof(uintptr_t) - 1; } volatile bits;
APART action of_bits(void) { return (action)(uintptr_t)bits.address; }
int reaches_by_bit_field(void) { bits.address = (uintptr_t)choose(one); return apply(of_bits()); }
APART action select(uintptr_t mask, action a, action b) { return (action)((uintptr_t)a & mask | (uintptr_t)b & ~mask); }
int reaches_by_mask(void) { return apply(select(-(uintptr_t)zero, shallow, choose(one))); }
static volatile uintptr_t complement;
int reaches_by_complement(void) { complement = ~(uintptr_t)choose(one); return apply((action)~complement); }
APART int with_context(void *context) { return ((action)context)(1); }
int reaches_by_context(void) { static int (*volatile call)(void *) = with_context; return call((void *)choose(one)); }

/* By way of other registers and instructions. */
struct many { action run[12]; };
APART void assign(struct many *to, const struct many *from) { *to = *from; }
int reaches_by_assignment(void) { struct many from = {{[7] = deep}}, to; assign(&to, &from); return to.run[7](1); }
APART struct many fill(action run) { struct many all; for (int at = 0; at < 12; at++) all.run[at] = run; return all; }
int reaches_by_returned_structure(void) { return fill(choose(one)).run[one](1); }
struct pair { long number; action run; };
APART struct pair pair_of(action run) { return (struct pair){one, run}; }
int reaches_by_pair(void) { return pair_of(choose(one)).run(1); }
int reaches_by_memmove(void) { static action queue[4]; queue[3] = choose(one); memmove(queue, queue + 3, sizeof *queue * one); return queue[0](1); }
#ifndef __ARM_ARCH_6M__
static action shared;
APART action exchange(action run) { return __atomic_exchange_n(&shared, run, __ATOMIC_SEQ_CST); }
APART void publish(action run) { action none = 0; __atomic_compare_exchange_n(&shared, &none, run, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST); }
#else
static volatile action shared;
APART action exchange(action run) { action old = shared; shared = run; return old; }
APART void publish(action run) { shared = run; }
#endif
int reaches_by_atomics(void) { publish(choose(one)); return apply(exchange(shallow)); }
APART int from_list(va_list list) { va_arg(list, int); va_arg(list, double); va_arg(list, long long); return va_arg(list, action)(1); }
APART int forward(int count, ...) { va_list list; va_start(list, count); count = from_list(list); va_end(list); return count; }
int reaches_by_forwarded_list(void) { return forward(1, 1, 0.0, 3LL, deep, 0); }
APART int last(long a, long b, long c, long d, long e, long f, long g, long h, action i, action j) { return j(a + b + c + d + e + f + g + h) * !!i; }
APART int crossed(long a, long b, long c, long d, long e, long f, long g, long h, action i, action j) { return last(a, b, c, d, e, f, g, h, j, i); }
int reaches_by_tail_call(void) { return crossed(one, one, one, one, one, one, one, one, choose(one), choose(zero)); }
APART int after_varying(struct many many, action run, ...) { return run(!many.run[zero]); }
int reaches_by_split_structure(void) { struct many many = {{0}}; return after_varying(many, choose(one), 1); }

/* Through data. */
typedef struct state state;
struct state { state (*next)(void); };
static state done(void) { return (state){0}; }
static state busy(void) { volatile char room[2000]; room[0] = 0; return (state){room[zero] ? busy : done}; }
static state idle(void) { return (state){one ? busy : idle}; }
int reaches_by_states(void) { for (state now = {idle}; now.next;) now = now.next(); return 0; }
const struct command { char name[5]; action run; } commands[] = {{"a", shallow}, {"b", shallow}, {"c", deep}, {"", 0}};
APART const struct command *find(const struct command *end, char name) { while ((--end)->name[0] != name) {} return end; }
int reaches_by_walking_down(void) { return find(commands + 4, 'b' + one)->run(1); }
static struct slot { int key; action run; } slots[8];
APART int index_of(struct slot *slot) { return slot - slots; }
int reaches_by_index(void) { slots[one].run = deep; return slots[index_of(slots + one)].run(1); }
static char arena[256];
APART void *aligned(void *at) { return (void *)(((uintptr_t)at + 15) / 16 * 16); }
int reaches_by_aligned_pointer(void) { *(action *)aligned(arena + one) = choose(one); BARRIER; return (*(action *)aligned(arena + 2 * one - 1))(1); }
#ifdef __ARM_ARCH_6M__ /* A pointer is not followed through a library's division. */
APART void *rounded(void *at, uintptr_t unit) { return (void *)(((uintptr_t)at + unit - 1) & -unit); }
#else
APART void *rounded(void *at, uintptr_t unit) { return (void *)(((uintptr_t)at + unit - 1) / unit * unit); }
#endif
int reaches_by_rounded_pointer(void) { *(action *)rounded(arena, 16 * one) = choose(one); BARRIER; return (*(action *)rounded(arena, 16 * one))(1); }
APART void *padded(void *at, uintptr_t unit) { return (char *)at + (unit - (uintptr_t)at % unit) % unit; }
int reaches_by_padded_pointer(void) { *(action *)padded(arena, 16 * one) = choose(one); BARRIER; return (*(action *)padded(arena, 16 * one))(1); }
struct link { uintptr_t both; action run; };
APART struct link *beyond(struct link *from, struct link *at) { return (struct link *)(at->both ^ (uintptr_t)from); }
int reaches_by_xor_list(void) { struct link a = {0, shallow}, c = {0, deep}, b = {(uintptr_t)&a ^ (uintptr_t)&c, shallow}; return beyond(&a, &b)->run(1); }
struct relative { intptr_t distance; };
APART void aim(struct relative *from, void *to) { from->distance = (uintptr_t)to - (uintptr_t)from; }
APART void *follow(struct relative *from) { return (void *)((uintptr_t)from + from->distance); }
int reaches_by_relative_pointer(void) { static struct relative from; action run = choose(one); aim(&from, &run); return (*(action *)follow(&from))(1); }
APART void *untagged(uintptr_t tagged) { return (void *)(tagged & ~(uintptr_t)3); }
int reaches_by_tagged_pointer(void) { struct pair pair = {1, choose(one)}; return ((struct pair *)untagged((uintptr_t)&pair + 2 * one))->run(1); }
static uint16_t volatile handle;
int reaches_by_handle(void) { slots[3].run = deep; handle = (char *)&slots[3 * one] - (char *)slots; return ((struct slot *)((char *)slots + handle))->run(1); }

/* Control flow and frames. */
int fallback(int x) { return deep(x); }
int weak_hook(int) __attribute__((weak, alias("fallback")));
int absent(int) __attribute__((weak));
int reaches_by_weak_alias(void) { return (absent ? absent(1) : 0) + apply(weak_hook); }
int reaches_by_computed_goto(void) {
  static const void *const steps[] = {&&first, &&second, &&third};
  action run = shallow;
  goto *steps[zero];
first: run = choose(one); goto *steps[one];
second: BARRIER; goto *steps[one + one];
third: return run(1);
}
APART action by_switch(int which) {
  switch (which) {
    case 0: zero = 0; return shallow;
    case 1: one = 1; return 0;
    case 2: return one ? shallow : 0;
    case 3: zero = zero; return deep;
    case 4: one = one; return shallow;
    case 6: zero = 0, one = 1; return 0;
    case 7: return zero ? shallow : 0;
  }
  return 0;
}
int reaches_by_leaf_switch(void) { return apply(by_switch(one + 2)); }
APART void touch(volatile char *room) { room[0] = 0; }
int reaches_by_aligned_frame(void) { _Alignas(256) volatile char room[2000]; touch(room); return room[0]; }
int reaches_by_large_frame(void) { volatile char room[70001]; touch(room); return room[0]; }
APART float mix(float a, float b) { return a * b + one; }
int reaches_by_saved_floats(void) { float a = one, b = mix(a, a), c = mix(a, b), d = mix(b, c), e = mix(c, d); return deep(1) + (mix(e, a + b + c + d) == 0); }
static void finish(action *run) { (*run)(1); }
int reaches_by_cleanup(void) { __attribute__((cleanup(finish))) action run = choose(one); return 0; }

/* These may go without a bound, but must not get one that is too low. */
int hides_in_array_of_variable_length(void) { volatile char room[2000 * one]; touch(room); return room[0]; }
int hides_in_alloca_in_loop(void) { for (int round = 0; round < 20 * one; round++) touch(__builtin_alloca(100)); return 0; }
APART action moved(action run, intptr_t distance) { return (action)((intptr_t)run + distance); }
int hides_in_added_distance(void) { return apply(moved(choose(one), zero)); }
static volatile intptr_t scrambled;
APART action unscrambled(void) { return (action)(scrambled - 12344); }
int hides_in_added_constant(void) { scrambled = (intptr_t)choose(one) + 12344; return apply(unscrambled()); }
APART action negated(void) { return (action)-scrambled; }
int hides_in_negation(void) { scrambled = -(intptr_t)choose(one); return apply(negated()); }
static volatile uint16_t low_half, high_half;
APART action joined(void) { return (action)(low_half | (uintptr_t)high_half << 16); }
int hides_in_two_variables(void) { uintptr_t run = (uintptr_t)choose(one); low_half = run, high_half = run >> 16; return apply(joined()); }
