#include "cli/line_editor.h"

#include <fcntl.h>
#include <histedit.h>
#include <langinfo.h>
#include <unistd.h>

#include <clocale>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "base/error.h"
#include "cli/console.h"

namespace weir::cli {
namespace {

namespace fs = std::filesystem;

constexpr int history_size = 1000;

/// With standard output in a file, the conversation is still typed on the terminal.
Stream screen() { return is_terminal(Stream::output) ? Stream::output : Stream::error; }
std::FILE* screen_file() { return screen() == Stream::output ? stdout : stderr; }

void show(const char* text) {
  std::fputs(text, screen_file());
  std::fflush(screen_file());
}

/// libedit decodes by the locale, and in "C" it would drop all but ASCII.
void use_utf8() {
  std::setlocale(LC_CTYPE, "");
  if (std::string_view(nl_langinfo(CODESET)) != "UTF-8") std::setlocale(LC_CTYPE, "C.UTF-8");
}

fs::path create_history_file() {
  const char* state = std::getenv("XDG_STATE_HOME");
  const char* home = std::getenv("HOME");
  const bool has_state = state != nullptr && *state != '\0';
  if (!has_state && home == nullptr) return {};
  fs::path file = (has_state ? state : fs::path(home) / ".local/state") / "weir/history";
  std::error_code ignored;
  fs::create_directories(file.parent_path(), ignored);
  const int descriptor = ::open(file.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
  if (descriptor < 0) {
    notice(concat("cannot write ", quote(file.native()), ", so the history will not be kept"));
    return {};
  }
  ::close(descriptor);
  return file;
}

/// Takes all that the terminal brackets as a paste, so that its line ends send nothing.
unsigned char insert_paste(EditLine* editor, int) {
  constexpr std::wstring_view end = L"\x1B[201~";
  std::wstring text;
  for (wchar_t letter = 0; !text.ends_with(end);) {
    if (el_wgetc(editor, &letter) != 1) return CC_ERROR;
    text += letter == L'\r' ? L'\n' : letter;
  }
  text.resize(text.size() - end.size());
  el_winsertstr(editor, text.c_str());
  return CC_REFRESH;
}

}  // namespace

LineEditor::LineEditor(InterruptGuard& interrupts)
    : interrupts_(interrupts),
      history_file_(create_history_file()),
      history_(history_init(), history_end),
      editor_(nullptr, el_end) {
  use_utf8();
  editor_.reset(el_init("weir", stdin, screen_file(), stderr));
  if (!history_ || !editor_) throw std::bad_alloc();

  HistEvent event;
  history(history_.get(), &event, H_SETSIZE, history_size);
  history(history_.get(), &event, H_SETUNIQUE, 1);
  if (!history_file_.empty()) history(history_.get(), &event, H_LOAD, history_file_.c_str());

  EditLine* editor = editor_.get();
  el_set(editor, EL_CLIENTDATA, &prompt_);
  el_set(
      editor, EL_PROMPT, +[](EditLine* asking) {
        const char** prompt = nullptr;
        el_get(asking, EL_CLIENTDATA, &prompt);
        return *prompt;
      });
  el_set(editor, EL_EDITOR, "emacs");
  el_set(editor, EL_SIGNAL, 1);
  el_set(editor, EL_HIST, history, history_.get());
  el_wset(editor, EL_ADDFN, L"weir-paste", L"Insert pasted text", insert_paste);
  el_set(editor, EL_BIND, "\\e[200~", "weir-paste", nullptr);
  el_set(editor, EL_BIND, "\\e[3~", "ed-delete-next-char", nullptr);
  el_set(editor, EL_BIND, "^W", "ed-delete-prev-word", nullptr);
  el_set(editor, EL_BIND, "^R", "em-inc-search-prev", nullptr);
  el_source(editor, nullptr);  // ~/.editrc
}

std::optional<std::string> LineEditor::read() {
  std::string message;
  for (prompt_ = "> ";; prompt_ = "  ") {
    const std::optional<std::string> line = read_line();
    if (!line) {
      show("\n");
      return interrupts_.take() ? std::optional<std::string>("") : std::nullopt;
    }
    message += *line;
    if (!line->ends_with('\\')) break;
    message.back() = '\n';
  }
  remember(message);
  return message;
}

std::optional<std::string> LineEditor::read_line() {
  const bool brackets_pastes = takes_escape_codes(screen());
  if (brackets_pastes) show("\x1B[?2004h");
  int size = 0;
  const char* text = el_gets(editor_.get(), &size);
  if (brackets_pastes) show("\x1B[?2004l");
  if (text == nullptr) return std::nullopt;
  std::string line = text;
  if (line.ends_with('\n')) line.pop_back();
  return line;
}

void LineEditor::remember(const std::string& message) {
  if (message.empty() || message.starts_with(' ')) return;
  HistEvent event;
  history(history_.get(), &event, H_ENTER, message.c_str());
  if (!history_file_.empty()) history(history_.get(), &event, H_SAVE, history_file_.c_str());
}

}  // namespace weir::cli
