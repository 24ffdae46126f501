/* A bundle's entry points as a table, under names that do not depend on its prefix. */
#include <stddef.h>

#include "model.h"

#define WORKSPACE_BYTES TVMSEG_WORKSPACE_BYTES
#define WORKSPACE_ALIGNMENT TVMSEG_WORKSPACE_ALIGNMENT
#define MESSAGE_BYTES TVMSEG_MESSAGE_BYTES
#define INPUT_BYTES TVMSEG_INPUT_BYTES
#define INPUT_REFUSED TVMSEG_$refusal
#define PROCESSOR_UNSUPPORTED TVMSEG_PROCESSOR_UNSUPPORTED
#define TARGET TVMSEG_TARGET
#define check_processor tvmseg_check_processor
#define message_of tvmseg_message

#define MOST_TENSORS $most_tensors
#define INVALID_BYTE $invalid_byte /* Zero if there is none. */
#define POOL_THREADS $pool_threads

static __attribute__((unused)) int may_use_pool = 1;

#if POOL_THREADS > 1
/* thread_pool.c serves one call at a time. Any other meanwhile runs on its caller's thread. */
#pragma GCC visibility push(hidden)
int borrow_pool(void);
void launch_on_pool(tvmseg_task task, void *closure, int tasks, void *context);
void return_pool(void);
#pragma GCC visibility pop

#define RETURN_CALL(name, ...)                                    \
  if (!may_use_pool || !borrow_pool()) return name(__VA_ARGS__);  \
  int status = name##_with(__VA_ARGS__, launch_on_pool, NULL);    \
  return_pool();                                                  \
  return status
#else
#define RETURN_CALL(name, ...) return name(__VA_ARGS__)
#endif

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
