/* Writes what the bundle's preparation makes of standard input. */
#include <stdio.h>

#include "model.h"

static float values[1 << 18];
static TVMSEG_INPUT_TYPE input[TVMSEG_INPUT_ELEMENTS];

int main(void) {
  size_t count = fread(values, sizeof *values, sizeof values / sizeof *values, stdin);
#ifdef TVMSEG_GRID_WORKSPACE_BYTES
  static char workspace[TVMSEG_GRID_WORKSPACE_BYTES] __attribute__((aligned(128)));
  int status = tvmseg_grid(values + 3, count / 3 - 1, 3, values, input, workspace);
#else
  const int32_t shape[] = {values[0], values[1], values[2]}, wanted[] = TVMSEG_RESIZE_SHAPE;
  int status = !count || tvmseg_resize(values + 3, shape, input, wanted) || tvmseg_normalise(input);
#endif
  fwrite(input, sizeof input, 1, stdout);
  return status;
}
