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
