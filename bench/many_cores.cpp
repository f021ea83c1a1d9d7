// A simulation of a machine with many cores. One thread runs a prompt and some steps as they would
// be planned for that machine, and times each task. The tasks are then replayed by the pool's
// rules, with a given cost for each barrier and a given limit on memory.
//
//   many_cores MODEL [THREADS = 32] [GB/S = 200] [BARRIER MICROSECONDS = 3]
#include <algorithm>
#include <cstdio>
#include <numeric>
#include <queue>
#include <string>

#include "cpu/device.h"
#include "model/decoder.h"
#include "os/model_files.h"

namespace {

using namespace weir;
using Jobs = std::vector<cpu::JobTrace::Job>;

constexpr int prompt = 512;
constexpr int steps = 8;  // The recurrent state is written once in as many.

struct Machine {
  cpu::Topology topology;
  double bytes_per_second;
  double barrier;
};

/// Each thread takes its own share from the front, and then from the back of the others' that the
/// pool would visit. The caller visits all.
double makespan(const std::vector<double>& tasks, const cpu::Topology& topology) {
  const int threads = topology.threads(), count = static_cast<int>(tasks.size());
  std::vector<int> next(threads), end(threads);
  using Free = std::pair<double, int>;  // When, and which thread.
  std::priority_queue<Free, std::vector<Free>, std::greater<>> free;
  for (int thread = 0; thread < threads; ++thread) {
    next[thread] = topology.first_of(count, thread);
    end[thread] = topology.first_of(count, thread + 1);
    if (next[thread] < end[thread]) free.emplace(0, thread);
  }
  double last = 0;
  for (; !free.empty(); free.pop()) {
    const auto [now, thread] = free.top();
    last = now;
    for (int away = 0; away < threads; away += thread == 0 ? 1 : std::max(away, 1)) {
      const int owner = (thread + away) % threads;
      if (next[owner] == end[owner]) continue;
      free.emplace(now + tasks[away == 0 ? next[owner]++ : --end[owner]], thread);
      break;
    }
  }
  return last;
}

struct Replay {
  Replay(const Jobs& jobs, const Machine& machine) {
    for (const auto& [hints, gap, tasks] : jobs) {
      const double moving = static_cast<double>(hints.bytes) / machine.bytes_per_second;
      memory += moving;
      serial += gap + (hints.spread ? 0 : std::accumulate(tasks.begin(), tasks.end(), 0.0));
      barriers += hints.spread;
      if (hints.spread) parallel += std::max(makespan(tasks, machine.topology), moving);
    }
    seconds = serial + parallel + barriers * machine.barrier;
  }

  double seconds = 0;
  double serial = 0;
  double parallel = 0;
  double memory = 0;  ///< What the bytes alone would take.
  int barriers = 0;
};

struct Traces {
  Jobs prefill;
  Jobs decode;
};

Traces record(const checkpoint::Checkpoint& checkpoint, Quant quant,
              const cpu::Topology& topology) {
  cpu::JobTrace trace;
  const auto device = cpu::make_device(cpu::kernels_for(Isa::automatic), topology, &trace);
  std::vector<std::int32_t> pages(prompt / ops::page_size + 1);
  std::iota(pages.begin(), pages.end(), 0);
  model::Decoder decoder(checkpoint, *device,
                         model::settle(quant, Kv::automatic, checkpoint, *device),
                         {prompt, 1, static_cast<int>(pages.size()), 1});
  const auto run = [&](int position, int rows) {
    std::vector<Token> tokens(rows);
    std::iota(tokens.begin(), tokens.end(), position);
    model::Step step;
    const int from = position == 0 ? ops::no_slot : 0;
    step.add(tokens, {.position = position, .state_from = from, .state_to = 0, .outputs = 1},
             pages);
    decoder.forward(step);
    const ops::SamplingParams draw{.tokens = checkpoint.config().vocabulary};
    ops::Sample sample;
    device->sample(decoder.logits(std::vector{0}), {&draw, 1}, {&sample, 1});
  };
  Traces traces;
  for (int pass = 0; pass < 2; ++pass) {  // The first touches all the memory.
    trace.jobs.clear();
    run(0, prompt);
    traces.prefill = std::exchange(trace.jobs, {});
    for (int step = 0; step < steps; ++step) run(prompt + step, 1);
    traces.decode = trace.jobs;
  }
  return traces;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 2) {
    std::fprintf(stderr, "usage: many_cores MODEL [THREADS] [GB/S] [BARRIER MICROSECONDS]\n");
    return 2;
  }
  const std::string name = argv[1];
  const auto number = [&](int index, double usual) {
    return argc > index ? std::stod(argv[index]) : usual;
  };
  const int threads = std::max(static_cast<int>(number(2, 32)), 1);
  const Machine machine{{threads, {}}, number(3, 200) * 1e9, number(4, 3) * 1e-6};
  const Machine single{{1, {}}, machine.bytes_per_second, 0};

  ModelFiles files;
  const bool is_random = name.starts_with("random:");
  const auto checkpoint =
      is_random ? checkpoint::make_random(name.substr(7)) : checkpoint::open(name, files);
  const Quant quant = name.ends_with(".gguf") ? Quant::automatic : Quant::q4;
  const Replay alone(record(*checkpoint, quant, single.topology).prefill, single);
  const Traces traces = record(*checkpoint, quant, machine.topology);
  const Replay prefill(traces.prefill, machine), decode(traces.decode, machine);

  std::printf(
      "| Simulated | Tokens/s | Barriers a step | Serial | Share |\n| --- | --: | --: | --: | --- "
      "|\n");
  std::printf("| Prefill | %.0f | %d | %.1f%% | %.0f%% of %d times one thread |\n",
              prompt / prefill.seconds, prefill.barriers, 100 * prefill.serial / prefill.seconds,
              100 * alone.seconds / threads / prefill.seconds, threads);
  std::printf("| Decode | %.1f | %d | %.1f%% | %.0f%% of the bandwidth limit |\n",
              steps / decode.seconds, decode.barriers / steps, 100 * decode.serial / decode.seconds,
              100 * decode.memory / decode.seconds);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
