#include <filesystem>
#include <utility>

#include "base/ascii.h"
#include "cli/chat.h"
#include "cli/command.h"
#include "cli/console.h"
#include "cli/image_options.h"
#include "cli/input.h"
#include "cli/open_options.h"
#include "cli/shared_options.h"
#include "os/paths.h"

namespace weir::cli {
namespace {

class Run final : public Command {
 public:
  Options options() override {
    return join({
        {
            model_argument(model_name_, " (Qwen/Qwen3.5-0.8B)"),
            positional("PROMPT", Option::Kind::text, "Answer this, after any piped input, and exit",
                       prompt_),
            {"--image", "FILE", "Show the model this image file; may be repeated",
             [this](const std::string& path) { image_files_.push_back(path); }, Option::Kind::path},
            image_pixels_option(dialogue_.image_pixels),
            mmproj_option(open_),
            lora_option(open_),
            yarn_option(open_),
            flag("--json", "Print the reply as one JSON object", dialogue_.json),
            flag("--logprobs", "Also give each token's log-probability", dialogue_.logprobs),
        },
        dialogue_.options(),
        engine_options(engine_options_),
    });
  }

  void run() override {
    check_call();
    dialogue_.settle();
    const std::optional<std::string> text = single_message();
    const Model model = open_model(model_name_, open_, console_observer());
    if (!text) dialogue_.image_files.emplace();
    for (const std::string& path : image_files_) dialogue_.attach(model, path);
    // A chat's options and system message are tried out too, before the weights are read.
    const Request request = dialogue_.request_for(
        model, {.role = "user", .content = text.value_or("?"), .images = dialogue_.attached});
    validate(request, model, engine_options_);
    dialogue_.check_thinking(model);

    Engine engine = load_engine(model, engine_options_);
    InterruptGuard interrupts;
    if (!text) return chat(engine, dialogue_, interrupts);
    const Reply reply = dialogue_.answer(engine, request, interrupts);
    if (interrupts.take()) system::die_of_interrupt();
    if (dialogue_.schema_file) require_whole_document(reply);
  }

 private:
  void check_call() const {
    if (dialogue_.raw && !image_files_.empty()) {
      fail(ErrorKind::invalid_argument, "--raw uses no chat template, so it takes no --image");
    }
    std::error_code ignored;
    if (model_name_ && !prompt_ && model_name_->find(' ') != std::string::npos &&
        last_name(*model_name_) == *model_name_ &&
        !std::filesystem::exists(*model_name_, ignored)) {
      fail(ErrorKind::invalid_argument, "there is no model ", quote(*model_name_),
           "; a prompt goes after the model, or for the default model, in a pipe to `weir run`");
    }
  }

  /// A script must not take half a document for the answer.
  void require_whole_document(const Reply& reply) const {
    if (reply.finish_reason == FinishReason::stop && !reply.stop_string) return;
    fail(ErrorKind::resources, "the JSON is unfinished: ",
         reply.stop_string ? "a stop string ended it; leave --stop out"
         : dialogue_.request.max_tokens == std::ssize(reply.tokens)
             ? "it reached --max-tokens; raise that, or bound the schema's strings and arrays"
             : "the context is full; raise --context");
  }

  /// Piped input and then the prompt, or nothing if this is a chat.
  std::optional<std::string> single_message() const {
    if (input_is_terminal() && !prompt_) return std::nullopt;
    const auto decode = dialogue_.raw ? decode_text : decode_message;
    std::string message = input_is_terminal() ? "" : decode(read_input());
    const std::string prompt = decode(prompt_.value_or(""));
    if (!dialogue_.raw && !message.empty() && !prompt.empty()) message += "\n\n";
    message += prompt;
    if (dialogue_.raw ? message.empty() : trim(message).empty() && image_files_.empty()) {
      fail(ErrorKind::invalid_argument,
           "the prompt is empty; give one after the model, pipe one in, or chat in a terminal");
    }
    return message;
  }

  std::optional<std::string> model_name_;
  std::optional<std::string> prompt_;
  std::vector<std::string> image_files_;
  OpenOptions open_;
  EngineOptions engine_options_{.streams = 1};
  Dialogue dialogue_;
};

}  // namespace

std::unique_ptr<Command> make_run() { return std::make_unique<Run>(); }

}  // namespace weir::cli
