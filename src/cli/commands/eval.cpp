#include <fmt/format.h>

#include "base/error.h"
#include "cli/command.h"
#include "cli/console.h"
#include "cli/decisions.h"
#include "cli/input.h"
#include "cli/open_options.h"
#include "cli/shared_options.h"
#include "json/json.h"
#include "weir/evaluate.h"

namespace weir::cli {
namespace {

constexpr int usual_window = 512;

class Eval final : public Command {
 public:
  Options options() override {
    return join(
        {{model_argument(model_name_),
          positional("TEXTFILE", Option::Kind::path,
                     "The text to score; or labelled decisions, in a .jsonl file or a folder",
                     text_file_),
          {"--reference", "MODEL", "Also give the KL divergence from this model at --quant none",
           [this](const std::string& name) { reference_name_ = name; }, Option::Kind::model},
          count("--window", "Tokens in a window, of which the second half is scored (512)", window_,
                4),
          number("--windows", "The most windows to score", windows_),
          decision_temperature_option(temperature_),
          lora_option(open_),
          yarn_option(open_),
          flag("--json", "Print one JSON object", json_)},
         engine_options(options_)});
  }

  void run() override {
    const bool tasks = holds_tasks(text_file_);
    if (tasks ? reference_name_ || windows_ || window_ != usual_window : temperature_.has_value()) {
      fail(ErrorKind::invalid_argument, "--reference, --window and --windows go with a text, and ",
           "--decision-temperature with a .jsonl file of tasks");
    }
    if (tasks) return evaluate_tasks(model_name_, open_, text_file_, options_, temperature_, json_);

    options_.streams = 1;
    options_.cache_size = options_.cache_size.value_or(0);
    const Observer observer = console_observer();
    const std::string text = read_document(text_file_);
    const Model model = Model::open(model_name_, observer, open_);
    const auto windows = make_windows(model, text, window_, windows_);
    validate({.prompt = {windows[0]}, .max_tokens = 0}, model, options_);
    std::optional<Model> reference_model;
    if (reference_name_) reference_model = Model::open(*reference_name_, observer);

    options_.context = window_;
    Engine engine = load_engine(model, options_);
    std::optional<Engine> reference;
    if (reference_model) {
      options_.quant = Quant::none;
      options_.kv = Kv::automatic;
      reference = load_engine(*reference_model, options_);
    }
    report(evaluate(engine, reference ? &*reference : nullptr, windows, observer), engine.info());
  }

 private:
  void report(const Evaluation& result, const EngineInfo& info) const {
    std::vector<std::pair<std::string_view, double>> figures = {{"perplexity", result.perplexity}};
    if (const auto& divergence = result.divergence) {
      figures.insert(figures.end(), {{"reference_perplexity", divergence->reference_perplexity},
                                     {"kl_mean", divergence->kl_mean},
                                     {"kl_p99", divergence->kl_p99},
                                     {"top1_agreement", divergence->top1_agreement}});
    }
    figures.emplace_back("bits_per_weight", info.bits_per_weight);
    if (json_) {
      Json members = Json::object();
      for (const auto& [name, value] : figures) members.add(name, value);
      members.add("tokens", result.tokens);
      return print(members.line());
    }
    for (const auto& [name, value] : figures) print(fmt::format("{:<22}{:.5g}\n", name, value));
    print(fmt::format("{:<22}{}\n", "tokens", result.tokens));
  }

  std::string model_name_;
  OpenOptions open_;
  std::string text_file_;
  std::optional<std::string> reference_name_;
  std::optional<double> temperature_;
  int window_ = usual_window;
  std::optional<int> windows_;
  bool json_ = false;
  EngineOptions options_{.draft = Draft::none};
};

}  // namespace

std::unique_ptr<Command> make_eval() { return std::make_unique<Eval>(); }

}  // namespace weir::cli
