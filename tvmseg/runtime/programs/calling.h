/* What the static programs share: a bundle's memory, and timing its calls. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "entries.h"

#define MOST_TIMED_CALLS 8192
#define LEAST_TIMED_CALLS 3

static _Alignas(WORKSPACE_ALIGNMENT) char workspace[WORKSPACE_BYTES];

static _Noreturn void fail(const char *message) {
  fprintf(stderr, "error: %s\n", message);
  exit(1);
}

static void require(int status) {
  char text[MESSAGE_BYTES];
  if (status) fail(message_of(status, text));
}

static void *allocate(size_t bytes) {
  void *memory = calloc(bytes, 1);
  if (!memory) fail("the board is out of memory; use a smaller model");
  return memory;
}

/* The entry's outputs, behind a place for the input. They last as long as the program. */
static void **tensors_of(size_t entry) {
  static void *tensors[ENTRY_COUNT][MOST_TENSORS];
  for (int n = 1; n < entries[entry]->count; n++)
    if (!tensors[entry][n]) tensors[entry][n] = allocate(entries[entry]->tensors[n].bytes);
  return tensors[entry];
}

static double microseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1e6 + now.tv_nsec / 1e3;
}

/* Calls `run` for about a second, each time on the next input. Returns how many `times` it took. */
static uint32_t time_calls(const char *inputs, uint32_t count, float *times) {
  void **tensors = tensors_of(0);
  double deadline = microseconds() + 1e6;
  for (int32_t call = -1;; call++) { /* The first call only fills the caches. */
    tensors[0] = (char *)inputs + (size_t)((call + 1) % count) * INPUT_BYTES;
    double start = microseconds();
    int status = entries[0]->call(tensors, workspace);
    double end = microseconds();
    require(status);
    if (call >= 0) times[call] = end - start;
    if (call + 1 == MOST_TIMED_CALLS || (call + 1 >= LEAST_TIMED_CALLS && end > deadline))
      return call + 1;
  }
}
