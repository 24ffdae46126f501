/* The C entry points of the kernels that make a model's input. */
#include <stddef.h>

#include "model.h"

#define HIDDEN __attribute__((visibility("hidden")))
#define IS_BAD(pointer) (!(pointer) || (uintptr_t)(pointer) % sizeof *(pointer))

static inline int overlap(const void *a, size_t a_bytes, const void *b, size_t b_bytes) {
  return (uintptr_t)a - (uintptr_t)b < b_bytes || (uintptr_t)b - (uintptr_t)a < a_bytes;
}

#ifdef TVMSEG_GRID_WORKSPACE_BYTES
HIDDEN int tvmseg_grid_kernel(const float *, const int32_t *, const float *, void *, int32_t *,
                              void *);

int32_t tvmseg_grid_workspace_bytes(void) { return TVMSEG_GRID_WORKSPACE_BYTES; }

int tvmseg_grid(const float *points, int32_t count, int32_t stride, const float *origin,
                TVMSEG_GRID_TYPE *grid, void *workspace) {
  if (count < 0 || count > $max_points || stride < 3 || stride > $max_stride)
    return TVMSEG_BAD_SIZE;
  if ((uintptr_t)workspace % TVMSEG_WORKSPACE_ALIGNMENT) return TVMSEG_WORKSPACE_MISALIGNED;
  size_t point_bytes = count ? ((size_t)(count - 1) * stride + 3) * sizeof *points : 0;
  size_t grid_bytes = TVMSEG_GRID_ROWS * TVMSEG_GRID_COLUMNS * sizeof *grid;
  if ((count && IS_BAD(points)) || IS_BAD(origin) || IS_BAD(grid) || !workspace ||
      overlap(grid, grid_bytes, workspace, TVMSEG_GRID_WORKSPACE_BYTES) ||
      (count && overlap(points, point_bytes, workspace, TVMSEG_GRID_WORKSPACE_BYTES)))
    return TVMSEG_BAD_POINTER;
  const float sensor[] = {origin[0], origin[1], origin[2]};
  int32_t sizes[] = {count, stride}, status = tvmseg_check_processor();
  if (!status) tvmseg_grid_kernel(points, sizes, sensor, grid, &status, workspace);
  return status;
}
#endif

#ifdef TVMSEG_RESIZE_RANK
HIDDEN int tvmseg_resize_kernel(const float *, const int32_t *, float *, const int32_t *, void *);

/* Zero if it is beyond the limits. */
static size_t bytes_of(const int32_t *shape) {
  int64_t cells = 1;
  for (int axis = 0; axis < TVMSEG_RESIZE_RANK; axis++)
    if (shape[axis] < 1 || shape[axis] > $max_side || (cells *= shape[axis]) > $max_cells) return 0;
  return cells * sizeof(float);
}

int tvmseg_resize(const float *tensor, const int32_t *shape, float *resized,
                  const int32_t *new_shape) {
  if (IS_BAD(tensor) || IS_BAD(shape) || IS_BAD(resized) || IS_BAD(new_shape))
    return TVMSEG_BAD_POINTER;
  if (!bytes_of(shape) || !bytes_of(new_shape)) return TVMSEG_BAD_SIZE;
  if (overlap(tensor, bytes_of(shape), resized, bytes_of(new_shape))) return TVMSEG_BAD_POINTER;
  int status = tvmseg_check_processor();
  if (!status) tvmseg_resize_kernel(tensor, shape, resized, new_shape, NULL);
  return status;
}
#endif

#ifdef TVMSEG_NORMALISED_ELEMENTS
HIDDEN int tvmseg_normalise_kernel(float *, int32_t *, void *);

int tvmseg_normalise(float *tensor) {
  int32_t status = IS_BAD(tensor) ? TVMSEG_BAD_POINTER : tvmseg_check_processor();
  if (!status) tvmseg_normalise_kernel(tensor, &status, NULL);
  return status;
}
#endif
