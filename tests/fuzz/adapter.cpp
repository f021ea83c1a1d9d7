// An input is what is laid over a model, after a word and a zero byte:
//
//   peft     a folder, as `write_folder` takes one
//   gguf     an adapter's header
//   ollama   a manifest, and then blobs 1, 2, ..., with zero bytes between
//
// The model is in "base.gguf", which is blob 0 too.
#include "checkpoint/lora/merge.h"
#include "checkpoint/ollama.h"
#include "fuzz/checkpoints.h"

namespace {

using namespace weir;
namespace fs = std::filesystem;

constexpr const char* base = "base.gguf";

std::unique_ptr<checkpoint::Checkpoint> from_ollama(std::string_view input, ModelFiles& files) {
  ::setenv("OLLAMA_MODELS", "store", 1);
  fs::remove_all("store");
  fs::create_directories("store/manifests/host/library/m");
  fs::create_directories("store/blobs");
  fs::create_hard_link(base, "store/blobs/sha256-0");
  fuzz::write("store/manifests/host/library/m/latest", fuzz::take(input));
  for (int blob = 1; blob < 8; ++blob)
    fuzz::write(concat("store/blobs/sha256-", blob), fuzz::take(input));
  return checkpoint::open_ollama("m", files);
}

std::unique_ptr<checkpoint::Checkpoint> open_input(std::string_view input, ModelFiles& files) {
  const std::string_view kind = fuzz::take(input);
  if (kind == "ollama") return from_ollama(input, files);
  if (kind == "gguf") {
    fuzz::write("adapter.gguf", input);
    fs::resize_file("adapter.gguf", input.size() + fuzz::padding);
  } else if (!fuzz::write_folder("adapter", input)) {
    return nullptr;
  }
  return checkpoint::lora::merge(checkpoint::open(base, files),
                                 kind == "gguf" ? "adapter.gguf" : "adapter", 1, files);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  try {
    ModelFiles files;
    const auto model = open_input({data, size}, files);
    if (!model) return 0;
    fuzz::read_edges(*model);
    model->text();
    fuzz::accept();
  } catch (const Error& error) {
    fuzz::require_refusal(error, ErrorKind::bad_model);
  }
  return 0;
}
