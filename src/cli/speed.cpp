#include "cli/speed.h"

#include <algorithm>
#include <chrono>
#include <memory>

#include "base/error.h"
#include "base/math.h"
#include "os/system.h"
#include "weir/embed.h"

namespace weir::cli {
namespace {

using Clock = std::chrono::steady_clock;

/// When each token of one reply came.
using Arrivals = std::vector<Clock::time_point>;

/// What the listeners note. They share it, since they outlive the measurement if one stream fails.
struct Progress {
  std::vector<Arrivals> streams;
  int begun = 0;
  Profile when_all_begun;
};

double seconds(Clock::duration duration) { return std::chrono::duration<double>(duration).count(); }

Request random_request(const Model& model, const Workload& workload, std::mt19937& random) {
  Request request{.sampling = {.temperature = 0}, .max_tokens = workload.generate};
  request.ignore_eos = true;
  request.prompt.tokens.resize(workload.prompt);
  // A distribution of the standard library would give other tokens with another library.
  for (Token& token : request.prompt.tokens) {
    token = static_cast<Token>(random() % model.info().vocabulary);
  }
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
      bytes += (info.options.device == DeviceKind::cpu ? 1 : 2) * info.state_bytes +
               (workload.prompt + i) * info.kv_bytes_per_token;
    }
  }
  if (end == begin) return;
  speed.predicted_ms = 1000 * seconds(end - begin);
  speed.predicted_per_second = tokens / seconds(end - begin);
  speed.decode_bytes_per_second = bytes / seconds(end - begin);
}

/// An embedder has only a prompt phase.
Speed measure_embedding(Engine& engine, std::span<const Request> requests) {
  EmbeddingRequest batch;
  for (const Request& request : requests) batch.inputs.push_back(request.prompt.tokens);
  const Profile before = engine.profile();
  const Timings timings = embed(engine, batch).wait().timings;
  Speed speed{.prompt_n = timings.prompt_n,
              .prompt_ms = timings.prompt_ms,
              .prompt_per_second = timings.prompt_per_second,
              .prompt_operations_per_second =
                  timings.prompt_per_second * engine.info().operations_per_token,
              .prompt_profile = engine.profile()};
  accumulate(speed.prompt_profile, before, -1);
  return speed;
}

}  // namespace

void accumulate(Profile& total, const Profile& other, int sign) {
  for (const OperationTime& time : other) {
    const auto found = std::ranges::find(total, time.name, &OperationTime::name);
    OperationTime& sum =
        found != total.end() ? *found : total.emplace_back(OperationTime{time.name});
    sum.calls += sign * time.calls;
    sum.seconds += sign * time.seconds;
  }
}

Speed measure_speed(Engine& engine, const Workload& workload, std::mt19937& random) {
  std::vector<Request> requests(workload.streams);
  for (Request& request : requests) request = random_request(engine.model(), workload, random);
  if (engine.model().info().embedder) return measure_embedding(engine, requests);

  const auto progress = std::make_shared<Progress>();
  progress->streams.resize(workload.streams);
  const Profile before = engine.profile();
  std::vector<Generation> generations;
  const Clock::time_point start = Clock::now();
  for (int i = 0; i < workload.streams; ++i) {
    const auto on_delta = [&engine, progress, i](const Delta& delta) {
      Arrivals& arrivals = progress->streams[i];
      if (arrivals.empty() && !delta.tokens.empty() &&
          ++progress->begun == std::ssize(progress->streams)) {
        progress->when_all_begun = engine.profile();
      }
      arrivals.insert(arrivals.end(), delta.tokens.size(), Clock::now());
    };
    generations.push_back(engine.submit(requests[i], {.on_delta = on_delta}));
  }

  Speed speed;
  Clock::time_point all_begun = start;
  for (int i = 0; i < workload.streams; ++i) {
    const Reply reply = generations[i].wait();
    const Timings& timings = reply.timings;
    if (timings.predicted_n != workload.generate) {
      fail(ErrorKind::resources, "a stream ended after ", timings.predicted_n, " of ",
           workload.generate, " tokens; lower --streams, --depth, --prompt or --generate");
    }
    speed.prompt_n += timings.prompt_n;
    speed.predicted_n += timings.predicted_n;
    speed.draft_n += timings.draft_n;
    speed.draft_n_accepted += timings.draft_n_accepted;
    all_begun = std::max(all_begun, progress->streams[i].front());
    for (const Token token : reply.tokens) {
      speed.tokens_digest = math::random_bits(speed.tokens_digest, token);
    }
  }
  speed.prompt_ms = 1000 * seconds(all_begun - start);
  speed.prompt_per_second = speed.prompt_n / seconds(all_begun - start);
  speed.prompt_operations_per_second = speed.prompt_per_second * engine.info().operations_per_token;
  add_decode(speed, engine.info(), workload, progress->streams, all_begun);

  speed.prompt_profile = progress->when_all_begun;
  accumulate(speed.prompt_profile, before, -1);
  speed.decode_profile = engine.profile();
  accumulate(speed.decode_profile, progress->when_all_begun, -1);
  return speed;
}

std::uint64_t PeakMemory::bytes() const { return std::max(earlier_, system::peak_memory()); }

bool PeakMemory::excuse(const std::function<void()>& task) {
  earlier_ = bytes();
  task();
  return system::forget_peak_memory();
}

}  // namespace weir::cli
