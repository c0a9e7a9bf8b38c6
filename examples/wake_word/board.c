/* Start-up for qemu's MPS2 and MPS3 boards. A file on the host stands in for the microphone and
   the code that turns its samples into features. Semihosting reaches that file and the console. */
#include "board.h"

#include <stdint.h>
#include <string.h>

enum { OPEN = 0x01, PRINT = 0x04, READ = 0x06, COMMAND_LINE = 0x15, EXIT = 0x20 };
enum { READ_BINARY = 1, APPLICATION_EXIT = 0x20026 };

extern char data_start[], data_end[], data_in_flash[], bss_start[], bss_end[], stack_top[];
int main(void);

static int stream;

static int ask_host(int request, const void *arguments) {
  register int r0 __asm__("r0") = request;
  register const void *r1 __asm__("r1") = arguments;
  __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
  return r0;
}

bool read_features(void *features, size_t bytes) {
  return ask_host(READ, (uintptr_t[]){stream, (uintptr_t)features, bytes}) == 0;
}

void print(const char *text) { ask_host(PRINT, text); }

void print_number(unsigned number) {
  if (number >= 10) print_number(number / 10);
  print((char[]){'0' + number % 10, 0});
}

static void stop(int status) { ask_host(EXIT, (uintptr_t[]){APPLICATION_EXIT, status}); }

/* The command line is the name of the file. */
static bool open_stream(void) {
  char name[256] = "";
  ask_host(COMMAND_LINE, (uintptr_t[]){(uintptr_t)name, sizeof name});
  stream = ask_host(OPEN, (uintptr_t[]){(uintptr_t)name, READ_BINARY, strlen(name)});
  if (stream < 0) print("cannot open the features; give FEATURES=FILE\n");
  return stream >= 0;
}

void reset(void) {
  *(volatile uint32_t *)0xE000ED88 |= 0xF << 20; /* CPACR: switches on the FPU and Helium. */
#ifdef __ARM_FEATURE_MVE
  *(volatile uint32_t *)0xE000ED14 |= 1 << 19; /* CCR: lets loops run without overhead. */
#endif
  __asm__ volatile("dsb\n isb");
  memcpy(data_start, data_in_flash, data_end - data_start);
  memset(bss_start, 0, bss_end - bss_start);
  stop(open_stream() ? main() : 1);
}

static void fault(void) { stop(2); }

__attribute__((section(".vectors"), used)) static const struct {
  char *stack;
  void (*handlers[3])(void);
} vectors = {stack_top, {reset, fault, fault}};
