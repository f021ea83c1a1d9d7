#include "os/descriptor.h"

#include <cerrno>
#include <random>

#include "base/format.h"

namespace weir {

bool replace_atomically(const std::filesystem::path& path, const std::filesystem::path& prefix,
                        const std::function<bool(const std::filesystem::path&)>& make) {
  std::random_device random;
  const std::string temporary = concat(prefix.string(), '.', random(), random(), ".tmp");
  if (make(temporary) && rename_file(temporary, path)) return true;
  const int cause = errno;
  remove_file(temporary);
  errno = cause;
  return false;
}

bool replace_durably(const std::filesystem::path& path, const std::filesystem::path& prefix,
                     std::string_view text, Users users) {
  return replace_atomically(path, prefix, [&](const std::filesystem::path& temporary) {
    const Descriptor file(temporary, opening::write | opening::create_new, users);
    return file && write_all(file.get(), text) && sync(file);
  });
}

}  // namespace weir
