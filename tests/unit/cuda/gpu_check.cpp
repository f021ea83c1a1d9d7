// For a real GPU: the checks that CI runs on the stand-in, and then the speed of large random
// models.
//
//   gpu_check [DENSE MIXTURE TOKENS]     Other shapes, and another length of prompt.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <numeric>

#include "base/format.h"
#include "base/integers.h"
#include "base/math.h"
#include "checks.h"
#include "model/decoder.h"
#include "model/footprint.h"
#include "ops/forwarding_device.h"
#include "os/system.h"

namespace weir::test {
namespace {

constexpr int chunk = 2048;
constexpr int drafts = 7;

/// Can keep a device from cuBLASLt, by not telling it which rows are a prompt's.
class Switch final : public ops::ForwardingDevice {
 public:
  using ForwardingDevice::ForwardingDevice;

  void project(const ops::Input& input, std::initializer_list<ops::Projection> to) override {
    inner_.project(told(input), to);
  }

  void feed_forward(const ops::Input& input, const ops::FeedForward& weights,
                    ops::Rows residual) override {
    inner_.feed_forward(told(input), weights, residual);
  }

  bool cublas = false;

 private:
  ops::Input told(const ops::Input& input) const {
    return cublas ? input : ops::Input{input.x, input.norm};
  }
};

/// One sequence of a random model.
class Timer {
 public:
  Timer(const std::string& shape, Quant quant, ops::Device& device, int longest)
      : checkpoint_(checkpoint::make_random(shape)),
        active_bytes_(model::measure_footprint(*checkpoint_, device, quant).active_weight_bytes),
        pages_(divide_up(longest + drafts + 1, ops::page_size)),
        decoder_(*checkpoint_, device, quant,
                 {.rows = longest + drafts,
                  .outputs = drafts + 1,
                  .pages = static_cast<int>(pages_.size()),
                  .slots = 1}) {
    std::iota(pages_.begin(), pages_.end(), 0);
  }

  std::uint64_t active_bytes() const { return active_bytes_; }

  // Each gives the median of its times, in seconds, from the tokens to the drawn token.

  double prompt(int tokens, bool causal = true) {
    return median(3, [&] {
      const int step = causal ? chunk : tokens;
      for (int at = 0; at < tokens; at += step) {
        run(std::min(step, tokens - at), {.position = at,
                                          .state_from = at > 0 ? 0 : ops::no_slot,
                                          .state_to = 0,
                                          .causal = causal,
                                          .outputs = at + step >= tokens ? 1 : 0});
      }
    });
  }

  /// After a prompt of at least this many tokens. Drafts are verified, and not folded in.
  double step(int position, int rows) {
    const ops::Segment segment{
        .position = position, .state_from = 0, .state_to = rows == 1 ? 0 : ops::no_slot};
    return median(21, [&] { run(rows, segment); });
  }

 private:
  template <class Action>
  static double median(int times, const Action& action) {
    std::vector<double> seconds(times);
    for (double& taken : seconds) {
      const auto start = std::chrono::steady_clock::now();
      action();
      taken = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    }
    std::ranges::sort(seconds);
    return seconds[times / 2];
  }

  void run(int rows, const ops::Segment& segment) {
    const int vocabulary = checkpoint_->config().vocabulary;
    std::vector<Token> tokens(rows);
    for (Token& token : tokens) token = math::mix(++counter_) % vocabulary;
    model::Step step;
    step.add(tokens, segment, pages_);
    decoder_.forward(step);
    if (step.outputs.empty()) return;

    std::vector<std::int32_t> outputs(step.outputs.size());
    std::iota(outputs.begin(), outputs.end(), 0);
    std::vector<ops::SamplingParams> draws(outputs.size());
    for (const int row : outputs) draws[row] = {.row = row, .tokens = vocabulary};
    std::vector<ops::Sample> drawn(draws.size());
    decoder_.device().sample(decoder_.logits(outputs), draws, drawn);
    if (drawn[0].fault != ops::Sample::Fault::none)
      throw std::runtime_error("a logit is not finite");
  }

