#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "base/format.h"
#include "cli/command.h"
#include "cli/console.h"
#include "cli/open_options.h"
#include "cli/shared_options.h"
#include "weir/plan.h"

namespace weir::cli {
namespace {

/// Weights that differ only in the number of their layer or expert.
struct Family {
  WeightInfo weight;
  int count = 0;
};

std::string without_numbers(std::string_view name) {
  std::string pattern;
  for (const char letter : name) {
    const bool in_index = pattern.ends_with('.') || pattern.ends_with('*');
    if (!in_index || !std::isdigit(static_cast<unsigned char>(letter))) {
      pattern += letter;
    } else if (!pattern.ends_with('*')) {
      pattern += '*';
    }
  }
  return pattern;
}

std::vector<Family> group(const std::vector<WeightInfo>& weights, bool one_by_one) {
  std::vector<Family> families;
  for (WeightInfo weight : weights) {
    if (!one_by_one) weight.name = without_numbers(weight.name);
    const auto same =
        one_by_one ? families.end() : std::ranges::find_if(families, [&](const Family& family) {
          const WeightInfo& other = family.weight;
          return other.name == weight.name && other.stored_type == weight.stored_type &&
                 other.type == weight.type;
        });
    if (same == families.end()) {
      families.push_back({weight, 1});
    } else {
      ++same->count;
    }
  }
  return families;
}

std::string describe_weights(const EngineInfo& info, bool one_by_one) {
  constexpr std::string_view row = "{:<44} {:>6} {:>14}  {:<8} {:<8} {:>10}  {}\n";
  std::string text =
      fmt::format(row, "weights", "count", "shape", "stored", "runs as", "size", "kernel");
  std::vector<WeightInfo> weights = info.weights;
  weights.insert(weights.end(), info.vision_weights.begin(), info.vision_weights.end());
  for (const auto& [weight, count] : group(weights, one_by_one)) {
    text += fmt::format(row, weight.name, count, concat(weight.rows, " x ", weight.columns),
                        weight.stored_type, weight.type, format_bytes(count * weight.bytes),
                        weight.kernel + (weight.tuned ? "" : " (slow)"));
  }
  return text;
}

std::string describe_memory(const EngineInfo& info) {
  const auto line = [](std::string_view what, std::uint64_t bytes, std::string_view note) {
    return fmt::format("{:<12} {:>10}  {}\n", what, format_bytes(bytes), note);
  };
  const EngineOptions& options = info.options;
  const std::string vision = line(
      "vision", info.vision_bytes + info.vision_activation_bytes,
      concat("taken at the first image: ", format_bytes(info.vision_bytes), " of weights, and ",
             format_bytes(info.vision_activation_bytes), " while one is read"));
  return line("weights", info.weight_bytes,
              fmt::format("{:.2f} bits a weight; a token reads {}", info.bits_per_weight,
                          format_bytes(info.active_weight_bytes))) +
         (info.draft_bytes == 0 ? "" : line("drafter", info.draft_bytes, info.drafters.front())) +
         line(
             "state", info.state_bytes * options.streams,
             concat(format_bytes(info.state_bytes), " for each of ", options.streams, " streams")) +
         line("KV", info.kv_bytes,
              concat(format_bytes(info.kv_bytes_per_token),
                     " a token, taken as needed; a context of ", options.context)) +
         line("activations", info.activation_bytes,
              concat("chunks of ", options.chunk, " tokens")) +
         (info.vision_weights.empty() ? "" : vision) +
         line("requests", info.request_bytes,
              "the most for a server's bodies, images and replies") +
         line("free", info.available_bytes, "before loading");
}

class Inspect final : public Command {
 public:
  Options options() override {
    return join(
        {{model_argument(model_name_), flag("--all", "List every weight, not each kind once", all_),
          mmproj_option(open_), lora_option(open_), yarn_option(open_),
          count("--streams", "Plan for this many requests at once", options_.streams, 1)},
         engine_options(options_)});
  }

  void run() override {
    const Model model = Model::open(model_name_, console_observer(), open_);
    const ModelInfo& about = model.info();
    print_text(Stream::output,
               fmt::format("{}\n{}, {} parameters, {}\nvocabulary {}, context {}\n\n", about.name,
                           about.architecture, about.parameters, about.shape, about.vocabulary,
                           about.context));
    const EngineInfo info = plan(model, options_);
    print(concat(describe_weights(info, all_), '\n', describe_memory(info), '\n', ready_line(info),
                 '\n'));
    for (const std::string& sentence : info.notices) notice(sentence);
  }

 private:
  std::string model_name_;
  OpenOptions open_;
  bool all_ = false;
  EngineOptions options_;
};

}  // namespace

std::unique_ptr<Command> make_inspect() { return std::make_unique<Inspect>(); }

}  // namespace weir::cli
