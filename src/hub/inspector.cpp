#include "hub/inspector.h"

#include <algorithm>
#include <fstream>

#include "base/format.h"
#include "hub/blob.h"
#include "hub/selection.h"
#include "os/file.h"

namespace weir::hub {
namespace {

namespace fs = std::filesystem;

std::string stamp_text(const File& file) {
  const auto& [size, modified, changed] = file.stamp();
  return concat(size, '-', modified, '-', changed);
}

/// A record that cannot be written only costs another hash.
void write_record(const fs::path& record, const std::string& stamp) {
  std::error_code read_only;
  fs::create_directories(record.parent_path(), read_only);
  std::ofstream(record) << stamp << '\n';
}

/// Whether a settings file differs because the user edited it. An edit usually changes the size, or
/// replaces the link with a file. Damage keeps the size, empties the file or leaves a run of zeros.
bool looks_edited(const File& opened, const std::string& path, const FileInfo& file) {
  const bool is_settings = path.ends_with(".jinja") || path.ends_with("config.json") ||
                           path == "chat_template.json" || path == "special_tokens_map.json";
  if (!is_settings || (fs::is_symlink(opened.path()) && opened.size() == file.size)) return false;
  const std::string bytes = opened.read(0, std::min<std::uint64_t>(opened.size(), 16 << 20));
  return !bytes.empty() && bytes.find(std::string(4, '\0')) == bytes.npos;
}

}  // namespace

Condition Inspector::inspect(const fs::path& copy, const std::string& path,
                             const FileInfo& file) const {
  if (!fs::exists(copy)) return Condition::absent;
  if (file.blob().empty()) return Condition::sound;  // Nothing says what it should be.
  const File opened(copy);
  const bool is_recorded = holds_weights(path);
  std::string recorded;
  if (is_recorded && trust_ == Trust::records) std::ifstream(records_ / file.blob()) >> recorded;
  if (recorded == stamp_text(opened)) return Condition::sound;

  if (!has_content(opened, file, progress_of(observer_, "checking " + path, file))) {
    return looks_edited(opened, path, file) ? Condition::edited : Condition::damaged;
  }
  if (is_recorded) write_record(records_ / file.blob(), stamp_text(opened));
  return Condition::sound;
}

void Inspector::vouch(const fs::path& copy, const std::string& path, const FileInfo& file) const {
  if (holds_weights(path)) write_record(records_ / file.blob(), stamp_text(File(copy)));
}

}  // namespace weir::hub
