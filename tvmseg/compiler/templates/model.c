/* Gives the compiled kernels their weights and their C entry points. This file is compiled for the
   plainest processor, so that it can refuse one on which the kernels would trap. */
#include <stddef.h>

#include "model.h"
#include "processor.h"

#define HIDDEN __attribute__((visibility("hidden")))
#define COUNT(array) (sizeof array / sizeof *array)

__asm__(".section .rodata.tvmseg_weights,\"a\"\n"
        ".balign $alignment\n"
        "tvmseg_weights:\n"
        ".incbin \"weights.bin\"\n"
        ".previous\n");
extern const char tvmseg_weights[] HIDDEN;

#define EACH_NEED(NEED) $needs

int tvmseg_check_processor(void) {
  /* Asking takes tens of microseconds in a virtual machine. All threads store the same answer. */
  static int has_passed;
  if (__atomic_load_n(&has_passed, __ATOMIC_RELAXED)) return TVMSEG_OK;
#define REQUIRE(name, is_present) if (!(is_present)) return TVMSEG_PROCESSOR_UNSUPPORTED;
  EACH_NEED(REQUIRE)
  __atomic_store_n(&has_passed, 1, __ATOMIC_RELAXED);
  return TVMSEG_OK;
}

static size_t append(char *text, size_t length, const char *more) {
  while (*more && length < TVMSEG_MESSAGE_BYTES - 1) text[length++] = *more++;
  text[length] = 0;
  return length;
}

static const char *meaning(int status) {
  switch (status) {
    case TVMSEG_OK:
      return "the call succeeded";
    case TVMSEG_INPUT_NOT_FINITE:
      return $not_finite;
    case TVMSEG_INPUT_OUT_OF_RANGE:
      return $out_of_range;
    case TVMSEG_WORKSPACE_MISALIGNED:
      return "the workspace is misaligned; start it at a multiple of $alignment bytes";
    case TVMSEG_PROCESSOR_UNSUPPORTED:
      return "the model is compiled for " TVMSEG_TARGET ", and this processor lacks";
    case TVMSEG_BAD_POINTER:
      return "a tensor is null, misaligned for its type, or overlaps another or the workspace; "
             "give each its own memory";
    case TVMSEG_BAD_POINTS:
      return $bad_points;
    case TVMSEG_BAD_ORIGIN:
      return $bad_origin;
    case TVMSEG_BAD_SIZE:
      return $bad_size;
  }
  return "that is not a status of this model";
}

const char *tvmseg_message(int status, char *text) {
  size_t start = append(text, 0, meaning(status)), length = start;
  if (status != TVMSEG_PROCESSOR_UNSUPPORTED) return text;
#define LIST(name, is_present) \
  if (!(is_present)) length = append(text, length, length > start ? ", " name : " " name);
  EACH_NEED(LIST)
  append(text, length, "; compile it with this processor's --target");
  return text;
}

typedef struct {
  uintptr_t start;
  size_t bytes, alignment;
} Span;

/* The workspace comes last. */
static inline int check_call(const Span *spans, size_t count) {
  if (spans[count - 1].start % TVMSEG_WORKSPACE_ALIGNMENT) return TVMSEG_WORKSPACE_MISALIGNED;
  for (size_t n = 0; n < count; n++) {
    if (!spans[n].start || spans[n].start & (spans[n].alignment - 1)) return TVMSEG_BAD_POINTER;
    for (size_t other = 0; other < count; other++)
      if (other != n && spans[other].start - spans[n].start < spans[n].bytes)
        return TVMSEG_BAD_POINTER;
  }
  return tvmseg_check_processor();
}

#define SPAN(pointer, bytes) {(uintptr_t)pointer, bytes, sizeof *pointer}
#define LISTED(...) __VA_ARGS__
#define CHECK_AND_RUN(spans, kernels, ...)                                                        \
  const Span all[] = {LISTED spans, SPAN((char *)workspace, TVMSEG_WORKSPACE_BYTES)};             \
  int32_t is_refused, status = check_call(all, COUNT(all));                                       \
  if (status) return status;                                                                      \
  kernels(__VA_ARGS__);                                                                           \
  return is_refused ? TVMSEG_$refusal : TVMSEG_OK;
/* `name` in brackets is the plain symbol, for callers that do not read model.h. */
#define DEFINE(name, ...)                                                                         \
  int name(__VA_ARGS__) __attribute__((alias(#name)));                                            \
  int(name)(__VA_ARGS__)

#if TVMSEG_THREADS == 1
#define ENTRY(name, parameters, tensors, spans, saved)                                            \
  void name##_kernels(LISTED parameters, int32_t *, void *, const void *) HIDDEN;                 \
  DEFINE(name, LISTED parameters, void *workspace) {                                              \
    CHECK_AND_RUN(spans, name##_kernels, LISTED tensors, &is_refused, workspace, tvmseg_weights)  \
  }
#else
/* What a task needs to find its work. compiler/driver.py describes the functions on both sides. */
typedef struct {
  int32_t step, first, slot;
  const void **pointers;
  void *workspace, *context;
  tvmseg_task task;
  tvmseg_launch launch;
} Call;

HIDDEN int32_t tvmseg_launch_step(Call *call, int32_t step, int32_t first, int32_t slot,
                                  int32_t tasks) {
  call->step = step, call->first = first, call->slot = slot;
  if (call->launch) call->launch(call->task, call, tasks, call->context);
  else for (int n = 0; n < tasks; n++) call->task(call, n);
  return 0;
}

#define SAVED(number) (void *)call->pointers[number]
#define ENTRY(name, parameters, tensors, spans, saved)                                            \
  void name##_kernels(LISTED parameters, int32_t *, void *, const void *, Call *) HIDDEN;         \
  void name##_task(LISTED parameters, void *, const void *, int32_t, int32_t, int32_t, int32_t)   \
      HIDDEN;                                                                                     \
  static void name##_hooked(void *closure, int n) {                                               \
    const Call *call = closure;                                                                   \
    name##_task(LISTED saved, call->workspace, tvmseg_weights, call->step, call->first,           \
                call->slot, n);                                                                   \
  }                                                                                               \
  DEFINE(name##_with, LISTED parameters, void *workspace, tvmseg_launch launch, void *context) {  \
    const void *pointers[] = {LISTED tensors};                                                    \
    Call call = {0, 0, 0, pointers, workspace, context, name##_hooked, launch};                   \
    CHECK_AND_RUN(spans, name##_kernels, LISTED tensors, &is_refused, workspace, tvmseg_weights,  \
                  &call)                                                                          \
  }                                                                                               \
  DEFINE(name, LISTED parameters, void *workspace) {                                              \
    return name##_with(LISTED tensors, workspace, NULL, NULL);                                    \
  }
#endif

$entries
