// An input is a word, a zero byte, and a file that users write or keep: "toml" for a server's
// models, or "chat" for what /load reads. A chat that loads must save, and load again the same.
#include "cli/chat_file.h"
#include "cli/model_file.h"
#include "fuzz/fuzz.h"

namespace {

using namespace weir;

bool is_same(const Message& one, const Message& other) {
  return one.role == other.role && one.content == other.content &&
         one.reasoning == other.reasoning && one.images.size() == other.images.size();
}

void load_twice(const char* path) {
  static const Model model = Model::open("random:tiny-vision");
  cli::Dialogue first{.image_pixels = 4096};
  first.image_files.emplace();
  cli::Dialogue second = first;
  const cli::Settings settings = cli::load_chat(path, first, model);
  try {
    cli::save_chat("saved", first, settings, model);
    if (cli::load_chat("saved", second, model) == settings &&
        std::ranges::equal(first.conversation.messages, second.conversation.messages, is_same))
      return;
  } catch (const Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
  }
  std::abort();
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  std::string_view input(data, size);
  const std::string_view kind = fuzz::take(input);
  fuzz::write("file", input);
  try {
    if (kind == "chat") {
      load_twice("file");
    } else {
      cli::read_model_file("file", {});
    }
    fuzz::accept();
  } catch (const Error& error) {
    fuzz::require_refusal(error, ErrorKind::invalid_argument);
  }
  return 0;
}
