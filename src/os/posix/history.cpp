#include "os/posix/history.h"

#include <histedit.h>
#include <unistd.h>

#include <cstdlib>

#include "base/format.h"
#include "os/descriptor.h"
#include "os/file.h"

namespace weir::system {
namespace {

namespace fs = std::filesystem;

constexpr int history_size = 1000;

fs::path history_file() {
  const char* state = std::getenv("XDG_STATE_HOME");
  const char* home = std::getenv("HOME");
  const bool has_state = state != nullptr && *state != '\0';
  if (!has_state && home == nullptr) return {};
  const fs::path file = (has_state ? state : fs::path(home) / ".local/state") / "weir/history";
  std::error_code error;
  const fs::path target = fs::weakly_canonical(file, error);  // A link stays a link.
  return error ? file : target;
}

/// libedit does not say if a write failed, but a full disk leaves the last line unfinished.
bool ends_a_line(int file) {
  char last = 0;
  return ::pread(file, &last, 1, ::lseek(file, 0, SEEK_END) - 1) == 1 && last == '\n';
}

}  // namespace

History::History(LineReader::Notice notice)
    : notice_(std::move(notice)), file_(history_file()), own_(load()) {
  if (!own_) {
    notice_(concat("cannot read ", quote(file_.string()), ", so the history will not be kept"));
    file_.clear();
    own_ = load();
  }
}

/// Null if the file holds something that cannot be read, which must then not be replaced.
History::List History::load() const {
  List list(history_init(), history_end);
  if (!list) throw std::bad_alloc();
  HistEvent event;
  history(list.get(), &event, H_SETSIZE, history_size);
  history(list.get(), &event, H_SETUNIQUE, 1);
  std::error_code error;
  if (!is_there(file_) || (fs::file_size(file_, error) == 0 && !error)) return list;
  if (history(list.get(), &event, H_LOAD, file_.c_str()) < 0) list.reset();
  return list;
}

void History::add(const std::string& message) {
  HistEvent event;
  history(own_.get(), &event, H_ENTER, message.c_str());
  if (file_.empty() || append_to_file(message)) return;
  notice_(
      concat("cannot write ", quote(file_.string()), ", so this message is not in the history"));
}

/// Under a lock, the file is read as it is now, and replaced whole.
bool History::append_to_file(const std::string& message) const {
  std::error_code error;
  fs::create_directories(file_.parent_path(), error);
  const Descriptor folder(file_.parent_path(), opening::read);
  if (!folder) return false;
  wait_for_lock(folder);
  const List all = load();
  if (!all) return false;
  HistEvent event;
  history(all.get(), &event, H_ENTER, message.c_str());
  return replace_atomically(file_, file_, [&](const fs::path& temporary) {
    const Descriptor made(temporary, opening::read | opening::write | opening::create_new,
                          Users::owner);
    return made && history(all.get(), &event, H_SAVE, temporary.c_str()) >= 0 &&
           ends_a_line(made.get());
  });
}

}  // namespace weir::system
