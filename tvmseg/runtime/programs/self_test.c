/* Checks a bundle on test vectors, then times it. reports/self_test.py writes the vectors. */
#include <math.h>
#include <string.h>

#include "calling.h"

#define DLPACK_FLOAT 2

/* One output on one input. */
typedef struct {
  size_t vector, entry, tensor;
  size_t values, open_cells; /* Where in `vectors`. An open cell, a set bit, may have any value. */
  double cell_limit, rms_limit;
} Expected;

#include "expected.h"

__asm__(".section .rodata.vectors,\"a\"\n"
        ".balign 128\n"
        "vectors:\n"
        ".incbin \"vectors.bin\"\n"
        ".previous\n");
extern const char vectors[] __attribute__((visibility("hidden"))); /* The inputs come first. */

static double float_at(const void *values, int bits, size_t cell) {
  if (bits == 16) return ((const __fp16 *)values)[cell];
  return bits == 32 ? ((const float *)values)[cell] : ((const double *)values)[cell];
}

static double error_at(const Tensor *tensor, const char *ours, const char *right, size_t cell) {
  size_t size = tensor->bits / 8;
  if (tensor->dlpack_code != DLPACK_FLOAT)
    return memcmp(ours + cell * size, right + cell * size, size) != 0;
  return fabs(float_at(ours, tensor->bits, cell) - float_at(right, tensor->bits, cell));
}

static int holds(const Expected *expected) {
  const Entry *entry = entries[expected->entry];
  const Tensor *tensor = entry->tensors + expected->tensor;
  void **tensors = tensors_of(expected->entry);
  tensors[0] = (char *)vectors + expected->vector * INPUT_BYTES;
  require(entry->call(tensors, workspace));

  size_t cells = tensor->bytes / (tensor->bits / 8), wrong = 0;
  double squares = 0;
  for (size_t cell = 0; cell < cells; cell++) {
    if (vectors[expected->open_cells + cell / 8] >> cell % 8 & 1) continue;
    double error = error_at(tensor, tensors[expected->tensor], vectors + expected->values, cell);
    wrong += !(error <= expected->cell_limit);
    squares += error * error;
  }
  double rms = sqrt(squares / cells);
  int is_right = !wrong && rms <= expected->rms_limit;
  if (!is_right)
    printf("Vector %zu, %s: %zu of %zu cells are wrong, and the RMS error is %.1e.\n",
           expected->vector + 1, entry->count > 2 ? tensor->label : entry->name, wrong, cells, rms);
  return is_right;
}

static int refuses_bad_input(void) {
  void **tensors = tensors_of(0);
  void *input = tensors[0] = allocate(INPUT_BYTES);
  int is_float = entries[0]->tensors[0].dlpack_code == DLPACK_FLOAT;
  if (is_float) *(float *)input = NAN;
  else if (INVALID_BYTE) *(char *)input = INVALID_BYTE;
  else return 1;
  if (entries[0]->call(tensors, workspace) == INPUT_REFUSED) return 1;
  puts(is_float ? "NaN is not refused." : "An invalid byte is not refused.");
  return 0;
}

static int by_size(const void *a, const void *b) {
  return (*(const float *)a > *(const float *)b) - (*(const float *)a < *(const float *)b);
}

int main(void) {
  require(check_processor());
  int is_right = refuses_bad_input();
  for (size_t n = 0; n < sizeof expected / sizeof *expected; n++) is_right &= holds(expected + n);
  if (!is_right) fail("this processor's results are not the source model's; do not deploy here");
  printf("Passed: code for %s matches its source model on %d test vectors.\n", TARGET, VECTORS);

  static float times[MOST_TIMED_CALLS];
  uint32_t calls = time_calls(vectors, VECTORS, times);
  qsort(times, calls, sizeof *times, by_size);
  printf("Latency: median %.1f us, 99th percentile %.1f us, over %u calls on ",
         times[calls / 2], times[calls * 99 / 100], (unsigned)calls);
  POOL_THREADS > 1 ? printf("up to %d threads.\n", POOL_THREADS) : puts("one thread.");
  puts("If this is an emulator, that time says nothing of a device's.");
  return 0;
}
