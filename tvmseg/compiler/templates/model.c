/* Gives the compiled kernels their weights and their C entry points. */
#include "model.h"

__asm__(".section .rodata.tvmseg_weights,\"a\"\n"
        ".balign $alignment\n"
        "tvmseg_weights:\n"
        ".incbin \"weights.bin\"\n"
        ".previous\n");
extern const char tvmseg_weights[] __attribute__((visibility("hidden")));

#define ENTRY(name, type)                                                                    \
  void name##_kernels(const void *, void *, int32_t *, void *, const void *);               \
  int name(const float *input, type *output, void *workspace) {                             \
    int32_t not_finite;                                                                     \
    if ((uintptr_t)workspace % TVMSEG_WORKSPACE_ALIGNMENT) return TVMSEG_WORKSPACE_MISALIGNED; \
    name##_kernels(input, output, &not_finite, workspace, tvmseg_weights);                  \
    return not_finite ? TVMSEG_INPUT_NOT_FINITE : TVMSEG_OK;                                \
  }

$entries
