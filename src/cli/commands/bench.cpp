#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "cli/command.h"
#include "cli/console.h"
#include "cli/open_options.h"
#include "cli/provenance.h"
#include "cli/reply_printer.h"
#include "cli/shared_options.h"
#include "cli/speed.h"
#include "json/json.h"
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

Json describe_profile(const Profile& profile) {
  std::vector<Json> operations;
  for (const auto& [name, calls, seconds] : profile) {
    operations.push_back(Json::object({{"name", name}, {"calls", calls}, {"ms", 1000 * seconds}}));
  }
  return operations;
}

/// One phase of the mean repeat, the longest operation first.
void print_profile(std::string_view phase, const std::vector<Speed>& repeats,
                   Profile Speed::*profile, double Speed::*milliseconds) {
  Profile total;
  double seconds = 0;
  for (const Speed& speed : repeats) {
    accumulate(total, speed.*profile);
    seconds += speed.*milliseconds / 1000;
  }
  if (seconds == 0) return;
  std::ranges::sort(total, std::greater(), &OperationTime::seconds);
  OperationTime rest{.name = "between operations", .seconds = seconds};
  for (const OperationTime& time : total) rest.seconds -= time.seconds;
  total.push_back(rest);

  print(fmt::format("\n{:<26}{:>8}{:>12}{:>8}\n", phase, "calls", "ms", "share"));
  for (const OperationTime& time : total) {
    print(fmt::format("{:<26}{:>8}{:>12.2f}{:>7.1f}%\n", time.name, time.calls / repeats.size(),
                      1000 * time.seconds / repeats.size(), 100 * time.seconds / seconds));
  }
}

class Bench final : public Command {
 public:
  Options options() override {
    return join({
        {
            model_argument(model_name_),
            count("--prompt", "Prompt tokens for each stream (512)", prompt_, 0),
            count("--generate", "Tokens that each stream generates (128)", generate_, 0),
            count("--depth", "Tokens of context before the prompt (0)", depth_, 0),
            count("--streams", "Requests that run at once (1)", engine_options_.streams, 1),
            count("--repeat", "Measurements, after a warm-up (5)", repeat_, 1),
            number("--accept", "Simulate drafts that are each accepted with this probability",
                   engine_options_.simulated_acceptance),
            flag("--no-ceilings", "Do not measure the hardware's limits", no_ceilings_),
            flag("--profile", "Also give the time of each operation", engine_options_.profile),
            flag("--require-telemetry",
                 "Give no figure unless the CPUs' settings are known and steady",
                 require_telemetry_),
            path("--sysfs", "FOLDER", "Where those settings are read (/sys)", sysfs_),
            lora_option(open_),
            yarn_option(open_),
            flag("--json", "Print a JSON object for each repeat", json_),
        },
        watch_draft(engine_options(engine_options_)),
    });
  }

  void run() override {
    // Replies to random tokens tend to loop, and look-up would make a false figure of that.
    if (!draft_named_ && !engine_options_.simulated_acceptance &&
        engine_options_.draft_tokens == 0) {
      engine_options_.draft = Draft::none;
    }
    const Telemetry telemetry(sysfs_, require_telemetry_);
    const Model model = Model::open(model_name_, console_observer(), open_);
    if (!model.info().embedder)
      validate({.prompt = {{0}}, .max_tokens = 0}, model, engine_options_);
    const Workload workload = fit_workload(model);
    plan(model, engine_options_);  // Refuses what cannot run, before the ceilings are measured.
    if (!no_ceilings_ && !memory_.excuse([&] { ceilings_ = measure_ceilings(engine_options_); })) {
      notice("peak memory includes the probe of the hardware's limits; --no-ceilings avoids that");
    }
    Engine engine = load_engine(model, engine_options_);

    std::mt19937 random(1);
    const Workload warm_up{std::min(workload.prompt, engine.info().options.chunk),
                           std::min(workload.generate, 8), workload.streams};
    if (!json_) print_heading(engine.info());
    measure_speed(engine, warm_up, random);

    random.seed(2);  // The prompts must not depend on how many tokens the warm-up drew.
    std::vector<Speed> repeats;
    for (int i = 1; i <= repeat_; ++i) {
      const Telemetry::Reading before = telemetry.read();
      const Speed& speed = repeats.emplace_back(measure_speed(engine, workload, random));
      const Telemetry::Reading after = telemetry.read();
      if (json_) {
        print(to_json(speed, engine, before, after).line());
      } else {
        print_row(concat(i), speed.prompt_per_second, speed.predicted_per_second);
      }
    }
    if (json_) return;
    print_summary(repeats);
    if (engine_options_.profile) {
      print_profile("prefill", repeats, &Speed::prompt_profile, &Speed::prompt_ms);
      print_profile("decode", repeats, &Speed::decode_profile, &Speed::predicted_ms);
    }
  }

 private:
  Options watch_draft(Options options) {
    auto& take = std::ranges::find(options, "--draft", &Option::name)->take;
    take = [this, inner = take](const std::string& text) {
      draft_named_ = true;
      inner(text);
    };
    return options;
  }

