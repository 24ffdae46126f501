/* For model.so alone: the entry points as functions of CPython's stable ABI, for runtime/local.py.
   Through ctypes, a call would take over a microsecond longer. */
#include "entries.h"

/* Weak, since most programs that load the library are not Python. */
#define PYTHON __attribute__((weak))
PYTHON void *PyEval_SaveThread(void);
PYTHON void PyEval_RestoreThread(void *);
PYTHON void *PyLong_FromLong(long);
PYTHON long PyLong_AsLong(void *);
PYTHON void *PyObject_CallObject(void *, void *);
PYTHON void *PyObject_Vectorcall(void *, char *const *, size_t, void *);
PYTHON void Py_DecRef(void *);

/* The start of an array in NumPy's C ABI, from the last field of the object's header. */
typedef struct {
  void *type, *data;
  int rank;
  intptr_t *shape, *strides;
  void *base, *dtype;
  int flags;
} Array;
enum { CONTIGUOUS_AND_ALIGNED = 0x101 };

/* As `Shortcut` in runtime/library.py. */
typedef struct {
  void *array_type, *dtype, *empty, *general, *workspace;
  intptr_t header, ranks[2];
  void *empty_arguments[2];
  char is_busy;
} Shortcut;

static inline int without_the_lock(const Entry *entry, void *const *tensors, void *workspace) {
  void *thread = PyEval_SaveThread();
  int status = entry->call(tensors, workspace);
  PyEval_RestoreThread(thread);
  return status;
}

/* `arrays` are NumPy's, already checked: the entry's tensors, then the workspace. Each has its data
   pointer at the same `offset`. */
static inline void *call(const Entry *entry, void *offset, char *const *arrays) {
  void *data[MOST_TENSORS + 1];
  long bytes = PyLong_AsLong(offset);
  for (int n = 0; n <= entry->count; n++) data[n] = *(void **)(arrays[n] + bytes);
  return PyLong_FromLong(without_the_lock(entry, data, data[entry->count]));
}

/* The arguments that allocate the output, if `run` can read this array as it is. */
static inline void *output_for(const Shortcut *shortcut, const Array *given) {
  if (given->type != shortcut->array_type || given->dtype != shortcut->dtype) return NULL;
  int which = given->rank != shortcut->ranks[0];
  if (given->rank != shortcut->ranks[which] || ~given->flags & CONTIGUOUS_AND_ALIGNED) return NULL;
  const Tensor *wanted = run_entry.tensors;
  for (int axis = 0; axis < given->rank; axis++)
    if (given->shape[axis] != wanted->shape[wanted->rank - given->rank + axis]) return NULL;
  return shortcut->empty_arguments[which];
}

/* The usual call of a model with one output. The kernels empty the caches, so each line of Python
   around them is slow. Every other call, and every error, is left to `general`. */
void *tvmseg_python_shortcut(void *self, char *const *arguments, long count, void *names) {
  Shortcut *shortcut = (Shortcut *)PyLong_AsLong(self);
  intptr_t start = shortcut->header - sizeof(void *);
  const Array *input = count == 1 && !names ? (Array *)(arguments[0] + start) : NULL;
  void *allocation = input ? output_for(shortcut, input) : NULL;
  if (allocation && !__atomic_test_and_set(&shortcut->is_busy, __ATOMIC_ACQUIRE)) {
    char *output = PyObject_CallObject(shortcut->empty, allocation);
    void *tensors[MOST_TENSORS] = {input->data, output ? ((Array *)(output + start))->data : NULL};
    int status = output ? without_the_lock(&run_entry, tensors, shortcut->workspace) : 0;
    __atomic_clear(&shortcut->is_busy, __ATOMIC_RELEASE);
    if (!status) return output;
    Py_DecRef(output);
  }
  return PyObject_Vectorcall(shortcut->general, arguments, count, names);
}

#define EXPORT(name)                                                          \
  void *tvmseg_python_##name(void *self, char *const *arrays, long count) { \
    return call(&name##_entry, self, arrays);                                 \
  }

$exports
