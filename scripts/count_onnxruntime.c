/* Runs a model in ONNX Runtime, for count_onnxruntime.py, which writes tensors.h.
 *
 *     program LIBRARY MODEL OUTPUT < INPUT
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tensors.h"

/* The wheel has no headers. These are places in version 1 of the API's table, which is frozen. */
enum {
  ERROR_MESSAGE = 2,
  CREATE_ENV = 3,
  CREATE_SESSION = 7,
  RUN = 9,
  CREATE_OPTIONS = 10,
  SET_OPTIMISATION = 23,
  SET_INTRA_THREADS = 24,
  SET_INTER_THREADS = 25,
  WRAP_TENSOR = 49,
  CREATE_CPU_MEMORY = 69,
};
enum { LOG_FATAL = 4, OPTIMISE_ALL = 99, FLOAT = 1, BOOL = 9 };

/* On AArch64, every integer or pointer argument takes one register, whatever its type. */
typedef void *(*Function)(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t,
                          uintptr_t, uintptr_t);
#define EIGHT(a, b, c, d, e, f, g, h, ...)                                            \
  (uintptr_t)(a), (uintptr_t)(b), (uintptr_t)(c), (uintptr_t)(d), (uintptr_t)(e), \
      (uintptr_t)(f), (uintptr_t)(g), (uintptr_t)(h)
#define CALL(place, ...) api[place](EIGHT(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0, 0))
#define CHECKED(...) check(CALL(__VA_ARGS__))
#define LENGTH(array) (sizeof(array) / sizeof *(array))

static const Function *api;
static void *session, *input_value, *output_value;
static int log_file;
static _Alignas(64) char input[INPUT_BYTES], output[OUTPUT_BYTES];

static void fail(const char *message) {
  dprintf(log_file, "%s\n", message);
  exit(1);
}

static void check(void *status) {
  if (status) fail(CALL(ERROR_MESSAGE, status));
}

__attribute__((noinline)) void infer(void) {
  CHECKED(RUN, session, NULL, &input_name, &input_value, 1, &output_name, 1, &output_value);
}

int main(int count, char **arguments) {
  /* QEMU's log shares this descriptor, and discarding start-up's lines is faster than reading. */
  log_file = dup(STDERR_FILENO);
  dup2(open("/dev/null", O_WRONLY), STDERR_FILENO);
  if (count != 4 || !fread(input, sizeof input, 1, stdin)) fail("no arguments or no input");

  void *library = dlopen(arguments[1], RTLD_LAZY);
  if (!library) fail(dlerror());
  typedef const Function *(*GetApi)(uint32_t version);
  const GetApi *(*get_base)(void) = dlsym(library, "OrtGetApiBase");
  api = get_base()[0](1);

  void *environment, *options, *memory;
  CHECKED(CREATE_ENV, LOG_FATAL, "", &environment);
  CHECKED(CREATE_OPTIONS, &options);
  CHECKED(SET_OPTIMISATION, options, OPTIMISE_ALL);
  CHECKED(SET_INTRA_THREADS, options, 1);
  CHECKED(SET_INTER_THREADS, options, 1);
  CHECKED(CREATE_SESSION, environment, arguments[2], options, &session);
  CHECKED(CREATE_CPU_MEMORY, 0, 0, &memory);
  CHECKED(WRAP_TENSOR, memory, input, sizeof input, input_shape, LENGTH(input_shape), FLOAT,
          &input_value);
  CHECKED(WRAP_TENSOR, memory, output, sizeof output, output_shape, LENGTH(output_shape), BOOL,
          &output_value);

  /* The first call plans the memory, and the second allocates by that plan. */
  infer();
  infer();
  memset(output, 0xff, sizeof output);
  dup2(log_file, STDERR_FILENO);
  infer();

  FILE *file = fopen(arguments[3], "wb");
  if (!file || !fwrite(output, sizeof output, 1, file) || fclose(file)) fail("cannot write");
  _exit(0); /* The library's destructors would be logged too. */
}
