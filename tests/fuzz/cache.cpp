// An input is a file's name, a zero byte, and the bits to flip in a sound file of the cache, whose
// length it also sets. So no hash stands in its way. The file must be read only if it is unchanged,
// and the stranger beside it must change nothing.
#include <vector>

#include "engine/cache/folder.h"
#include "fuzz/fuzz.h"
#include "os/file.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  using namespace weir;
  using engine::Folder;
  namespace fs = std::filesystem;
  std::string_view flips(data, size);
  const std::string_view name = fuzz::take(flips);

  const fs::path states = "cache/states";
  const engine::Block block{.end = 70, .hash = {1, 2}, .state = true};
  const std::vector payload(16, std::byte{7});
  int notices = 0;
  const auto open = [&] { return Folder("cache", {1 << 20}, {3, 4}, [&](auto&&) { ++notices; }); };
  fs::remove_all(states);
  if (!open().write(block, payload, {}, {})) std::abort();

  const fs::path path = *fs::directory_iterator(states);
  const std::string sound = File(path).read(0, fs::file_size(path));
  std::string bytes(flips);
  for (std::size_t i = 0; i < std::min(bytes.size(), sound.size()); ++i) bytes[i] ^= sound[i];
  fuzz::write(path, bytes);
  // A star stands for the model and the hash.
  std::string stranger(name.substr(0, 100));
  if (stranger.starts_with('*')) stranger.replace(0, 1, path.filename().native().substr(0, 49));
  if (stranger.find('/') == stranger.npos && !fs::exists(states / stranger)) {
    fuzz::write(states / stranger, flips);
  }

  const Folder folder = open();
  const std::vector<int> ends = folder.state_ends();
  if (std::ranges::count(ends, block.end) != 1 || ends.back() < 1) std::abort();
  notices = 0;
  std::vector<std::byte> out(payload.size());
  const bool is_read = folder.read(block, out);
  if (is_read != (bytes == sound) || is_read != folder.has(block)) std::abort();
  if (is_read ? out != payload : notices != 1) std::abort();
  if (is_read) fuzz::accept();
  return 0;
}
