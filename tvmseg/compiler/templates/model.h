/* Made by tvmseg. C99. Link with libmodel.a. Calls are re-entrant and use no heap. */
#ifndef TVMSEG_MODEL_H
#define TVMSEG_MODEL_H 0x$fingerprint

#include <stdint.h>

$constants

/* What a call returns. Unless it is TVMSEG_OK, no output means anything. */
$statuses

#ifdef __cplusplus
extern "C" {
#endif

#if TVMSEG_THREADS > 1
/* The entries that end in _with take threads through a hook. It must call task(closure, n) once
   for each n from 0 to tasks - 1, in any order and on any threads, and return when all have
   returned. It is given your `context`. Without a hook, the calling thread runs every task. */
typedef void (*tvmseg_task)(void *closure, int n);
typedef void (*tvmseg_launch)(tvmseg_task task, void *closure, int tasks, void *context);
#endif

/* Tensors are row-major and must not overlap. A mask has one byte a cell, 0 or 1; or, encoded as
   "bits", eight cells of its last axis to a byte, the first in the lowest bit.
   Each concurrent call needs a workspace of its own, whose content does not matter. */
$declarations

/* Through these names, the header of one bundle cannot be linked to the library of another. */
$aliases

#ifdef TVMSEG_GRID_WORKSPACE_BYTES
/* Makes one input from a sweep, as in the model's training. Each point starts with x forward, y left
   and z up, in metres, and is `stride` floats after the last. `origin` is the sensor's x, y and z.
   The workspace has TVMSEG_GRID_WORKSPACE_BYTES, and may be the model's own if that is as large. */
int tvmseg_grid(const float *points, int32_t count, int32_t stride, const float *origin,
                TVMSEG_GRID_TYPE *grid, void *workspace);
int32_t tvmseg_grid_workspace_bytes(void);
#endif

#ifdef TVMSEG_RESIZE_RANK
/* Stretches a tensor of TVMSEG_RESIZE_RANK axes, as in the model's training: an input to
   TVMSEG_RESIZE_SHAPE, or a result back to the input's own shape. */
int tvmseg_resize(const float *tensor, const int32_t *shape, float *resized,
                  const int32_t *new_shape);
#endif

#ifdef TVMSEG_NORMALISED_ELEMENTS
/* The model takes only inputs that went through this, after any resizing. It works in place. */
int tvmseg_normalise(float *tensor);
#endif

/* TVMSEG_OK or TVMSEG_PROCESSOR_UNSUPPORTED. Every call makes this check too. */
int tvmseg_check_processor(void);

/* Writes what a status means into `text`, of TVMSEG_MESSAGE_BYTES, and returns `text`. */
const char *tvmseg_message(int status, char *text);

#ifdef __cplusplus
}
#endif

#elif TVMSEG_MODEL_H != 0x$fingerprint
#error "two models have the same prefix; compile one of them with another --prefix"
#endif
