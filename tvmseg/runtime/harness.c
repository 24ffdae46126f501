/* Runs one entry point of libmodel.a on each tensor of standard input, and writes the results to
   standard output. Exits with the status of the first call that fails. */
#include <string.h>
#include <unistd.h>

#include "model.h"

#ifndef TVMSEG_SCORES_BYTES
#define TVMSEG_SCORES_BYTES 0
#define tvmseg_scores(...) 0
#endif
#define IO_ERROR 74

static float input[TVMSEG_INPUT_ELEMENTS];
static _Alignas(8) char output[TVMSEG_OUTPUT_BYTES + TVMSEG_SCORES_BYTES];
static _Alignas(TVMSEG_WORKSPACE_ALIGNMENT) char workspace[TVMSEG_WORKSPACE_BYTES];

int main(int argc, char **argv) {
  int scores = argc > 1 && !strcmp(argv[1], "scores");
  size_t size = scores ? TVMSEG_SCORES_BYTES : TVMSEG_OUTPUT_BYTES;
  for (;;) {
    for (size_t done = 0; done < sizeof input;) {
      ssize_t moved = read(0, (char *)input + done, sizeof input - done);
      if (moved <= 0) return moved || done ? IO_ERROR : 0;
      done += moved;
    }
    int status = scores ? tvmseg_scores(input, (void *)output, workspace)
                        : tvmseg_run(input, (void *)output, workspace);
    if (status) return status;
    for (size_t done = 0; done < size;) {
      ssize_t moved = write(1, output + done, size - done);
      if (moved <= 0) return IO_ERROR;
      done += moved;
    }
  }
}
