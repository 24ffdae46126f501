/* Runs a bundle from C++, through TVM's FFI. For this machine:

     tvmseg runtime --out build/ffi
     g++ -std=c++17 examples/tvm/segment.cc -Ibuild/seg -Ibuild/ffi/include -o segment \
         -Lbuild/ffi/lib -ltvm_ffi -Wl,-rpath,'$ORIGIN/build/ffi/lib'
     ./segment build/seg grid.f32 mask.u8

   For an AArch64 board, give `tvmseg compile` and `tvmseg runtime` --target arm, and replace g++ by

     python -m ziglang c++ -target aarch64-linux-gnu.2.28 -Os -s

   For ARMv7, those targets are cortex-a7 and arm-linux-gnueabihf.2.28.
   TVM loads whatever it is given, so check the copy on the board against its manifest:

     grep -q $(sha256sum < build/seg/model.so | cut -c1-64) build/seg/manifest.json && echo whole

   Both files are raw and row-major, as NumPy's `tofile` writes them. */

#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/dtype.h>
#include <tvm/ffi/extra/module.h>

#include <fstream>
#include <iostream>
#include <string>
#include <vector>

#include "model.h"  // For the shapes alone: the code comes from model.so.

namespace ffi = tvm::ffi;

// Describes memory that the caller owns. Without strides, a tensor is row-major.
DLTensor View(void* data, int32_t rank, int64_t* shape, const char* type) {
  return {data, {kDLCPU, 0}, rank, ffi::StringToDLDataType(type), shape, nullptr, 0};
}

int Fail(const std::string& message) {
  std::cerr << message << '\n';
  return 1;
}

int main(int argc, char** argv) {
  if (argc != 4) return Fail("usage: segment BUNDLE INPUT OUTPUT");
  const std::string bundle = argv[1], input_path = argv[2], output_path = argv[3];

  std::vector<float> grid(TVMSEG_INPUT_ELEMENTS);
  std::vector<char> mask(TVMSEG_OUTPUT_BYTES);
  std::ifstream source(input_path, std::ios::binary);
  if (!source.read(reinterpret_cast<char*>(grid.data()), TVMSEG_INPUT_BYTES) ||
      source.peek() != EOF) {
    return Fail(input_path + " must hold " + std::to_string(grid.size()) + " float32 values");
  }

  int64_t input_shape[] = TVMSEG_INPUT_SHAPE, output_shape[] = TVMSEG_OUTPUT_SHAPE;
  DLTensor input = View(grid.data(), TVMSEG_INPUT_RANK, input_shape, TVMSEG_INPUT_DTYPE);
  DLTensor output = View(mask.data(), TVMSEG_OUTPUT_RANK, output_shape, TVMSEG_OUTPUT_DTYPE);
  try {
    ffi::Module module = ffi::Module::LoadFromFile(bundle + "/model.so");
    ffi::Function run = module->GetFunction("run").value();
    run(&input, &output);  // Load once; call this for each grid.
  } catch (const ffi::Error& error) {
    return Fail(error.kind() + ": " + error.message());
  }

  std::ofstream result(output_path, std::ios::binary);
  return result.write(mask.data(), mask.size()).flush() ? 0 : Fail("cannot write " + output_path);
}
