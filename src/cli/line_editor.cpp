#include "cli/line_editor.h"

#include <histedit.h>
#include <langinfo.h>

#include <clocale>
#include <cstdio>
#include <string_view>

#include "base/ascii.h"
#include "base/format.h"
#include "cli/console.h"

namespace weir::cli {
namespace {

constexpr const char* first_prompt = "> ";
constexpr std::string_view triple = R"(""")";

/// Triple quotes open a message, or the text after a command.
std::optional<std::size_t> find_opening(std::string_view message) {
  for (const std::string_view before : {"", "/system ", "/set system "}) {
    if (message.starts_with(concat(before, triple))) return before.size();
  }
  return std::nullopt;
}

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
    : interrupts_(interrupts), editor_(nullptr, el_end) {
  use_utf8();
  history_.emplace();  // Its file is decoded by the locale too.
  editor_.reset(el_init("weir", stdin, screen_file(), stderr));
  if (!editor_) throw std::bad_alloc();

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
  el_set(editor, EL_HIST, history, history_->get());
  el_wset(editor, EL_ADDFN, L"weir-paste", L"Insert pasted text", insert_paste);
  el_set(editor, EL_BIND, "\\e[200~", "weir-paste", nullptr);
  el_set(editor, EL_BIND, "\\e[3~", "ed-delete-next-char", nullptr);
  el_set(editor, EL_BIND, "^W", "ed-delete-prev-word", nullptr);
  el_set(editor, EL_BIND, "^R", "em-inc-search-prev", nullptr);
  el_source(editor, nullptr);  // ~/.editrc
}

std::optional<std::string> LineEditor::read() {
  std::string message;
  for (prompt_ = first_prompt;; prompt_ = "  ") {
    const std::optional<std::string> line = read_line();
    if (!line) {
      show("\n");
      return interrupts_.take() ? std::optional<std::string>("") : std::nullopt;
    }
    message += *line;
    if (const auto open = find_opening(message)) {
      if (message.size() >= *open + 2 * triple.size() &&
          trim_right(message).substr(*open + triple.size()).ends_with(triple))
        break;
      // A line such as """Docs""" here, which closes its own quotes, is plain text.
      if (prompt_ == first_prompt && message.find(triple, *open + triple.size()) != message.npos)
        break;
      message += '\n';
      continue;
    }
    if (!line->ends_with('\\')) break;
    message.back() = '\n';
  }
  if (!message.empty() && !message.starts_with(' ')) history_->add(message);
  const auto open = find_opening(message);
  const std::string_view inside = open ? trim_right(message).substr(*open + triple.size()) : "";
  was_quoted_ = open == 0;
  if (!inside.ends_with(triple)) return message;
  std::string_view text = inside.substr(0, inside.size() - triple.size());
  if (text.starts_with('\n')) text.remove_prefix(1);
  return concat(message.substr(0, open.value_or(0)), text);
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

}  // namespace weir::cli
