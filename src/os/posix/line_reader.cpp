#include "os/line_reader.h"

#include <histedit.h>
#include <langinfo.h>

#include <clocale>
#include <cstdio>

#include "os/descriptor.h"
#include "os/posix/history.h"
#include "os/terminal.h"

namespace weir::system {
namespace {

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

struct LineReader::State {
  std::FILE* screen;
  const char* prompt = "";
  std::unique_ptr<History> history;
  std::unique_ptr<EditLine, decltype(&el_end)> editor{nullptr, el_end};

  void ask_terminal(const char* code) const {
    if (takes_escape_codes(::fileno(screen))) std::fputs(code, screen);
    std::fflush(screen);
  }
};

LineReader::LineReader(int screen, const Notice& notice)
    : state_(new State{screen == standard_output ? stdout : stderr}) {
  use_utf8();
  state_->history = std::make_unique<History>(notice);  // Its file is decoded by the locale too.
  state_->editor.reset(el_init("weir", stdin, state_->screen, stderr));
  EditLine* editor = state_->editor.get();
  if (!editor) throw std::bad_alloc();

  el_set(editor, EL_CLIENTDATA, &state_->prompt);
  el_set(
      editor, EL_PROMPT, +[](EditLine* asking) {
        const char** prompt = nullptr;
        el_get(asking, EL_CLIENTDATA, &prompt);
        return *prompt;
      });
  el_set(editor, EL_EDITOR, "emacs");
  el_set(editor, EL_SIGNAL, 1);
  el_set(editor, EL_HIST, history, state_->history->get());
  el_wset(editor, EL_ADDFN, L"weir-paste", L"Insert pasted text", insert_paste);
  el_set(editor, EL_BIND, "\\e[200~", "weir-paste", nullptr);
  el_set(editor, EL_BIND, "\\e[3~", "ed-delete-next-char", nullptr);
  el_set(editor, EL_BIND, "^W", "ed-delete-prev-word", nullptr);
  el_set(editor, EL_BIND, "^R", "em-inc-search-prev", nullptr);
  el_source(editor, nullptr);  // ~/.editrc
}

LineReader::~LineReader() = default;

std::optional<std::string> LineReader::read(const char* prompt) {
  state_->prompt = prompt;
  state_->ask_terminal("\x1B[?2004h");  // To bracket pastes.
  int size = 0;
  const char* text = el_gets(state_->editor.get(), &size);
  state_->ask_terminal("\x1B[?2004l");
  if (text == nullptr) return std::nullopt;
  std::string line = text;
  if (line.ends_with('\n')) line.pop_back();
  return line;
}

void LineReader::remember(const std::string& message) { state_->history->add(message); }

}  // namespace weir::system
