// An input is config.json, a zero byte, and a safetensors file. One that starts as JSON has its
// length put before it, since a mutation seldom keeps the two in step.
#include <array>
#include <bit>
#include <cstddef>

#include "fuzz/checkpoints.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  const std::string_view input(data, size);
  const std::size_t cut = input.find('\0');
  if (cut == input.npos) return 0;
  for (const char* name : {"config.json", "generation_config.json", "tokenizer_config.json"}) {
    weir::fuzz::write(name, input.substr(0, cut));
  }
  weir::fuzz::write("tokenizer.json", "{}");

  std::string file(input.substr(cut + 1));
  if (file.starts_with('{')) {
    file.insert(0, std::bit_cast<std::array<char, 8>>(std::uint64_t{file.size()}).data(), 8);
  }
  weir::fuzz::exercise_file("model.safetensors", file);
  return 0;
}
