/* Serves a bundle on standard input and output, under QEMU or on a board. devices/protocol.py
   describes the requests. */
#include <string.h>

#include "calling.h"

enum { TIMING = 255 };

static void receive(void *data, size_t bytes) {
  if (fread(data, bytes, 1, stdin) != 1) exit(0);
}

static void send(const void *data, size_t bytes) {
  if (fwrite(data, bytes, 1, stdout) != 1) exit(1);
}

static void answer_timing(uint32_t count) {
  static float times[MOST_TIMED_CALLS];
  char *inputs = allocate((size_t)count * INPUT_BYTES);
  receive(inputs, (size_t)count * INPUT_BYTES);
  uint32_t calls = time_calls(inputs, count, times);
  free(inputs);
  send(&calls, sizeof calls);
  send(times, calls * sizeof *times);
}

int main(int count, char **arguments) {
  require(check_processor());
  may_use_pool = count > 1 && !strcmp(arguments[1], "--threads");
  void *input = allocate(INPUT_BYTES);
  puts("tvmseg:ready");
  for (struct { uint32_t entry, count; } request;;) {
    fflush(stdout);
    receive(&request, sizeof request);
    if (request.entry == TIMING) {
      answer_timing(request.count);
      continue;
    }
    const Entry *entry = entries[request.entry];
    void **tensors = tensors_of(request.entry);
    for (tensors[0] = input; request.count--; fflush(stdout)) {
      receive(input, INPUT_BYTES);
      int32_t status = entry->call(tensors, workspace);
      if (status != INPUT_REFUSED) require(status);
      send(&status, sizeof status);
      for (int n = 1; n < entry->count; n++) send(tensors[n], entry->tensors[n].bytes);
    }
  }
}
