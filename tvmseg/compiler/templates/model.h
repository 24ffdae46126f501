/* Made by tvmseg. Link with libmodel.a. Calls keep no state and use no heap. */
#ifndef TVMSEG_MODEL_H
#define TVMSEG_MODEL_H

#include <stdint.h>

$constants

/* What a call returns. Unless it is TVMSEG_OK, the output means nothing. */
#define TVMSEG_OK 0
#define TVMSEG_INPUT_NOT_FINITE 1
#define TVMSEG_WORKSPACE_MISALIGNED 2

#ifdef __cplusplus
extern "C" {
#endif

/* Tensors are row-major and must not overlap. Each concurrent call needs a workspace of its own. */
$declarations

#ifdef __cplusplus
}
#endif

#endif
