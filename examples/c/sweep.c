/* From a LiDAR sweep to its mask. Standard input has x, y, z and intensity as float32 for each
   point, and the arguments are the sensor's position.

   cc -std=c99 -O2 -I BUNDLE sweep.c BUNDLE/libmodel.a -lm -o sweep
   ./sweep 0 0 1.8 < points.f32 > mask.u8
*/
#include <stdio.h>
#include <stdlib.h>

#include "model.h"

enum { MOST_POINTS = 500000, STRIDE = 4 };

static float points[MOST_POINTS][STRIDE];
static TVMSEG_INPUT_TYPE grid[TVMSEG_INPUT_ELEMENTS];
static TVMSEG_OUTPUT_TYPE mask[TVMSEG_OUTPUT_ELEMENTS];
/* The two calls come one after the other, so they can share their memory. */
static union {
  char grid[TVMSEG_GRID_WORKSPACE_BYTES], model[TVMSEG_WORKSPACE_BYTES];
} workspace __attribute__((aligned(TVMSEG_WORKSPACE_ALIGNMENT)));

static int fail(const char *message) {
  fprintf(stderr, "error: %s\n", message);
  return 1;
}

int main(int count, char **words) {
  char text[TVMSEG_MESSAGE_BYTES];
  if (count != 4) return fail("give the sensor's x, y and z");
  const float origin[] = {strtof(words[1], NULL), strtof(words[2], NULL), strtof(words[3], NULL)};
  size_t bytes = fread(points, 1, sizeof points, stdin);
  if (bytes % sizeof *points || getchar() != EOF) return fail("give up to 500,000 whole points");
  int status = tvmseg_grid(*points, bytes / sizeof *points, STRIDE, origin, grid, &workspace);
  if (status == TVMSEG_OK) status = tvmseg_run(grid, mask, &workspace);
  if (status != TVMSEG_OK) return fail(tvmseg_message(status, text));
  return fwrite(mask, sizeof mask, 1, stdout) != 1 || fflush(stdout) ? fail("cannot write") : 0;
}