  /// Every request reads one token and draws one, so a count of zero stands for one.
  Workload fit_workload(const Model& model) {
    const std::int64_t prompt = std::max<std::int64_t>(std::int64_t{depth_} + prompt_, 1);
    const int generate = std::max(generate_, 1);
    int& context = engine_options_.context;
    if (const int max = context > 0 ? context : model.info().context; prompt + generate > max) {
      fail(ErrorKind::context_overflow, "--depth, --prompt and --generate come to ",
           prompt + generate, " tokens, and the context holds ", max, "; lower one of them");
    }
    if (context == 0) context = static_cast<int>(prompt + generate);
    return {static_cast<int>(prompt), generate, engine_options_.streams};
  }

  Json to_json(const Speed& speed, const Engine& engine, const Telemetry::Reading& before,
               const Telemetry::Reading& after) const {
    const EngineInfo& info = engine.info();
    Json members = Json::object({
        {"build", describe_build()},
        {"model", model_name_},
        {"model_digest", hex_digest(engine.model().digest())},
        {"quant", to_string(info.options.quant)},
        {"kv", to_string(info.options.kv)},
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
        {"draft_n", speed.draft_n},
        {"draft_n_accepted", speed.draft_n_accepted},
        {"peak_rss_bytes", memory_.bytes()},
        {"weight_bytes", info.weight_bytes},
        {"active_weight_bytes", info.active_weight_bytes},
        {"state_bytes", info.state_bytes},
        {"kv_bytes_per_token", info.kv_bytes_per_token},
        {"decode_bytes_per_second", speed.decode_bytes_per_second},
        {"prompt_operations_per_second", speed.prompt_operations_per_second},
        {"tokens_digest", hex_digest(speed.tokens_digest)},
        {"cpus_before", Telemetry::describe(before)},
        {"cpus_after", Telemetry::describe(after)},
    });
    if (const auto acceptance = info.options.simulated_acceptance) {
      members.add("simulated_acceptance", *acceptance);
    }
    if (info.options.profile) {
      members.add("prompt_profile", describe_profile(speed.prompt_profile));
      members.add("decode_profile", describe_profile(speed.decode_profile));
    }
    if (ceilings_) {
      const auto [read, int8] = *ceilings_;
      members.add("ceiling_read_bytes_per_second", read);
      members.add("ceiling_int8_operations_per_second", int8);
      members.add("bandwidth_share", speed.decode_bytes_per_second / read);
      members.add("int8_share", speed.prompt_operations_per_second / int8);
    }
    return members;
  }

  void print_heading(const EngineInfo& info) const {
    print_text(Stream::output,
               fmt::format("{}: {}, {} of weights\n", model_name_, describe(info.options),
                           format_bytes(info.weight_bytes)));
    print(fmt::format("depth {}, prompt {}, generate {}, streams {}\n\n", depth_, prompt_,
                      generate_, info.options.streams));
    if (const auto acceptance = info.options.simulated_acceptance) {
      print(fmt::format("SIMULATED: each draft is accepted with probability {}\n\n", *acceptance));
    }
    print(fmt::format("{:<8}{:>14}{:>16}\n", "repeat", "prompt tok/s", "generate tok/s"));
  }

  void print_summary(const std::vector<Speed>& repeats) const {
    print_row("median", median(repeats, &Speed::prompt_per_second),
              median(repeats, &Speed::predicted_per_second));
    print(concat("\npeak memory ", format_bytes(memory_.bytes()), '\n'));
    const Speed& last = repeats.back();
    if (last.draft_n > 0) {
      print(concat("the last repeat had ", last.draft_n_accepted, " of ", last.draft_n,
                   " drafts accepted\n"));
    }
    if (!ceilings_) return;
    const auto [read, int8] = *ceilings_;
    const double bytes = median(repeats, &Speed::decode_bytes_per_second);
    const double operations = median(repeats, &Speed::prompt_operations_per_second);
    print(fmt::format("decode {} {:.1f} GB/s, {:.0f}% of the {:.1f} GB/s that memory can read\n",
                      last.draft_n > 0 ? "is worth" : "moves", bytes / 1e9, 100 * bytes / read,
                      read / 1e9));
    print(fmt::format("prefill does {:.0f} Gop/s, {:.0f}% of the int8 ceiling of {:.0f} Gop/s\n",
                      operations / 1e9, 100 * operations / int8, int8 / 1e9));
  }

  std::string model_name_;
  OpenOptions open_;
  int prompt_ = 512;
  int generate_ = 128;
  int depth_ = 0;
  int repeat_ = 5;
  bool no_ceilings_ = false;
  bool require_telemetry_ = false;
  std::string sysfs_ = "/sys";
  bool json_ = false;
  bool draft_named_ = false;
  EngineOptions engine_options_{.streams = 1, .cache_size = 0};  // No prompt comes twice.
  std::optional<Ceilings> ceilings_;
  PeakMemory memory_;
};

}  // namespace

std::unique_ptr<Command> make_bench() { return std::make_unique<Bench>(); }

}  // namespace weir::cli