  std::unique_ptr<checkpoint::Checkpoint> checkpoint_;
  std::uint64_t active_bytes_;
  std::vector<std::int32_t> pages_;
  model::Decoder decoder_;
  std::uint64_t counter_ = 0;
};

bool run_checks(const cuda::Options& options, bool has_cublas) {
  bool passed = true;
  for (const Check& check : gpu_checks()) {
    if (check.needs_cublas && !has_cublas) continue;
    std::string problem;
    try {
      problem = check.run(options);
    } catch (const std::exception& error) {
      problem = error.what();
    }
    std::printf("%-6s %s %s\n", problem.empty() ? "ok" : "FAILED", check.name.c_str(),
                problem.c_str());
    passed &= problem.empty();
  }
  return passed;
}

void print_speeds(const cuda::Options& options, const std::string& dense,
                  const std::string& mixture, int tokens) {
  const Ceilings ceilings = cuda::make_device(options)->measure_ceilings();
  std::printf("\nIt reads %.0f GB/s, and multiplies at %.0f int8 TOPS with mma.sync.\n\n",
              ceilings.read_bytes_per_second / 1e9, ceilings.int8_operations_per_second / 1e12);
  std::printf("| Random weights | Weir's kernels | With cuBLASLt where it is faster |\n");
  std::printf("| --- | --- | --- |\n");
  const auto both_ways = [&](Switch& device, const char* unit, const auto& measure) {
    device.cublas = false;
    std::printf(" | %.1f %s", measure(), unit);
    device.cublas = options.cublas != cuda::CublasUse::nowhere;
    if (device.cublas) std::printf(" | %.1f %s", measure(), unit);
    std::printf(" |\n");
  };
  const int depth = std::min(tokens, 512);
  for (const std::string& shape : {dense, mixture}) {
    const auto gpu = cuda::make_device(options);
    Switch device(*gpu);
    Timer timer(shape, Quant::q4, device, tokens);
    std::printf("| %s q4, prefill of %d tokens", shape.c_str(), tokens);
    both_ways(device, "tokens/s", [&] { return tokens / timer.prompt(tokens); });
    const double decode = timer.step(depth, 1);
    std::printf("| %s q4, decode after %d tokens | %.1f tokens/s, %.0f%% of the bandwidth |\n",
                shape.c_str(), depth, 1 / decode,
                100 * timer.active_bytes() / decode / ceilings.read_bytes_per_second);
    std::printf("| %s q4, verifying %d drafts | %.2f plain steps |\n", shape.c_str(), drafts,
                timer.step(depth, drafts + 1) / decode);
  }
  const auto gpu = cuda::make_device(options);
  Switch device(*gpu);
  Timer timer(dense, Quant::bf16, device, tokens);
  for (const int length : {std::min(136, tokens), std::min(2676, tokens)}) {
    std::printf("| %s bf16, a noncausal prompt of %d tokens", dense.c_str(), length);
    both_ways(device, "ms", [&] { return 1000 * timer.prompt(length, false); });
  }
}

/// A file of its own, so that every shape is timed afresh. It is printed when it goes.
struct FreshAutotuneCache {
  ~FreshAutotuneCache() {
    std::ifstream in(path);
    for (std::string line; std::getline(in, line);) std::printf("%s\n", line.c_str());
    std::remove(path.c_str());
  }

  std::string path =
      std::filesystem::temp_directory_path() /
      concat("weir-gpu-check-", std::chrono::system_clock::now().time_since_epoch().count());
};

int run(const std::vector<std::string>& arguments) {
  if (arguments.size() != 3 || std::stoi(arguments[2]) < 1) {
    throw std::invalid_argument("usage: gpu_check [DENSE MIXTURE TOKENS]");
  }
  cuda::Options options{.host_kernels = &cpu::kernels_for(Isa::automatic),
                        .threads = system::usable_cores(),
                        .self_check = false,
                        .cublas = cuda::CublasUse::everywhere};
  // Held throughout, so that each check does not wait for the driver to start again.
  const auto held = cuda::make_device(options);
  const bool has_cublas = held->without_cublas().empty();
  std::printf("%s\n\n", held->name().c_str());
  if (!has_cublas) std::printf("SKIPPED: cuBLASLt, as %s\n", held->without_cublas().c_str());
  options.cublas = cuda::CublasUse::nowhere;
  if (!run_checks(options, has_cublas)) return 1;

  const FreshAutotuneCache autotune;
  if (has_cublas) options.cublas = cuda::CublasUse::where_faster;
  options.autotune = autotune.path;
  options.self_check = true;
  const auto start = std::chrono::steady_clock::now();
  cuda::make_device(options);
  std::printf("ok     The self-check, in %.2f s\n",
              std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  options.self_check = false;
  print_speeds(options, arguments[0], arguments[1], std::stoi(arguments[2]));
  return 0;
}

}  // namespace
}  // namespace weir::test

int main(int count, char** words) {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  try {
    if (count > 1) return weir::test::run({words + 1, words + count});
    return weir::test::run({"qwen3.5-27b", "qwen3.5-35b-a3b", "8192"});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "gpu_check: %s\n", error.what());
    return 1;
  }
}
