// An input is a GGUF file, which is tried as a model or a drafter, and as a vision encoder.
#include "fuzz/checkpoints.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  using namespace weir;
  constexpr const char* path = "model.gguf";
  fuzz::write(path, {data, size});
  fuzz::exercise(path);
  std::filesystem::resize_file(path, size + fuzz::padding);
  fuzz::exercise(path);
  try {
    ModelFiles files;
    fuzz::read_edges(*checkpoint::open_mmproj(path, {.hidden = 256}, files));
    fuzz::accept();
  } catch (const Error& error) {
    fuzz::require_refusal(error, ErrorKind::bad_model);
  }
  return 0;
}
