// An input is a folder, as `write_folder` takes one: a model's, an embedder's, a decider's, a
// drafter's or a quantised copy's.
#include "fuzz/checkpoints.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  if (weir::fuzz::write_folder("folder", {data, size})) weir::fuzz::exercise("folder");
  return 0;
}
