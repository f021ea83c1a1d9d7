#include <filesystem>
#include <utility>

#include "base/ascii.h"
#include "base/error.h"
#include "cli/command.h"
#include "cli/console.h"
#include "cli/image_options.h"
#include "cli/input.h"
#include "cli/interrupt.h"
#include "cli/line_editor.h"
#include "cli/open_options.h"
#include "cli/reply_printer.h"
#include "cli/shared_options.h"
#include "weir/engine.h"
#include "weir/image_file.h"

namespace weir::cli {
namespace {

constexpr std::string_view chat_help =
    "Ctrl-C stops a reply, and Ctrl-D or /exit ends the chat. /clear starts a new one.\n"
    "End a line with \\ to go on to the next. /image FILE adds a picture to the next message.\n";

bool is_blank(std::string_view text) { return trim(text).empty(); }

class Run final : public Command {
 public:
  Options options() override {
    return join({
        {
            model_argument(model_name_, " (Qwen/Qwen3.5-0.8B)"),
            positional("PROMPT", Option::Kind::text, "Answer this, after any piped input, and exit",
                       prompt_),
            {"--system", "TEXT", "The system message",
             [this](const std::string& text) { system_ = text; }},
            path("--schema", "FILE", "Answer with JSON that this JSON Schema accepts",
                 schema_file_),
            {"--image", "FILE", "Show the model this image file; may be repeated",
             [this](const std::string& path) { image_files_.push_back(path); }, Option::Kind::path},
            image_pixels_option(image_pixels_),
            mmproj_option(open_),
            lora_option(open_),
            yarn_option(open_),
            flag("--think", "Reason before answering", think_),
            flag("--no-think", "Answer at once", no_think_),
            flag("--raw", "Continue the text, with no chat template", raw_),
            flag("--json", "Print the reply as one JSON object", json_),
            flag("--logprobs", "Also give each token's log-probability", logprobs_),
            stock_template_option(conversation_.departures),
        },
        request_options(request_),
        engine_options(engine_options_),
    });
  }

  void run() override {
    if (logprobs_) request_.logprobs = 0;
    check_call();
    if (schema_file_) {
      request_.response_format = {ResponseFormat::Kind::json_schema,
                                  read_small_text("--schema", *schema_file_)};
      conversation_.answer_schema = request_.response_format.schema;
    }
    start_conversation();
    const std::optional<std::string> message = single_message();
    const Model model = open_model(model_name_, open_, console_observer());
    for (const std::string& path : image_files_) attach(model, path);
    // A chat's options and system message are tried out too, before the weights are read.
    const Request request = request_for(model, message.value_or("?"));
    validate(request, model, engine_options_);

    Engine engine = load_engine(model, engine_options_);
    InterruptGuard interrupts;
    if (!message) return chat(engine, interrupts);
    const Reply reply = answer(engine, request, interrupts);
    if (interrupts.take()) die_of_interrupt();
    if (schema_file_) require_whole_document(reply);
  }

 private:
  void check_call() const {
    if (think_ && no_think_) {
      fail(ErrorKind::invalid_argument, "--think and --no-think conflict; give one of them");
    }
    if (raw_ && (system_ || think_ || no_think_ || !image_files_.empty())) {
      fail(ErrorKind::invalid_argument,
           "--raw uses no chat template, so it takes no --system, --think, --no-think or --image");
    }
    std::error_code ignored;
    if (model_name_ && !prompt_ && model_name_->find(' ') != std::string::npos &&
        model_name_->find('/') == std::string::npos &&
        !std::filesystem::exists(*model_name_, ignored)) {
      fail(ErrorKind::invalid_argument, "there is no model ", quote(*model_name_),
           "; a prompt goes after the model, or for the default model, in a pipe to `weir run`");
    }
    validate(request_);
  }

  /// A script must not take half a document for the answer.
  void require_whole_document(const Reply& reply) const {
    if (reply.finish_reason == FinishReason::stop && !reply.stop_string) return;
    fail(ErrorKind::resources, "the JSON is unfinished: ",
         reply.stop_string ? "a stop string ended it; leave --stop out"
         : request_.max_tokens == std::ssize(reply.tokens)
             ? "it reached --max-tokens; raise that, or bound the schema's strings and arrays"
             : "the context is full; raise --context");
  }

  void start_conversation() {
    conversation_.messages.clear();
    if (think_ || no_think_) conversation_.think = think_;
    if (system_) {
      conversation_.messages.push_back({.role = "system", .content = decode_message(*system_)});
    }
  }

  /// Piped input and then the prompt, or nothing if this is a chat.
  std::optional<std::string> single_message() const {
    if (input_is_terminal() && !prompt_) return std::nullopt;
    const auto decode = raw_ ? decode_text : decode_message;
    std::string message = input_is_terminal() ? "" : decode(read_input());
    const std::string prompt = decode(prompt_.value_or(""));
    if (!raw_ && !message.empty() && !prompt.empty()) message += "\n\n";
    message += prompt;
    if (raw_ ? message.empty() : is_blank(message) && image_files_.empty()) {
      fail(ErrorKind::invalid_argument,
           "the prompt is empty; give one after the model, pipe one in, or chat in a terminal");
    }
    return message;
  }

