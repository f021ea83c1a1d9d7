#include "cli/chat.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/ascii.h"
#include "base/efforts.h"
#include "cli/chat_file.h"
#include "cli/console.h"
#include "cli/image_options.h"
#include "cli/input.h"
#include "cli/line_editor.h"
#include "cli/shared_options.h"
#include "cli/suggest.h"
#include "os/file.h"

namespace weir::cli {
namespace {

constexpr std::string_view chat_keys =
    "Ctrl-C stops a reply, and Ctrl-D or /exit ends the chat. /help lists the commands.\n"
    "Put \"\"\" around several lines, or end a line with \\ to go on to the next.\n";

/// The first word, and all that follows it.
std::pair<std::string_view, std::string_view> split_word(std::string_view text) {
  const std::size_t end = std::min(text.find_first_of(blanks), text.size());
  return {text.substr(0, end), trim(text.substr(end))};
}

void show(std::string_view text) { print_text(Stream::error, text, Style::dim); }

class Chat {
 public:
  Chat(Engine& engine, Dialogue& dialogue, InterruptGuard& interrupts)
      : engine_(engine), dialogue_(dialogue), interrupts_(interrupts), given_(dialogue.request) {}

  void run() {
    if (!is_quiet) show(concat("Chatting with ", model().info().name, ".\n", chat_keys));
    LineEditor editor(interrupts_);
    for (std::optional<std::string> line; !has_ended_ && (line = editor.read());
         interrupts_.take()) {
      try {
        // A path such as /etc/hosts is no command, and two slashes stand for one.
        const std::string_view word = split_word(*line).first;
        if (!editor.was_quoted() && word.starts_with('/') && word.find('/', 1) == word.npos) {
          obey(word, split_word(*line).second);
        } else if (!trim(*line).empty()) {
          const bool is_escaped = !editor.was_quoted() && word.starts_with("//") && word.size() > 2;
          take_turn({.role = "user",
                     .content = decode_message(line->substr(is_escaped ? 1 : 0)),
                     .images = std::exchange(dialogue_.attached, {})});
        }
      } catch (const Error& error) {
        report(error);
      }
    }
  }

 private:
  struct Verb {
    std::string_view name, argument, help;
    void (Chat::*run)(std::string_view);
  };

  static std::span<const Verb> verbs() {
    static constexpr Verb all[] = {
        {"/system", "[TEXT]", "Show or set the system message; \"\" removes it", &Chat::system},
        {"/set", "[NAME VALUE]", "Show the settings, or change one, such as temperature 0.7",
         &Chat::set},
        {"/think", "[on|off|auto|LEVEL]", "Whether the model reasons first, and how hard",
         &Chat::think},
        {"/image", "FILE", "Add a picture to the next message", &Chat::image},
        {"/retry", "", "Answer the last message again", &Chat::retry},
        {"/undo", "", "Take back the last message and its reply", &Chat::undo},
        {"/drop", "", "Forget the older half of the conversation, to make room", &Chat::drop},
        {"/clear", "", "Start a new conversation", &Chat::clear},
        {"/save", "FILE", "Save the conversation and its settings", &Chat::save},
        {"/load", "FILE", "Go on from a saved one", &Chat::load},
        {"/help", "", "List these", &Chat::help},
        {"/exit", "", "End the chat", &Chat::exit}};
    return all;
  }

  const Model& model() const { return engine_.model(); }
  std::vector<Message>& messages() { return dialogue_.conversation.messages; }
  auto first_turn() { return std::ranges::find(messages(), "user", &Message::role); }

  void obey(std::string_view word, std::string_view argument) {
    const std::string_view name = word == "/quit" || word == "/bye" ? "/exit"
                                  : word == "/?"                    ? "/help"
                                                                    : word;
    const auto verb = std::ranges::find(verbs(), name, &Verb::name);
    if (verb == verbs().end()) {
      std::vector<std::string_view> names;
      for (const Verb& each : verbs()) names.push_back(each.name);
      fail(ErrorKind::invalid_argument, quote(word), " is not a command; ",
           suggest(word, names, "/help lists them, and a message may begin with //"));
    }
    if (verb->argument.empty() ? !argument.empty()
                               : argument.empty() && !verb->argument.starts_with('[')) {
      fail(ErrorKind::invalid_argument, verb->name, " takes ",
           verb->argument.empty() ? "nothing after it" : "a file's name");
    }
    (this->*verb->run)(argument);
  }

