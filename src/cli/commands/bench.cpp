#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "cli/command.h"
#include "cli/console.h"
#include "cli/json.h"
#include "cli/reply_printer.h"
#include "cli/shared_options.h"
#include "cli/speed.h"
#include "weir/ceilings.h"
#include "weir/engine.h"

namespace weir::cli {
namespace {

double median(const std::vector<Speed>& repeats, double Speed::*figure) {
  std::vector<double> values;
  values.reserve(repeats.size());
  for (const Speed& speed : repeats) values.push_back(speed.*figure);
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

void print_row(std::string_view label, double prompt, double predicted) {
  print(fmt::format("{:<8}{:>14.1f}{:>16.2f}\n", label, prompt, predicted));
}

class Bench final : public Command {
 public:
  Options options() override {
    return join({
        {
            required_positional("MODEL", model_help, model_name_),
            count("--prompt", "Prompt tokens for each stream (512)", prompt_, 0),
            count("--generate", "Tokens that each stream generates (128)", generate_, 0),
            count("--depth", "Tokens of context before the prompt (0)", depth_, 0),
            count("--streams", "Requests that run at once (1)", engine_options_.streams, 1),
            count("--repeat", "Measurements, after a warm-up (5)", repeat_, 1),
            flag("--no-ceilings", "Do not measure the hardware's limits", no_ceilings_),
            flag("--json", "Print a JSON object for each repeat", json_),
        },
        engine_options(engine_options_),
    });
  }

  void run() override {
    const Model model = Model::open(model_name_, console_observer());
    const Workload workload = fit_workload(model);
    plan(model, engine_options_);  // Refuses what cannot run, before the ceilings are measured.
    if (!no_ceilings_ && !memory_.excuse([&] { ceilings_ = measure_ceilings(engine_options_); })) {
      notice("peak memory includes the probe of the hardware's limits; --no-ceilings avoids that");
    }
    Engine engine(model, engine_options_, console_observer());

    std::mt19937 random;
    const Workload warm_up{std::min(workload.prompt, engine.info().options.chunk),
                           std::min(workload.generate, 8), workload.streams};
    if (!json_) print_heading(engine.info());
    measure_speed(engine, warm_up, random);

    std::vector<Speed> repeats;
    for (int i = 1; i <= repeat_; ++i) {
      const Speed& speed = repeats.emplace_back(measure_speed(engine, workload, random));
      json_ ? print(to_json(speed, engine.info()).line())
            : print_row(concat(i), speed.prompt_per_second, speed.predicted_per_second);
    }
    if (!json_) print_summary(repeats);
  }

 private:
  /// Every request reads one token and draws one, so a count of zero stands for one.
  Workload fit_workload(const Model& model) {
    const std::int64_t prompt = std::max<std::int64_t>(std::int64_t{depth_} + prompt_, 1);
    const int generate = std::max(generate_, 1);
    int& context = engine_options_.context;
    if (const int most = context > 0 ? context : model.info().context; prompt + generate > most) {
      fail(ErrorKind::context_overflow, "--depth, --prompt and --generate come to ",
           prompt + generate, " tokens, and the context holds ", most, "; lower one of them");
    }
    if (context == 0) context = static_cast<int>(prompt + generate);
    return {static_cast<int>(prompt), generate, engine_options_.streams};
  }

  Json to_json(const Speed& speed, const EngineInfo& info) const {
    std::vector<Json::Member> members = {
        {"model", model_name_},
        {"quant", to_string(info.options.quant)},
        {"device", to_string(info.options.device)},
        {"isa", to_string(info.options.isa)},
        {"threads", info.options.threads},
        {"streams", info.options.streams},
        {"depth", depth_},
        {"prompt_n", speed.prompt_n},
        {"prompt_ms", speed.prompt_ms},
        {"prompt_per_second", speed.prompt_per_second},
        {"predicted_n", speed.predicted_n},
        {"predicted_ms", speed.predicted_ms},
        {"predicted_per_second", speed.predicted_per_second},
        {"peak_rss_bytes", memory_.bytes()},
        {"weight_bytes", info.weight_bytes},
        {"active_weight_bytes", info.active_weight_bytes},
        {"state_bytes", info.state_bytes},
        {"kv_bytes_per_token", info.kv_bytes_per_token},
        {"decode_bytes_per_second", speed.decode_bytes_per_second},
        {"prompt_operations_per_second", speed.prompt_operations_per_second},
    };
    if (ceilings_) {
      const auto [read, int8] = *ceilings_;
      members.emplace_back("ceiling_read_bytes_per_second", read);
      members.emplace_back("ceiling_int8_operations_per_second", int8);
      members.emplace_back("bandwidth_share", speed.decode_bytes_per_second / read);
      members.emplace_back("int8_share", speed.prompt_operations_per_second / int8);
    }
    return Json::object(members);
  }

  void print_heading(const EngineInfo& info) const {
    print_text(Stream::output,
               fmt::format("{}: {}, {} of weights\n", model_name_, describe(info.options),
                           format_bytes(info.weight_bytes)));
    print(fmt::format("depth {}, prompt {}, generate {}, streams {}\n\n", depth_, prompt_,
                      generate_, info.options.streams));
    print(fmt::format("{:<8}{:>14}{:>16}\n", "repeat", "prompt tok/s", "generate tok/s"));
  }

  void print_summary(const std::vector<Speed>& repeats) const {
    print_row("median", median(repeats, &Speed::prompt_per_second),
              median(repeats, &Speed::predicted_per_second));
    print(concat("\npeak memory ", format_bytes(memory_.bytes()), '\n'));
    if (!ceilings_) return;
    const auto [read, int8] = *ceilings_;
    const double bytes = median(repeats, &Speed::decode_bytes_per_second);
    const double operations = median(repeats, &Speed::prompt_operations_per_second);
    print(fmt::format("decode moves {:.1f} GB/s, {:.0f}% of the {:.1f} GB/s that memory can read\n",
                      bytes / 1e9, 100 * bytes / read, read / 1e9));
    print(fmt::format("prefill does {:.0f} Gop/s, {:.0f}% of the int8 ceiling of {:.0f} Gop/s\n",
                      operations / 1e9, 100 * operations / int8, int8 / 1e9));
  }

  std::string model_name_;
  int prompt_ = 512;
  int generate_ = 128;
  int depth_ = 0;
  int repeat_ = 5;
  bool no_ceilings_ = false;
  bool json_ = false;
  EngineOptions engine_options_{.streams = 1, .cache_size = 0};  // No prompt comes twice.
  std::optional<Ceilings> ceilings_;
  PeakMemory memory_;
};

}  // namespace

std::unique_ptr<Command> make_bench() { return std::make_unique<Bench>(); }

}  // namespace weir::cli
