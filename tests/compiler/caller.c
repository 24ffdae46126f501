/* Calls a bundle as firmware would. Writes the mask to standard output and the stack that the
   calls used to standard error; fails if they wrote past their memory. */
#include <stdio.h>
#include <string.h>

#include "model.h"

#define FENCE 256
#define PAINT 0xA5
#define STACK_PAINTED 32768
#define ALIGNED __attribute__((aligned(TVMSEG_WORKSPACE_ALIGNMENT)))

/* The tensors are deliberately off the vector boundary. */
static float input[TVMSEG_INPUT_ELEMENTS + 1] ALIGNED;
static float scores[TVMSEG_SCORES_ELEMENTS + 1] ALIGNED;
static uint8_t mask[1 + TVMSEG_OUTPUT_BYTES + FENCE] ALIGNED;
static uint8_t workspace[TVMSEG_WORKSPACE_BYTES + FENCE] ALIGNED;
static volatile uint8_t *volatile stack;

__attribute__((noinline)) static void paint_stack(void) {
  volatile uint8_t below[STACK_PAINTED];
  for (int n = 0; n < STACK_PAINTED; n++) below[n] = PAINT;
  stack = below;
}

int main(void) {
  if (fread(input + 1, TVMSEG_INPUT_BYTES, 1, stdin) != 1) return 10;
  memset(mask, PAINT, sizeof mask);
  memset(workspace, 0xFF, sizeof workspace); /* NaN, if anything reads it before writing. */
  if (tvmseg_run(input + 1, mask + 1, workspace + 1) != TVMSEG_WORKSPACE_MISALIGNED) return 11;
  if (tvmseg_run(NULL, mask, workspace) != TVMSEG_BAD_POINTER) return 15;
  if (tvmseg_run(input, mask, NULL) != TVMSEG_BAD_POINTER) return 16;
  if (tvmseg_run(input, workspace + 1, workspace) != TVMSEG_BAD_POINTER) return 17;
  if (tvmseg_scores(input + 1, input, workspace) != TVMSEG_BAD_POINTER) return 18;

  paint_stack();
  if (tvmseg_run(input + 1, mask + 1, workspace) != TVMSEG_OK) return 12;
  if (tvmseg_scores(input + 1, scores + 1, workspace) != TVMSEG_OK) return 13;
  int untouched = 0;
  while (untouched < STACK_PAINTED && stack[untouched] == PAINT) untouched++;

  for (int n = 0; n < FENCE; n++)
    if (mask[0] != PAINT || mask[1 + TVMSEG_OUTPUT_BYTES + n] != PAINT ||
        workspace[TVMSEG_WORKSPACE_BYTES + n] != 0xFF)
      return 14;
  fprintf(stderr, "%d", STACK_PAINTED - untouched);
  return fwrite(mask + 1, TVMSEG_OUTPUT_BYTES, 1, stdout) != 1;
}
