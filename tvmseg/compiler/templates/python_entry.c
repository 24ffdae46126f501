/* For model.so alone: the entry points as functions of CPython's stable ABI, for runtime/local.py.
   Through ctypes, a call would take over a microsecond longer. */
#include "entries.h"

/* Weak, since most programs that load the library are not Python. */
#define PYTHON __attribute__((weak))
PYTHON void *PyEval_SaveThread(void);
PYTHON void PyEval_RestoreThread(void *);
PYTHON void *PyLong_FromLong(long);
PYTHON long PyLong_AsLong(void *);

/* `arrays` are NumPy's, already checked: the entry's tensors, then the workspace. Each has its data
   pointer at the same `offset`. */
static inline void *call(const Entry *entry, void *offset, char *const *arrays) {
  void *data[MOST_TENSORS + 1];
  long bytes = PyLong_AsLong(offset);
  for (int n = 0; n <= entry->count; n++) data[n] = *(void **)(arrays[n] + bytes);
  void *thread = PyEval_SaveThread();
  int status = entry->call(data, data[entry->count]);
  PyEval_RestoreThread(thread);
  return PyLong_FromLong(status);
}

#define EXPORT(name)                                                          \
  void *tvmseg_python_##name(void *self, char *const *arrays, long count) { \
    return call(&name##_entry, self, arrays);                                 \
  }

$exports
