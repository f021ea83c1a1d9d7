// For a real GPU. scripts/gpu-check runs it several times, so that one fault hides nothing else.
//
//   gpu_check small | large          The checks that CI runs on the stand-in, or larger ones.
//   gpu_check ceilings               The GPU's bandwidth, and the time that the self-check takes.
//   gpu_check repeat MODEL STEPS     The same bits with and without graphs, overlap and fusing.
//   gpu_check time MODEL MEASURE...  A row of a table for each measure.
//
// MODEL is SHAPE:FORMAT[:LAYERS[:RESIDENT_EXPERTS]], as in timed_model.h. A measure is
// prefill:TOKENS, decision:TOKENS, decode:DEPTH, verify:DRAFTS or streams:COUNT. WEIR_CUDA_WGMMA
// and WEIR_CUDA_FUSE are read as by weir.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <set>
#include <sstream>

#include "checks.h"
#include "os/system.h"
#include "timed_model.h"

namespace weir::test {
namespace {

using Words = std::span<const std::string>;

constexpr int default_depth = 512;

std::vector<std::string> fields_of(const std::string& word) {
  std::vector<std::string> fields;
  std::istringstream in(word);
  for (std::string field; std::getline(in, field, ':');) fields.push_back(field);
  if (fields.size() < 2) throw std::invalid_argument("a colon is missing in " + word);
  return fields;
}

RandomModel model_of(const std::string& word) {
  const auto fields = fields_of(word);
  const auto number = [&](std::size_t i) { return i < fields.size() ? std::stoi(fields[i]) : 0; };
  return {fields[0], fields[1], number(2), number(3)};
}

bool report(const std::string& name, const std::string& problem) {
  std::printf("%-6s %s %s\n", problem.empty() ? "ok" : "FAILED", name.c_str(), problem.c_str());
  return problem.empty();
}

bool run_checks(const std::vector<Check>& checks, cuda::Options options) {
  // Held so that each check does not wait for the driver to start again, unless one has failed.
  auto held = cuda::make_device(options);
  const bool has_cublas = held->has_cublas();
  for (const std::string& notice : held->notices()) std::printf("NOTE   %s\n", notice.c_str());
  options.cublas = false;
  bool passed = true;
  for (const Check& check : checks) {
    if (check.needs_cublas && !has_cublas) continue;
    try {
      passed &= report(check.name, check.run(options));
    } catch (const std::exception& error) {
      passed &= report(check.name, error.what());
      held.reset();
    }
  }
  return passed;
}

bool print_ceilings(cuda::Options options) {
  const auto device = cuda::make_device(options);
  const Ceilings ceilings = device->measure_ceilings();
  std::printf("%s reads %.0f GB/s, and multiplies at %.0f int8 TOPS with mma.sync.\n",
              device->name().c_str(), ceilings.read_bytes_per_second / 1e9,
              ceilings.int8_operations_per_second / 1e12);
  options.self_check = true;
  const auto start = std::chrono::steady_clock::now();
  const auto checked = cuda::make_device(options);
  std::printf("Starting it again, with the self-check, takes %.2f s.\n",
              std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  for (const std::string& notice : checked->notices()) std::printf("NOTE   %s\n", notice.c_str());
  return true;
}

bool repeat(const std::string& model, int steps, cuda::Options options) {
  constexpr int prompt = 300;
  std::set<std::uint64_t> hashes;
  for (const bool plain : {true, false}) {
    options.graphs = options.overlap = options.fuses = !plain;
    const auto device = cuda::make_device(options);
    TimedModel timed(model_of(model), *device, prompt + steps, prompt, 1);
    for (int turn = 0; turn < (plain ? 1 : 2); ++turn)
      hashes.insert(timed.hash_of_reply(prompt, steps));
  }
  return report(std::to_string(steps) + " steps of " + model,
                hashes.size() == 1 ? "" : "the bits differ between runs");
}

bool print_times(const std::string& model, Words measures, const cuda::Options& options) {
  const auto device = cuda::make_device(options);
  int longest = default_depth;
  int rows = device->default_chunk();
  int streams = 1;
  for (const std::string& measure : measures) {
    const auto fields = fields_of(measure);
    const int count = std::stoi(fields[1]);
    if (fields[0] == "streams") streams = std::max(streams, count);
    if (fields[0] == "decision") rows = std::max(rows, count);
    longest = std::max(longest, count);
  }
  TimedModel timed(model_of(model), *device, longest, rows, streams);
  for (const std::string& measure : measures) {
    const auto fields = fields_of(measure);
    const std::string& kind = fields[0];
    const int count = std::stoi(fields[1]);
    const auto row = [&](const char* format, auto... values) {
      std::printf("| %s | %s | ", model.c_str(), measure.c_str());
      std::printf(format, values...);
      std::printf(" |\n");
    };
    if (kind == "prefill") {
      row("%.0f tokens/s", count / timed.prefill(count, device->default_chunk()));
    } else if (kind == "decision") {
      row("%.1f ms", 1000 * timed.prefill(count, count, false));
    } else if (kind == "decode") {
      const double seconds = timed.step(count, 1, 1);
      row("%.1f tokens/s, %.0f GB/s of weights", 1 / seconds, timed.active_bytes() / seconds / 1e9);
    } else if (kind == "verify") {
      row("%.2f plain steps",
          timed.step(default_depth, count + 1, 1) / timed.step(default_depth, 1, 1));
    } else if (kind == "streams") {
      row("%.0f tokens/s", count / timed.step(default_depth, 1, count));
    } else {
      throw std::invalid_argument("there is no measure " + kind);
    }
  }
  return true;
}

bool run(Words words) {
  const auto is_set_to = [](const char* variable, std::string_view value) {
    const char* text = std::getenv(variable);
    return text && text == value;
  };
  const cuda::Options options{.host_kernels = &cpu::kernels_for(Isa::automatic),
                              .threads = system::usable_cores(),
                              .self_check = false,
                              .fuses = !is_set_to("WEIR_CUDA_FUSE", "0"),
                              .warpgroups = is_set_to("WEIR_CUDA_WGMMA", "1"),
                              .cublas = true};
  const auto is = [&](std::string_view command, std::size_t least) {
    return words.size() >= least && words[0] == command;
  };
  if (is("small", 1)) return run_checks(gpu_checks(), options);
  if (is("large", 1)) return run_checks(large_gpu_checks(), options);
  if (is("ceilings", 1)) return print_ceilings(options);
  if (is("repeat", 3)) return repeat(words[1], std::stoi(words[2]), options);
  if (is("time", 3)) return print_times(words[1], words.subspan(2), options);
  throw std::invalid_argument(
      "give small, large, ceilings, repeat MODEL STEPS or time MODEL MEASURE...");
}

}  // namespace
}  // namespace weir::test

int main(int count, char** words) {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  try {
    return weir::test::run(std::vector<std::string>(words + 1, words + count)) ? 0 : 1;
  } catch (const std::exception& error) {
    std::printf("FAILED %s\n", error.what());
    return 1;
  }
}