  /// The image goes before the text of the next message.
  void attach(const Model& model, const std::string& path) {
    const Image whole = read_image(path);
    const Image scaled = model.scale(whole, image_pixels_);
    if (std::int64_t{whole.width()} * whole.height() > image_pixels_) {
      notice(concat(quote(path), " is scaled from ", whole.width(), " x ", whole.height(), " to ",
                    scaled.width(), " x ", scaled.height(), "; --image-pixels sets the budget"));
    }
    attached_.push_back({.image = scaled, .scaled = true});
  }

  void attach_in_chat(const Model& model, std::string_view typed) try {
    if (raw_)
      fail(ErrorKind::invalid_argument, "--raw uses no chat template, so it takes no image");
    attach(model, typed_path(typed));
    notice("the picture goes with the next message");
  } catch (const Error& error) {
    report(error);
  }

  /// The conversation so far and then `message`. In raw mode each message stands alone.
  Request request_for(const Model& model, const std::string& message) const {
    Conversation conversation = conversation_;
    conversation.messages.push_back({.role = "user", .content = message, .images = attached_});
    Request request = request_;
    request.prompt = raw_ ? model.prompt(message) : model.prompt(conversation);
    return request;
  }

  Reply answer(Engine& engine, const Request& request, InterruptGuard& interrupts) const {
    ReplyPrinter printer;
    Listener listener;
    if (!json_) listener.on_delta = [&](const Delta& delta) { printer.add(delta); };
    Reply reply;
    try {
      reply = interrupts.wait(engine.submit(request, listener));
    } catch (...) {
      printer.finish();
      throw;
    }
    printer.finish();

    const EngineOptions& chosen = engine.info().options;
    if (reply.finish_reason == FinishReason::length &&
        request.max_tokens != std::ssize(reply.tokens)) {
      notice(concat("the reply was cut off, as the context of ", chosen.context,
                    " tokens is full; raise --context, or shorten the conversation"));
    }
    if (reply.reasoning_closed == ReasoningClosed::loop)
      notice("the reasoning repeated itself, and was closed");
    if (reply.reasoning_closed == ReasoningClosed::ended)
      notice("the reasoning ended with no answer, and was closed");
    if (reply.cache_miss && reply.cache_miss->cause == CacheMiss::Cause::evicted) {
      notice(to_string(*reply.cache_miss));
    }
    if (json_) {
      print(to_json(reply, logprobs_).line());
    } else {
      print_logprobs(reply, engine.model());
      print_speeds(reply.timings, chosen);
    }
    return reply;
  }

  void chat(Engine& engine, InterruptGuard& interrupts) {
    const std::string& name = engine.model().info().name;
    print_text(Stream::error, concat("Chatting with ", name, ".\n", chat_help), Style::dim);
    LineEditor editor(interrupts);
    while (const std::optional<std::string> line = editor.read()) {
      if (*line == "/exit" || *line == "/quit" || *line == "/bye") return;
      if (*line == "/help") {
        print_text(Stream::error, chat_help, Style::dim);
      } else if (*line == "/clear") {
        start_conversation();
        attached_.clear();
        notice("the conversation is cleared");
      } else if (*line == "/image" || line->starts_with("/image ")) {
        attach_in_chat(engine.model(), line->substr(std::strlen("/image")));
      } else if (!is_blank(*line)) {
        take_turn(engine, decode_message(*line), interrupts);
        interrupts.take();
      }
    }
  }

  /// A turn that fails, or is stopped before its answer begins, leaves no trace.
  void take_turn(Engine& engine, const std::string& message, InterruptGuard& interrupts) {
    try {
      const Reply reply = answer(engine, request_for(engine.model(), message), interrupts);
      if (reply.finish_reason == FinishReason::cancelled && reply.text.empty()) return;
      conversation_.messages.push_back(
          {.role = "user", .content = message, .images = std::exchange(attached_, {})});
      conversation_.messages.push_back(
          {.role = "assistant", .content = reply.text, .reasoning = reply.reasoning});
    } catch (const Error& error) {
      report(error);
      attached_.clear();
      notice("that message was left out, and the chat goes on; /clear starts a new one");
    }
  }

  std::optional<std::string> model_name_;
  std::optional<std::string> prompt_;
  std::optional<std::string> system_;
  std::optional<std::string> schema_file_;
  std::vector<std::string> image_files_;
  int image_pixels_ = default_image_pixels;
  OpenOptions open_;
  std::vector<MessageImage> attached_;  ///< For the next message.
  bool think_ = false;
  bool no_think_ = false;
  bool raw_ = false;
  bool json_ = false;
  bool logprobs_ = false;
  Request request_;
  EngineOptions engine_options_{.streams = 1};
  Conversation conversation_;
};

}  // namespace

std::unique_ptr<Command> make_run() { return std::make_unique<Run>(); }

}  // namespace weir::cli