  /// A turn that fails, or is stopped before its answer begins, leaves no trace but for /retry.
  void take_turn(const Message& message) {
    unanswered_ = message;
    try {
      const Reply reply =
          dialogue_.answer(engine_, dialogue_.request_for(model(), message), interrupts_);
      if (reply.finish_reason == FinishReason::cancelled && reply.text.empty()) return;
      unanswered_.reset();
      messages().push_back(message);
      messages().push_back(
          {.role = "assistant", .content = reply.text, .reasoning = reply.reasoning});
      const Timings& timings = reply.timings;
      if (timings.cache_n + timings.prompt_n + timings.predicted_n >=
          engine_.info().options.context)
        offer_room();
    } catch (const Error& error) {
      report(error);
      notice("that message was left out, and the chat goes on");
      if (error.kind() == ErrorKind::context_overflow && first_turn() != messages().end())
        offer_room();
    }
  }

  static void offer_room() {
    notice(
        "to go on, /drop forgets the older half of the conversation, and /retry then answers "
        "again; /save FILE keeps it all first");
  }

  void require_template(std::string_view what) const {
    if (dialogue_.raw)
      fail(ErrorKind::invalid_argument, "--raw uses no chat template, so it takes no ", what);
  }

  void system(std::string_view text) {
    require_template("system message");
    if (text.empty()) {
      const bool has_one = !messages().empty() && messages().front().role == "system";
      return show(has_one ? messages().front().content + '\n' : "There is no system message.\n");
    }
    const bool is_quoted =
        text.size() > 1 && text.starts_with('"') && text.find('"', 1) == text.size() - 1;
    dialogue_.set_system(
        decode_message(std::string(is_quoted ? text.substr(1, text.size() - 2) : text)));
    notice(text == "\"\"" ? "the system message is removed" : "the system message is set");
  }

  /// It also takes Ollama's forms, such as `/set parameter num_predict 50` and `/set nothink`.
  void set(std::string_view argument) {
    const auto [word, value] = split_word(argument);
    if (word == "parameter") return set(value);
    if (word == "system") return system(value);
    if (word == "think" || word == "nothink")
      return think(word == "nothink" ? "off" : value.empty() ? "on" : value);
    if (word.empty()) return list_settings();
    std::string name(word == "num_predict"      ? "max_tokens"
                     : word == "repeat_penalty" ? "repetition_penalty"
                                                : word);
    std::ranges::replace(name, '_', '-');
    Settings settings = settings_;
    if (value == "default" || (name != "stop" && name != "logit-bias")) {
      std::erase_if(settings, [&](const auto& each) { return each.first == name; });
    }
    if (value != "default" || settings.size() == settings_.size())
      settings.emplace_back(name, value);
    dialogue_.request = with(settings);
    settings_ = std::move(settings);
    notice(concat(name, " is ", value == "default" ? "as it was at the start" : value));
  }

  /// The command line's request, after these settings.
  Request with(const Settings& settings) const {
    Request request = given_;
    Options options = request_options(request);
    std::erase_if(options, [](const Option& option) { return option.kind == Option::Kind::flag; });
    std::vector<std::string_view> names;
    for (const Option& option : options) names.push_back(std::string_view(option.name).substr(2));
    for (const auto& [name, value] : settings) {
      const auto found = std::ranges::find(names, name);
      if (found == names.end())
        fail(ErrorKind::invalid_argument, quote(name), " is not a setting; ",
             suggest(name, names, "/set lists them"));
      if (value.empty()) fail(ErrorKind::invalid_argument, "give ", name, " a value, or 'default'");
      try {
        if (value != "default") options[found - names.begin()].give(value);
      } catch (const Error& error) {
        fail(error.kind(), name, ": ", error.what());
      }
    }
    request.prompt = {{0}};
    validate(request, model(), engine_.info().options);
    return request;
  }

  void list_settings() const {
    Request unused;
    for (const Option& option : request_options(unused)) {
      std::string values;
      for (const auto& [name, value] : settings_) {
        if ("--" + name == option.name) values += value + ' ';
      }
      if (option.kind != Option::Kind::flag)
        show(fmt::format("{:<20}{:<10}{}\n", option.name.substr(2), values, option.help));
    }
  }

