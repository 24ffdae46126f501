/* For model.so alone: the entry points in the calling convention of TVM's FFI. Like model.c, this
   is compiled for the plainest processor. */
#include <tvm/ffi/c_api.h>

#include "entries.h"

void *malloc(size_t);
void free(void *);
/* A program without TVM may load the library too, for the functions of model.h. */
#pragma weak TVMFFIErrorSetRaisedFromCStrParts

#define FAILED -1
#define RAISE(kind, ...) \
  raise_error(kind, (const char *[]){__VA_ARGS__}, sizeof((const char *[]){__VA_ARGS__}))

static int raise_error(const char *kind, const char **parts, size_t bytes) {
  if (TVMFFIErrorSetRaisedFromCStrParts)
    TVMFFIErrorSetRaisedFromCStrParts(kind, parts, bytes / sizeof *parts);
  return FAILED;
}

static const DLTensor *tensor_in(const TVMFFIAny *argument) {
  if (argument->type_index == kTVMFFITensor) return (const DLTensor *)(argument->v_obj + 1);
  return argument->type_index == kTVMFFIDLTensorPtr ? argument->v_ptr : NULL;
}

static int is_in_our_memory(const DLTensor *given) {
#ifdef __hexagon__
  if (given->device.device_type == kDLHexagon) return 1;
#endif
  return given->device.device_type == kDLCPU;
}

static int has_shape(const DLTensor *given, const Tensor *wanted) {
  if (given->ndim != wanted->rank) return 0;
  for (int axis = 0; axis < wanted->rank; axis++)
    if (given->shape[axis] != wanted->shape[axis]) return 0;
  return 1;
}

static int is_row_major(const DLTensor *given) {
  int32_t stride = 1;
  for (int axis = given->ndim - 1; given->strides && axis >= 0; axis--) {
    if (given->shape[axis] > 1 && given->strides[axis] != stride) return 0;
    stride *= (int32_t)given->shape[axis];
  }
  return 1;
}

static int unpack(const TVMFFIAny *argument, const Tensor *wanted, void **data) {
  const DLTensor *given = tensor_in(argument);
  const char *label = wanted->label;
  if (!given) return RAISE("TypeError", "the ", label, " is not a tensor");
  DLDataType type = given->dtype;
  if (type.code != wanted->dlpack_code || type.bits != wanted->bits || type.lanes != 1)
    return RAISE("TypeError", "the ", label, " must have the type ", wanted->type_text);
  if (!has_shape(given, wanted))
    return RAISE("ValueError", "the ", label, " must have the shape ", wanted->shape_text);
  if (!is_row_major(given))
    return RAISE("ValueError", "the ", label, " is strided; pass a contiguous copy");
  if (!is_in_our_memory(given))
    return RAISE("ValueError", "the ", label, " is on another device; copy it to this one");
  *data = given->data ? (char *)given->data + given->byte_offset : NULL;
  return 0;
}

/* Each call takes its workspace from the heap, so threads share nothing. */
static int call(const Entry *entry, const TVMFFIAny *arguments, int32_t count) {
  void *tensors[MOST_TENSORS];
  if (count != entry->count)
    return RAISE("TypeError", entry->name, " takes the input, then a tensor for each output");
  for (int n = 0; n < count; n++)
    if (unpack(arguments + n, entry->tensors + n, tensors + n)) return FAILED;
  char *memory = malloc(WORKSPACE_BYTES + WORKSPACE_ALIGNMENT), text[MESSAGE_BYTES];
  if (!memory) return RAISE("MemoryError", "no memory for the workspace");
  int status = entry->call(tensors, memory + -(uintptr_t)memory % WORKSPACE_ALIGNMENT);
  free(memory);
  if (!status) return 0;
  const char *kind = status == PROCESSOR_UNSUPPORTED ? "RuntimeError" : "ValueError";
  return RAISE(kind, message_of(status, text));
}

#define EXPORT(name)                                                                         \
  int __tvm_ffi_##name(void *self, const TVMFFIAny *arguments, int32_t count, TVMFFIAny *result) { \
    return call(&name##_entry, arguments, count);                                            \
  }

$exports
