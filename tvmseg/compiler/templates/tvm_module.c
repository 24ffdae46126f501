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

static int report(int status) {
  char text[MESSAGE_BYTES];
  const char *kind = status == PROCESSOR_UNSUPPORTED ? "RuntimeError" : "ValueError";
  return status ? RAISE(kind, message_of(status, text)) : 0;
}

/* Each call takes its workspace from the heap, so threads share nothing. */
#define RETURN_WITH_WORKSPACE(bytes, function, ...)                                     \
  char *memory = malloc(bytes + WORKSPACE_ALIGNMENT);                                   \
  if (!memory) return RAISE("MemoryError", "no memory for the workspace");              \
  int status = function(__VA_ARGS__, memory + -(uintptr_t)memory % WORKSPACE_ALIGNMENT); \
  free(memory);                                                                         \
  return report(status)

static int call(const Entry *entry, const TVMFFIAny *arguments, int32_t count) {
  void *tensors[MOST_TENSORS];
  if (count != entry->count)
    return RAISE("TypeError", entry->name, " takes the input, then a tensor for each output");
  for (int n = 0; n < count; n++)
    if (unpack(arguments + n, entry->tensors + n, tensors + n)) return FAILED;
  RETURN_WITH_WORKSPACE(WORKSPACE_BYTES, entry->call, tensors);
}

#define FUNCTION(name) \
  int __tvm_ffi_##name(void *self, const TVMFFIAny *arguments, int32_t count, TVMFFIAny *result)
#define EXPORT(name) FUNCTION(name) { return call(&name##_entry, arguments, count); }

$exports

/* A tensor whose `shape` is the caller's to choose. */
static inline int unpack_floats(const TVMFFIAny *argument, const char *label, int rank,
                                int32_t *shape, void **data) {
  const DLTensor *given = tensor_in(argument);
  const int64_t *own = given ? given->shape : NULL;
  const Tensor wanted = {label, "float32", "that model.h describes", kDLFloat, 32, rank, own};
  if (unpack(argument, &wanted, data)) return FAILED;
  for (int axis = 0; axis < rank; axis++)
    if ((shape[axis] = given->shape[axis]) != given->shape[axis]) return report(TVMSEG_BAD_SIZE);
  return 0;
}

/* One input of the model, with or without a batch axis. */
static inline int unpack_input(const TVMFFIAny *argument, void **data) {
  Tensor wanted = *run_entry.tensors;
  const DLTensor *given = tensor_in(argument);
  if (TVMSEG_BATCH > 1) wanted.shape_text = "of one input of the batch";
  if (TVMSEG_BATCH > 1 || (given && given->ndim == wanted.rank - 1 && *wanted.shape == 1))
    wanted.shape++, wanted.rank--;
  return unpack(argument, &wanted, data);
}

#ifdef TVMSEG_GRID_WORKSPACE_BYTES
FUNCTION(grid) {
  int32_t table[2], three;
  void *points, *origin, *grid;
  if (count != 3) return RAISE("TypeError", "grid takes the points, the origin and the input");
  if (unpack_floats(arguments, "table of points", 2, table, &points) ||
      unpack_floats(arguments + 1, "origin", 1, &three, &origin) ||
      unpack_input(arguments + 2, &grid))
    return FAILED;
  if (three != 3) return RAISE("ValueError", "the origin must have the shape (3,)");
  RETURN_WITH_WORKSPACE(TVMSEG_GRID_WORKSPACE_BYTES, tvmseg_grid, points, table[0], table[1],
                        origin, grid);
}
#endif

#ifdef TVMSEG_RESIZE_RANK
FUNCTION(resize) {
  int32_t shapes[2][TVMSEG_RESIZE_RANK];
  void *data[2];
  if (count != 2) return RAISE("TypeError", "resize takes a tensor, then one for the result");
  for (int n = 0; n < 2; n++)
    if (unpack_floats(arguments + n, "tensor", TVMSEG_RESIZE_RANK, shapes[n], data + n))
      return FAILED;
  return report(tvmseg_resize(data[0], shapes[0], data[1], shapes[1]));
}
#endif

#ifdef TVMSEG_NORMALISED_ELEMENTS
FUNCTION(normalise) {
  void *tensor;
  if (count != 1) return RAISE("TypeError", "normalise takes one input");
  return unpack_input(arguments, &tensor) ? FAILED : report(tvmseg_normalise(tensor));
}
#endif
