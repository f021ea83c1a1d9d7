#include <cstddef>

#include "fuzz/checkpoints.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  weir::fuzz::exercise_file("model.gguf", {data, size});
  return 0;
}
