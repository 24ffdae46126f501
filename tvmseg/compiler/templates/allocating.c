/* For model.so alone: each call takes its workspace from the heap, so threads share nothing. */
#include <stddef.h>

#include "model.h"

void *malloc(size_t);
void free(void *);

#define ENTRY(name, type)                                                                \
  int name##_allocating(const float *input, type *output) {                             \
    char *memory = malloc(TVMSEG_WORKSPACE_BYTES + TVMSEG_WORKSPACE_ALIGNMENT);         \
    if (!memory) return -1;                                                             \
    int status = name(input, output, memory + -(uintptr_t)memory % TVMSEG_WORKSPACE_ALIGNMENT); \
    free(memory);                                                                       \
    return status;                                                                      \
  }

$entries
