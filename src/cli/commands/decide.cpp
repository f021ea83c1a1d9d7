#include "weir/decide.h"

#include "base/ascii.h"
#include "base/format.h"
#include "cli/command.h"
#include "cli/console.h"
#include "cli/decisions.h"
#include "cli/image_options.h"
#include "cli/input.h"
#include "cli/open_options.h"
#include "cli/shared_options.h"
#include "json/parse.h"

namespace weir::cli {
namespace {

class Decide final : public Command {
 public:
  Options options() override {
    return join({{model_argument(model_name_),
                  positional("FILE", Option::Kind::path,
                             "A System One request, or - for standard input", file_),
                  decision_temperature_option(temperature_), image_pixels_option(image_pixels_),
                  mmproj_option(open_), lora_option(open_), yarn_option(open_),
                  flag("--show-prompts", "Print each question's prompt as JSON, and decide nothing",
                       show_prompts_)},
                 engine_options(options_)});
  }

  void run() override {
    const std::string text = read_document(file_);
    refuse_several(text);
    DecisionRequest request = read_decision_request(text);
    request.temperature = temperature_;
    if (image_pixels_ > 0) request.max_image_pixels = image_pixels_;
    for (const std::string& field : request.ignored) {
      notice(concat("the request's field ", quote(field), " has no effect"));
    }
    const Model model = Model::open(model_name_, console_observer(), open_);
    const std::vector<Prompt> prompts = decision_prompts(model, request, options_);
    if (show_prompts_) return show(request, prompts, model);

    Engine engine = load_engine(model, options_);
    const Decision decision = submit(engine, request).wait();
    print_text(Stream::output, to_json(decision) + '\n');
    if (!decision.calibrated) {
      notice(
          "a chat model's probabilities are uncalibrated; `weir eval` fits a "
          "--decision-temperature on labelled tasks");
    }
  }

 private:
  static void refuse_several(std::string_view text) {
    text = trim(text);
    const auto first = json::try_parse(text.substr(0, text.find('\n'))).value_or(Json());
    const bool has_lines = first.is_object() && text.find('\n') != text.npos;
    if (!has_lines && !(text.starts_with('[') && trim_left(text.substr(1)).starts_with('{')))
      return;
    fail(ErrorKind::invalid_argument,
         "the file holds several requests, and `weir decide` takes one; for many ",
         "states, use `weir batch MODEL ROWS --questions FILE --out FILE`");
  }

  static void show(const DecisionRequest& request, const std::vector<Prompt>& prompts,
                   const Model& model) {
    for (std::size_t i = 0; i < prompts.size(); ++i) {
      const std::vector<Token>& tokens = prompts[i].tokens;
      print(Json::object({{"id", request.questions[i].id},
                          {"text", model.detokenize(tokens)},
                          {"tokens", tokens}})
                .line());
    }
  }

  std::string model_name_;
  std::string file_;
  std::optional<double> temperature_;
  int image_pixels_ = 0;
  OpenOptions open_;
  bool show_prompts_ = false;
  EngineOptions options_{.draft = Draft::none};
};

}  // namespace

std::unique_ptr<Command> make_decide() { return std::make_unique<Decide>(); }

}  // namespace weir::cli
