/* Like segment.c, for a bundle compiled with --threads: OpenMP runs the model's tasks.

   cc -std=c99 -O2 -fopenmp -I BUNDLE threads.c BUNDLE/libmodel.a -lm -o threads
   ./threads < grids.f32 > masks.u8
*/
#include <stdio.h>

#include "model.h"

static TVMSEG_INPUT_TYPE grids[TVMSEG_INPUT_ELEMENTS];
static TVMSEG_OUTPUT_TYPE masks[TVMSEG_OUTPUT_ELEMENTS];
static char workspace[TVMSEG_WORKSPACE_BYTES] __attribute__((aligned(TVMSEG_WORKSPACE_ALIGNMENT)));

static void launch(tvmseg_task task, void *closure, int tasks, void *context) {
  int threads = *(const int *)context;
  /* Static, so that a thread gets the same tasks each time, whose weights are in its cache. */
#pragma omp parallel for schedule(static) num_threads(threads)
  for (int n = 0; n < tasks; n++) task(closure, n);
}

static int fail(const char *message) {
  fprintf(stderr, "error: %s\n", message);
  return 1;
}

int main(void) {
  int threads = TVMSEG_THREADS;
  size_t bytes;
  while ((bytes = fread(grids, 1, sizeof grids, stdin)) == sizeof grids) {
    char text[TVMSEG_MESSAGE_BYTES];
    int status = tvmseg_run_with(grids, masks, workspace, launch, &threads);
    if (status != TVMSEG_OK) return fail(tvmseg_message(status, text));
    if (fwrite(masks, sizeof masks, 1, stdout) != 1 || fflush(stdout)) return fail("cannot write");
  }
  return bytes ? fail("the input ends inside a tensor; check its shape and type") : 0;
}
