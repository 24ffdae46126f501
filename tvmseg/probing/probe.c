/* Reports on the system that it runs on, as names and texts that each end with a NUL.

   One file is both a program and a TVM module. It imports nothing and has no relocations, so the
   kernel, glibc, musl and Android all load it. program.py writes asked.h. */
#include <asm/unistd.h>
#include <linux/auxvec.h>
#include <linux/fcntl.h>
#include <tvm/ffi/c_api.h>

#include "asked.h"
#include "processor.h"

enum { MOST_CPUS = 256, MOST_CACHES = 4 };

static char report[REPORT_BYTES];
static long used;

static long system_call(long number, long a, long b, long c) {
#if defined(__x86_64__)
  __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c) : "rcx", "r11", "memory");
  return number;
#elif defined(__aarch64__)
  register long n __asm__("x8") = number, x __asm__("x0") = a, y __asm__("x1") = b,
                  z __asm__("x2") = c;
  __asm__ volatile("svc 0" : "+r"(x) : "r"(n), "r"(y), "r"(z) : "memory");
  return x;
#else
  register long n __asm__("r7") = number, x __asm__("r0") = a, y __asm__("r1") = b,
                  z __asm__("r2") = c;
  __asm__ volatile("svc 0" : "+r"(x) : "r"(n), "r"(y), "r"(z) : "memory");
  return x;
#endif
}

/* How many bytes were read: none, if the file is absent. */
static long read_file(const char *path, char *into, long room) {
  long file = system_call(__NR_openat, AT_FDCWD, (long)path, O_RDONLY), size = 0, more;
  if (file < 0) return 0;
  while ((more = system_call(__NR_read, file, (long)(into + size), room - size)) > 0) size += more;
  system_call(__NR_close, file, 0, 0);
  return size;
}

unsigned long getauxval(unsigned long key) {
  unsigned long pairs[256];
  long count = read_file("/proc/self/auxv", (char *)pairs, sizeof pairs) / sizeof *pairs;
  for (long n = 0; n + 1 < count; n += 2)
    if (pairs[n] == key) return pairs[n + 1];
  return 0;
}

static char *with_number(char *text, unsigned number) {
  if (number > 9) text = with_number(text, number / 10);
  *text = '0' + number % 10;
  return text + 1;
}

/* The pattern's # becomes the first number, and its @ the second. */
static const char *spell(const char *pattern, unsigned first, unsigned second) {
  static char text[128];
  char *end = text;
  for (; *pattern; pattern++)
    if (*pattern == '#' || *pattern == '@') end = with_number(end, *pattern == '#' ? first : second);
    else *end++ = *pattern;
  *end = 0;
  return text;
}

static void add(const char *text) {
  while (used < REPORT_BYTES && (report[used++] = *text++)) {}
}

static void add_file(const char *path) {
  long before = used;
  add(path);
  long size = read_file(path, report + used, REPORT_BYTES - used);
  for (long n = used; n < used + size; n++) report[n] = report[n] ? report[n] : ' ';
  used = size ? used + size : before;
  if (size) add("");
}

static void write_report(void) {
  used = 0;
  add("architecture"), add(ARCHITECTURE);
  add("page_bytes"), add(spell("#", getauxval(AT_PAGESZ), 0));
  if (!system_call(__NR_faccessat, AT_FDCWD, (long)"/system/bin/sh", 0))
    add("android"), add("yes");
#define ASK(flag, is_present) \
  if (is_present) add("has " flag), add("yes");
  FLAGS(ASK)
  add_file("/proc/device-tree/model");
#define CPU "/sys/devices/system/cpu/cpu#/"
  for (int cpu = 0; cpu < MOST_CPUS && used < REPORT_BYTES / 2; cpu++) {
    add_file(spell(CPU "cpu_capacity", cpu, 0));
    add_file(spell(CPU "cpufreq/cpuinfo_max_freq", cpu, 0));
    for (int cache = 0; cache < MOST_CACHES; cache++) {
      add_file(spell(CPU "cache/index@/level", cpu, cache));
      add_file(spell(CPU "cache/index@/type", cpu, cache));
      add_file(spell(CPU "cache/index@/size", cpu, cache));
    }
  }
  add_file("/proc/cpuinfo"); /* Last, since a large server's is cut short. */
  while (used < REPORT_BYTES) add("");
}

#if defined(__x86_64__)
__attribute__((force_align_arg_pointer))
#endif
void _start(void) {
  write_report();
  system_call(__NR_write, 1, (long)READY_LINE, sizeof READY_LINE - 1);
  for (long sent = 0, more = 1; sent < REPORT_BYTES && more > 0; sent += more)
    more = system_call(__NR_write, 1, (long)(report + sent), REPORT_BYTES - sent);
  system_call(__NR_exit, 0, 0, 0);
}

/* Its argument is a tensor of REPORT_BYTES bytes. */
__attribute__((visibility("default"))) int __tvm_ffi_probe(void *self, const TVMFFIAny *argument,
                                                           int32_t count, TVMFFIAny *result) {
  const DLTensor *tensor =
      argument->type_index == kTVMFFITensor ? (void *)(argument->v_obj + 1) : argument->v_ptr;
  write_report();
  for (long n = 0; n < REPORT_BYTES; n++) ((char *)tensor->data)[n] = report[n];
  return 0;
}
