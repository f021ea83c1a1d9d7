#include "cli/speed.h"

#include <algorithm>
#include <chrono>
#include <fstream>
#include <memory>

#include "base/error.h"

namespace weir::cli {
namespace {

using Clock = std::chrono::steady_clock;

/// When each token of one reply came.
using Arrivals = std::vector<Clock::time_point>;

double seconds(Clock::duration duration) { return std::chrono::duration<double>(duration).count(); }

Request random_request(const Model& model, const Workload& workload, std::mt19937& random) {
  Request request{.sampling = {.temperature = 0}, .max_tokens = workload.generate};
  request.ignore_eos = true;
  request.prompt.tokens.resize(workload.prompt);
  std::uniform_int_distribution<Token> any_token(0, model.info().vocabulary - 1);
  for (Token& token : request.prompt.tokens) token = any_token(random);
  return request;
}

/// Adds the decode phase, which the stream that began last spans from its first token to its last.
void add_decode(Speed& speed, const EngineInfo& info, const Workload& workload,
                const std::vector<Arrivals>& streams, Clock::time_point begin) {
  Clock::time_point end = begin;
  double tokens = 0;
  double bytes = static_cast<double>(info.active_weight_bytes) * (workload.generate - 1);
  for (const Arrivals& arrivals : streams) {
    end = std::max(end, arrivals.back());
    for (std::size_t i = 1; i < arrivals.size(); ++i) {
      if (arrivals[i] <= begin) continue;
      ++tokens;
      bytes += 2 * info.state_bytes + (workload.prompt + i) * info.kv_bytes_per_token;
    }
  }
  if (end == begin) return;
  speed.predicted_ms = 1000 * seconds(end - begin);
  speed.predicted_per_second = tokens / seconds(end - begin);
  speed.decode_bytes_per_second = bytes / seconds(end - begin);
}

std::uint64_t peak_resident_bytes() {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "VmHWM:") {
  }
  std::uint64_t kibibytes = 0;
  status >> kibibytes;
  return kibibytes << 10;
}

}  // namespace

Speed measure_speed(Engine& engine, const Workload& workload, std::mt19937& random) {
  std::vector<Request> requests(workload.streams);
  for (Request& request : requests) request = random_request(engine.model(), workload, random);

  // Shared with the listeners, which outlive this call if one stream fails.
  const auto streams = std::make_shared<std::vector<Arrivals>>(workload.streams);
  std::vector<Generation> generations;
  const Clock::time_point start = Clock::now();
  for (int i = 0; i < workload.streams; ++i) {
    const auto on_delta = [streams, i](const Delta& delta) {
      (*streams)[i].insert((*streams)[i].end(), delta.tokens.size(), Clock::now());
    };
    generations.push_back(engine.submit(requests[i], {.on_delta = on_delta}));
  }

  Speed speed;
  Clock::time_point all_begun = start;
  for (int i = 0; i < workload.streams; ++i) {
    const Timings timings = generations[i].wait().timings;
    if (timings.predicted_n != workload.generate) {
      fail(ErrorKind::resources, "a stream ended after ", timings.predicted_n, " of ",
           workload.generate, " tokens; lower --streams, --depth, --prompt or --generate");
    }
    speed.prompt_n += timings.prompt_n;
    speed.predicted_n += timings.predicted_n;
    all_begun = std::max(all_begun, (*streams)[i].front());
  }
  speed.prompt_ms = 1000 * seconds(all_begun - start);
  speed.prompt_per_second = speed.prompt_n / seconds(all_begun - start);
  speed.prompt_operations_per_second = speed.prompt_per_second * engine.info().operations_per_token;
  add_decode(speed, engine.info(), workload, *streams, all_begun);
  return speed;
}

std::uint64_t PeakMemory::bytes() const { return std::max(earlier_, peak_resident_bytes()); }

bool PeakMemory::excuse(const std::function<void()>& task) {
  earlier_ = bytes();
  task();
  constexpr char reset_peak = '5';  // See proc(5).
  return (std::ofstream("/proc/self/clear_refs") << reset_peak).flush().good();
}

}  // namespace weir::cli
