/* A Hexagon program with no C library and no heap: one float32 grid in, its mask out.

     tvmseg compile --target hexagon --out build/dsp
     python -m ziglang cc -target hexagon-freestanding -mcpu=hexagonv66 -O2 -ffreestanding \
       -I build/dsp -c examples/hexagon/segment.c -o build/segment.o
     python -m ziglang ld.lld -static build/segment.o build/dsp/libmodel.a -o build/segment
     qemu-hexagon -cpu v67 build/segment < grid.raw > mask.raw

   NumPy's `tofile` writes such a grid. The exit code is the model's status, or 100 if the grid is
   short or the mask cannot be written. Only `system_call` depends on Linux, which QEMU imitates. */
#include <stddef.h>

#include "model.h"

enum { READ = 63, WRITE = 64, EXIT = 93, TRANSFER_FAILED = 100 };

static _Alignas(TVMSEG_WORKSPACE_ALIGNMENT) char workspace[TVMSEG_WORKSPACE_BYTES];
static float grid[TVMSEG_INPUT_ELEMENTS];
static TVMSEG_OUTPUT_TYPE mask[TVMSEG_OUTPUT_ELEMENTS];

/* These three are all that libmodel.a asks for. Faster ones make the model faster. */
void *memset(void *to, int value, size_t bytes) {
  while (bytes--) ((char *)to)[bytes] = value;
  return to;
}

void *memcpy(void *to, const void *from, size_t bytes) {
  for (size_t n = 0; n < bytes; n++) ((char *)to)[n] = ((const char *)from)[n];
  return to;
}

void *memmove(void *to, const void *from, size_t bytes) {
  if ((uintptr_t)to <= (uintptr_t)from) return memcpy(to, from, bytes);
  while (bytes--) ((char *)to)[bytes] = ((const char *)from)[bytes];
  return to;
}

static long system_call(long number, long first, void *data, size_t bytes) {
  register long r6 __asm__("r6") = number, r0 __asm__("r0") = first;
  register long r1 __asm__("r1") = (long)data, r2 __asm__("r2") = bytes;
  __asm__ volatile("trap0(#1)" : "+r"(r0) : "r"(r6), "r"(r1), "r"(r2) : "memory");
  return r0;
}

static void transfer(long direction, long file, void *data, size_t bytes) {
  for (size_t done = 0; done < bytes;) {
    long more = system_call(direction, file, (char *)data + done, bytes - done);
    if (more <= 0) system_call(EXIT, TRANSFER_FAILED, NULL, 0);
    done += more;
  }
}

void _start(void) {
  transfer(READ, 0, grid, sizeof grid);
  int status = tvmseg_run(grid, mask, workspace);
  if (status == TVMSEG_OK) transfer(WRITE, 1, mask, sizeof mask);
  system_call(EXIT, status, NULL, 0);
}
