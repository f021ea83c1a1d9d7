#include "hub/inspector.h"

#include <fstream>

#include "base/error.h"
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

/// Damage keeps a file's size, or leaves no text. An edit seldom keeps it, and many an editor also
/// puts a file of its own in place of the link.
bool looks_edited(const fs::path& copy, const std::string& path, const FileInfo& file) {
  const bool is_settings = path.ends_with(".jinja") || path.ends_with("config.json") ||
                           path == "chat_template.json" || path == "special_tokens_map.json";
  if (!is_settings || (fs::is_symlink(copy) && fs::file_size(copy) == file.size)) return false;
  try {
    return !read_text_file(copy).empty();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::bad_model) throw;
    return false;
  }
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
    return looks_edited(copy, path, file) ? Condition::edited : Condition::damaged;
  }
  if (is_recorded) write_record(records_ / file.blob(), stamp_text(opened));
  return Condition::sound;
}

void Inspector::vouch(const fs::path& copy, const std::string& path, const FileInfo& file) const {
  if (holds_weights(path)) write_record(records_ / file.blob(), stamp_text(File(copy)));
}

}  // namespace weir::hub
