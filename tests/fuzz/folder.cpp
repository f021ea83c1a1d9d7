// An input is a folder's files, with zero bytes between: each a line with its name, and then its
// text. Of a safetensors file that is only the header, since a mutation seldom keeps the rest in
// step. The folder may be a model's, a decider's, a drafter's or a quantised copy's.
#include <array>
#include <bit>

#include "fuzz/checkpoints.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  using namespace weir;
  const std::filesystem::path folder = "folder";
  std::filesystem::remove_all(folder);
  std::filesystem::create_directory(folder);
  for (std::string_view input(data, size); !input.empty();) {
    std::string_view text = fuzz::take(input);
    const std::string_view name = fuzz::take(text, '\n');
    if (name.empty() || name.size() > 64 || name[0] == '.' || name.find('/') != name.npos) return 0;
    if (!name.ends_with(".safetensors")) {
      fuzz::write(folder / name, text);
      continue;
    }
    const auto length = std::bit_cast<std::array<char, 8>>(std::uint64_t{text.size()});
    fuzz::write(folder / name, std::string(length.data(), length.size()).append(text));
    std::filesystem::resize_file(folder / name, text.size() + fuzz::padding);
  }
  fuzz::exercise(folder.c_str());
  return 0;
}
