/* Calls net() once for each set of inputs in the file "in". For each call, the file "out" gets a
   report and the outputs. "calls.h" says what the arguments are, and where the board's timer is. */
#include "net.h"

#define STACK_WORDS 16384
#define PAINT 0x7E57AB1Eu
#define FENCE_BYTES 64
#define JUNK 0xA5

static _Alignas(16) unsigned char arena[NET_ARENA_BYTES + FENCE_BYTES];
static _Alignas(16) uint32_t stack[STACK_WORDS];
static struct { uint32_t status, ticks, stack_bytes, overran; } report;

#ifdef __riscv /* A Linux process, whose standard streams are the files. */
static int request(int number, int first, const void *data, int size) {
  register int a0 __asm__("a0") = first, a2 __asm__("a2") = size, a7 __asm__("a7") = number;
  register const void *a1 __asm__("a1") = data;
  __asm__ volatile("ecall" : "+r"(a0) : "r"(a1), "r"(a2), "r"(a7) : "memory");
  return a0;
}
static void open_files(void) {}
static int receive(void *data, int size) { return request(63, 0, data, size) == size; }
static void send(const void *data, int size) { request(64, 1, data, size); }
static void stop(int status) { request(93, status, 0, 0); }
#define READ_STACK_POINTER "mv %0, sp"
#else /* Bare metal, with Arm's semihosting. */
static int request(int number, int first, const void *data, int size) {
  volatile uintptr_t words[3];
  words[0] = first, words[1] = (uintptr_t)data, words[2] = size;
  register int r0 __asm__("r0") = number;
  register volatile void *r1 __asm__("r1") = words;
  __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
  return r0;
}
static int in, out;
static void open_files(void) {
  in = request(1, (int)"in", (void *)1, 2);
  out = request(1, (int)"out", (void *)5, 3);
}
static int receive(void *data, int size) { return request(6, in, data, size) == 0; }
static void send(const void *data, int size) { request(5, out, data, size); }
static void stop(int status) { request(0x20, 0x20026, (void *)status, 0); }
#define READ_STACK_POINTER "mov %0, sp"
#endif

#include "calls.h"

__attribute__((noinline)) static void measure_call(void) {
  volatile uint32_t *top, *word;
  __asm__ volatile(READ_STACK_POINTER : "=r"(top));
  for (word = stack; word < top; word++) *word = PAINT;
  uint32_t before = TIMER;
  report.status = CALL_NET;
  report.ticks = TIMER - before;
  for (word = stack; word < top && *word == PAINT; word++) continue;
  report.stack_bytes = sizeof *word * (top - word);
}

__attribute__((used, noinline)) static void run(void) {
  open_files();
  RESET_STATE;
  for (;;) {
    for (unsigned i = 0; i < sizeof arena; i++) arena[i] = JUNK;
    if (!(RECEIVE_INPUTS)) stop(0);
    measure_call();
    for (unsigned i = NET_ARENA_BYTES; i < sizeof arena; i++) report.overran |= arena[i] != JUNK;
    send(&report, sizeof report);
    SEND_OUTPUTS;
  }
}

#ifdef __riscv
void start(void) { __asm__ volatile("mv sp, %0\n j run" ::"r"(stack + STACK_WORDS)); }
#else
void start(void) {
  *(volatile uint32_t *)0xE000ED88 = COPROCESSORS;
  *(volatile uint32_t *)0xE000ED14 |= CONFIGURATION;
  __asm__ volatile("dsb\n isb");
  run();
}
static void fault(void) { stop(99); }
__attribute__((section(".vectors"), used)) const void *const vectors[] = {stack + STACK_WORDS, start,
                                                                          fault, fault};
#endif
