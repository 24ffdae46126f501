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

/* Tensors are row-major and must not overlap. A mask has one byte a cell, 0 or 1.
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