  void think(std::string_view word) {
    require_template("thinking");
    Conversation& conversation = dialogue_.conversation;
    const bool is_level = word != "none" && std::ranges::count(effort_levels, word) > 0;
    if (word.empty()) word = conversation.think == true ? "off" : "on";
    if (!is_level && word != "on" && word != "off" && word != "auto") {
      fail(ErrorKind::invalid_argument,
           "/think takes on, off, auto, or a level: minimal, low, medium, high, xhigh or max");
    }
    conversation.think = word == "auto" ? std::nullopt : std::optional(word != "off");
    conversation.reasoning_effort = is_level ? word : "";
    notice(concat("thinking is ", word == "auto" ? "left to the model's template" : word));
    dialogue_.check_thinking(model());
  }

  void image(std::string_view typed) {
    require_template("image");
    dialogue_.attach(model(), typed_path(typed));
    notice("the picture goes with the next message");
  }

  /// The last message of the user's, and what follows it.
  std::vector<Message> take_last_turn() {
    const auto after = std::find_if(messages().rbegin(), messages().rend(),
                                    [](const Message& each) { return each.role == "user"; });
    if (after == messages().rend()) fail(ErrorKind::invalid_argument, "there is no message yet");
    std::vector<Message> turn(std::prev(after.base()), messages().end());
    messages().resize(messages().size() - turn.size());
    return turn;
  }

  void retry(std::string_view) {
    if (unanswered_) return take_turn(Message(*unanswered_));
    const std::vector<Message> turn = take_last_turn();
    take_turn(turn.front());
    if (std::exchange(unanswered_, std::nullopt))
      messages().insert(messages().end(), turn.begin(), turn.end());
  }

  void undo(std::string_view) {
    notice(concat("took back ", quote(take_last_turn().front().content)));
    unanswered_.reset();
  }

  void drop(std::string_view) {
    const auto count = std::ranges::count(messages(), "user", &Message::role);
    if (count == 0) fail(ErrorKind::invalid_argument, "there is no message yet");
    auto kept = first_turn();
    for (std::ptrdiff_t seen = 0;
         kept != messages().end() && (kept->role != "user" || seen++ < (count + 1) / 2);)
      ++kept;
    messages().erase(first_turn(), kept);
    notice(concat("forgot the first ", (count + 1) / 2, " of your ", count,
                  " messages, with their replies"));
  }

  void clear(std::string_view) {
    messages().erase(first_turn(), messages().end());
    dialogue_.attached.clear();
    unanswered_.reset();
    own_files_.clear();
    notice("the conversation is cleared");
  }

  void save(std::string_view typed) {
    const std::string path = typed_path(typed);
    if (is_there(path) && !own_files_.contains(path)) {
      fail(ErrorKind::invalid_argument, quote(path),
           " exists, and is not this chat's; choose another name");
    }
    save_chat(path, dialogue_, settings_, model());
    own_files_.insert(path);
    notice(concat("saved in ", quote(path)));
  }

  void load(std::string_view typed) {
    require_template("saved chat");
    const std::string path = typed_path(typed);
    Dialogue loaded = dialogue_;
    Settings settings = load_chat(path == "-" ? "./-" : path, loaded, model());
    loaded.request = with(settings);
    dialogue_ = std::move(loaded);
    settings_ = std::move(settings);
    unanswered_.reset();
    own_files_ = {path};
    notice(concat("loaded ", messages().size(), " messages"));
    if (first_turn() != messages().end()) show(messages().back().content + '\n');
  }

  void help(std::string_view) {
    for (const Verb& verb : verbs())
      show(fmt::format("{:<28}{}\n", concat(verb.name, ' ', verb.argument), verb.help));
    show(chat_keys);
  }

  void exit(std::string_view) { has_ended_ = true; }

  Engine& engine_;
  Dialogue& dialogue_;
  InterruptGuard& interrupts_;
  const Request given_;
  Settings settings_;
  std::optional<Message> unanswered_;
  std::set<std::string> own_files_;  ///< That this conversation came from, or was saved in.
  bool has_ended_ = false;
};

}  // namespace

void chat(Engine& engine, Dialogue& dialogue, InterruptGuard& interrupts) {
  Chat(engine, dialogue, interrupts).run();
}

}  // namespace weir::cli
