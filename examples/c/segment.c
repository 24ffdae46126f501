/* Segments each raw float32 tensor of standard input, and writes the masks to standard output.

   cc -std=c99 -O2 -I BUNDLE segment.c BUNDLE/libmodel.a -lm -o segment
   ./segment < grids.f32 > masks.u8
*/
#include <stdio.h>

#include "model.h"

static TVMSEG_INPUT_TYPE grid[TVMSEG_INPUT_ELEMENTS];
static TVMSEG_OUTPUT_TYPE mask[TVMSEG_OUTPUT_ELEMENTS];
static char workspace[TVMSEG_WORKSPACE_BYTES] __attribute__((aligned(TVMSEG_WORKSPACE_ALIGNMENT)));

static int fail(const char *message) {
  fprintf(stderr, "error: %s\n", message);
  return 1;
}

int main(void) {
  size_t bytes;
  while ((bytes = fread(grid, 1, sizeof grid, stdin)) == sizeof grid) {
    char text[TVMSEG_MESSAGE_BYTES];
    int status = tvmseg_run(grid, mask, workspace);
    if (status != TVMSEG_OK) return fail(tvmseg_message(status, text));
    if (fwrite(mask, sizeof mask, 1, stdout) != 1 || fflush(stdout)) return fail("cannot write");
  }
  return bytes ? fail("the input ends inside a tensor; check its shape and type") : 0;
}
