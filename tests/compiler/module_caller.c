/* Plays TVM's runtime. Usage: module_caller FUNCTION DEVICE OUTPUT_BITS LIBRARY...
   Reads an input. Writes each library's output for DLTensor pointers, then for Tensor objects.
   Then makes wrong calls, whose errors go to standard error. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tvm/ffi/c_api.h>

#include "model.h"

#define RTLD_NOW 2
void *dlopen(const char *, int), *dlsym(void *, const char *);

typedef struct {
  TVMFFIObject header;
  DLTensor tensor;
} Object;

static float input[TVMSEG_INPUT_ELEMENTS], output[TVMSEG_OUTPUT_ELEMENTS];
static int64_t input_shape[] = TVMSEG_INPUT_SHAPE, output_shape[] = TVMSEG_OUTPUT_SHAPE;

void TVMFFIErrorSetRaisedFromCStrParts(const char *kind, const char **parts, int32_t count) {
  fprintf(stderr, "%s: ", kind);
  while (count--) fputs(*parts++, stderr);
  fputc('\n', stderr);
}

static int call(TVMFFISafeCallType function, int form, Object in, Object out) {
  int is_object = form == kTVMFFITensor;
  TVMFFIAny result = {0}, arguments[] = {
      {.type_index = form, .v_ptr = is_object ? (void *)&in : &in.tensor},
      {.type_index = form, .v_ptr = is_object ? (void *)&out : &out.tensor},
  };
  return function(NULL, arguments, 2, &result);
}

int main(int count, char **arguments) {
  DLDevice device = {atoi(arguments[2]), 0};
  int bits = atoi(arguments[3]);
  DLDataType real = {kDLFloat, 32, 1}, type = {bits == 8 ? kDLBool : kDLFloat, bits, 1};
  Object in = {.tensor = {input, device, TVMSEG_INPUT_RANK, real, input_shape}};
  Object out = {.tensor = {output, device, TVMSEG_OUTPUT_RANK, type, output_shape}};
  if (fread(input, sizeof input, 1, stdin) != 1) return 3;

  TVMFFISafeCallType function = NULL;
  for (int n = 4; n < count; n++) {
    void *previous = function, *library = dlopen(arguments[n], RTLD_NOW);
    if (!library || !(function = dlsym(library, arguments[1])) || function == previous) return 4;
    for (int is_object = 0; is_object < 2; is_object++) {
      memset(output, 0xff, sizeof output);
      if (call(function, is_object ? kTVMFFITensor : kTVMFFIDLTensorPtr, in, out)) return 5;
      fwrite(output, bits / 8, TVMSEG_OUTPUT_ELEMENTS, stdout);
    }
  }

  Object wrong[] = {in, in, in, in};
  wrong[0].tensor.device.device_type = kDLCUDA;
  wrong[1].tensor.dtype.bits = 64;
  wrong[2].tensor.ndim--;
  wrong[3].tensor.data = NULL;
  for (int n = 0; n < 4; n++)
    if (call(function, kTVMFFITensor, wrong[n], out) != -1) return 6;
  return call(function, kTVMFFIInt, in, out) == -1 ? 0 : 6;
}
