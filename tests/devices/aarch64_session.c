/* Serves one session of TVM RPC on an open socket, with TVM's own AArch64 libraries. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tvm/ffi/c_api.h>

static int call(const char *name, TVMFFIAny *argument, TVMFFIAny *result) {
  TVMFFIObjectHandle function;
  if (TVMFFIFunctionGetGlobal(&(TVMFFIByteArray){name, strlen(name)}, &function)) return -1;
  return TVMFFIFunctionCall(function, argument, 1, result);
}

static int work_path(void *self, const TVMFFIAny *name, int32_t count, TVMFFIAny *result) {
  const char *text = name->type_index == kTVMFFIRawStr     ? name->v_c_str
                     : name->type_index == kTVMFFISmallStr ? name->v_bytes
                                                           : *(const char **)(name->v_obj + 1);
  char path[256];
  return TVMFFIStringFromByteArray(&(TVMFFIByteArray){path, snprintf(path, 256, "./%s", text)},
                                   result);
}

static int load_module(void *self, const TVMFFIAny *name, int32_t count, TVMFFIAny *result) {
  TVMFFIAny path = {0};
  return work_path(self, name, count, &path) ? -1 : call("ffi.ModuleLoadFromFile", &path, result);
}

static int offer(const char *name, TVMFFISafeCallType code) {
  TVMFFIObjectHandle function;
  return TVMFFIFunctionCreate(NULL, code, NULL, &function) ||
         TVMFFIFunctionSetGlobal(&(TVMFFIByteArray){name, strlen(name)}, function, 1);
}

int main(int argc, char **argv) {
  TVMFFIAny socket = {.type_index = kTVMFFIInt, .v_int64 = atoi(argv[1])}, result = {0};
  return offer("tvm.rpc.server.workpath", work_path) ||
         offer("tvm.rpc.server.load_module", load_module) ||
         call("rpc.ServerLoop", &socket, &result);
}
