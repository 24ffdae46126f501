/* A bundle's entry points as a table, under names that do not depend on its prefix. */
#include <stddef.h>

#include "model.h"

#define WORKSPACE_BYTES TVMSEG_WORKSPACE_BYTES
#define WORKSPACE_ALIGNMENT TVMSEG_WORKSPACE_ALIGNMENT
#define MESSAGE_BYTES TVMSEG_MESSAGE_BYTES
#define INPUT_BYTES TVMSEG_INPUT_BYTES
#define INPUT_NOT_FINITE TVMSEG_INPUT_NOT_FINITE
#define PROCESSOR_UNSUPPORTED TVMSEG_PROCESSOR_UNSUPPORTED
#define TARGET TVMSEG_TARGET
#define check_processor tvmseg_check_processor
#define message_of tvmseg_message

#define MOST_TENSORS $most_tensors

typedef struct {
  const char *label, *type_text, *shape_text;
  int dlpack_code, bits, rank;
  const int64_t *shape;
  size_t bytes;
} Tensor;

typedef struct {
  const char *name;
  int (*call)(void *const *tensors, void *workspace);
  int count;
  const Tensor *tensors; /* The input comes first. */
} Entry;

$definitions

static const Entry *const entries[] = {$table};
#define ENTRY_COUNT (sizeof entries / sizeof *entries)
