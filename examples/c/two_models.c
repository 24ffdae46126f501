/* Two models in one program, which take turns with one workspace. Reads a tensor for each from
   standard input, and writes their masks to standard output.

   tvmseg compile front.onnx --prefix front --out front
   tvmseg compile rear.onnx --prefix rear --out rear
   cc -std=c99 -O2 -I . two_models.c front/libmodel.a rear/libmodel.a -lm -o two_models
*/
#include <stdio.h>

#include "front/model.h"
#include "rear/model.h"

static union {
  char front[FRONT_WORKSPACE_BYTES], rear[REAR_WORKSPACE_BYTES];
} workspace __attribute__((aligned(FRONT_WORKSPACE_ALIGNMENT)));

static float ahead[FRONT_INPUT_ELEMENTS], behind[REAR_INPUT_ELEMENTS];
static uint8_t ahead_mask[FRONT_OUTPUT_ELEMENTS], behind_mask[REAR_OUTPUT_ELEMENTS];

static int fail(const char *message) {
  fprintf(stderr, "error: %s\n", message);
  return 1;
}

int main(void) {
  char text[FRONT_MESSAGE_BYTES];
  int status;
  if (!fread(ahead, sizeof ahead, 1, stdin) || !fread(behind, sizeof behind, 1, stdin))
    return fail("the input is too short; give a tensor for each model");
  if ((status = front_run(ahead, ahead_mask, &workspace))) return fail(front_message(status, text));
  if ((status = rear_run(behind, behind_mask, &workspace))) return fail(rear_message(status, text));
  return !fwrite(ahead_mask, sizeof ahead_mask, 1, stdout) ||
         !fwrite(behind_mask, sizeof behind_mask, 1, stdout);
}
