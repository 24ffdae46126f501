/* How code asks its processor for instruction sets. Hexagon's user mode has no way to. */
#if defined(__x86_64__)
#include <cpuid.h>

enum { EAX, EBX, ECX, EDX };
/* The registers that the system must save, as bits of XCR0. */
enum { GENERAL = 0, YMM = 0x6, ZMM = 0xe6, APX = 0x80000 };

static inline unsigned cpuid(unsigned leaf, unsigned subleaf, int word) {
  unsigned words[4] = {0};
  __get_cpuid_count(leaf, subleaf, words + EAX, words + EBX, words + ECX, words + EDX);
  return words[word];
}

static inline int system_saves(unsigned registers) {
  unsigned saved = 0, high;
  if (cpuid(1, 0, ECX) & bit_OSXSAVE) __asm__ volatile("xgetbv" : "=a"(saved), "=d"(high) : "c"(0));
  return (saved & registers) == registers;
}
#elif defined(__aarch64__) || defined(__arm__)
#include <asm/hwcap.h>
#include <linux/auxvec.h>

unsigned long getauxval(unsigned long);
#endif
