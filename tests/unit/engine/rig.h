// A scheduler on a tiny random model, stepped by hand and checked after every step.
#pragma once

#include <functional>
#include <set>
#include <thread>

#include "cpu/device.h"
#include "engine/scheduler.h"
#include "engine/speculation/draft_network.h"
#include "model/layout.h"
#include "ops/forwarding_device.h"

namespace weir::engine {

constexpr int tokens = 256;

struct Recorder final : Sink {
  void on_logits(std::span<const float> row) override {
    logits.insert(logits.end(), row.begin(), row.end());
  }
  void on_prompt_token(const ScoredToken& token) override {
    prompt_logprobs.push_back(token.logprob);
  }
  bool on_token(const ScoredToken& token, bool) override {
    tokens.push_back(token.token);
    logprobs.push_back(token.logprob);
    if (after_token) after_token(*this);
    return std::ssize(tokens) == stops_at;
  }
  bool holds_back() const override { return held.contains(static_cast<int>(tokens.size())); }
  void on_finish(const Outcome& outcome) override {
    reason = outcome.reason;
    timings = outcome.timings;
    miss = outcome.cache_miss;
  }
  void on_failure(std::exception_ptr error) noexcept override { failure = error; }

  std::function<void(Recorder&)> after_token;
  std::set<int> held;  ///< The lengths at which the reply ends in part of a stop string.
  int stops_at = 0;
  std::vector<Token> tokens;
  std::vector<float> logits;
  std::vector<float> logprobs;
  std::vector<float> prompt_logprobs;
  std::optional<FinishReason> reason;
  Timings timings;
  std::optional<CacheMiss> miss;
  std::exception_ptr failure;
};

inline Job job(std::vector<Token> prompt, int max_tokens, Sampling sampling = {}) {
  return {.prompt = std::move(prompt),
          .goal = Generate{.sampling = std::move(sampling),
                           .vocabulary = tokens,
                           .max_tokens = max_tokens,
                           .logprobs = 0}};
}

inline Generate& goal(Job& job) { return std::get<Generate>(job.goal); }

inline std::vector<Token> operator+(std::vector<Token> a, const std::vector<Token>& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

struct RigOptions {
  const char* shape = "tiny";
  Quant quant = Quant::q8;
  Kv kv = Kv::automatic;
  int chunk = 256;
  int streams = 4;
  // All memory, and the cache's part of it, as so many pages and so many slots.
  int pages = 256;
  int slots = 64;
  int cached_pages = 0;
  int cached_slots = 0;
  bool stretches = false;
  int spilled_slots = 0;
  std::string folder;
  std::uint64_t folder_bytes = 1 << 30;
  std::shared_ptr<model::ImageEncoder> image_encoder;
  Drafting drafting;
  std::optional<DraftNetwork> network;
  /// In place of a network.
  std::function<std::unique_ptr<NetworkDrafter>()> drafter;
};

/// The CPU, showing the logits of each draw and the rows of each delta layer.
struct WatchedDevice final : ops::ForwardingDevice {
  explicit WatchedDevice(std::unique_ptr<ops::Device> cpu)
      : ForwardingDevice(*cpu), owned(std::move(cpu)) {}

  void sample(ops::Rows logits, std::span<const ops::SamplingParams> draws,
              std::span<ops::Sample> results) override {
    for (const ops::SamplingParams& draw : draws) {
      if (on_draw) on_draw(draw, std::span(logits[draw.row], logits.width));
    }
    inner_.sample(logits, draws, results);
  }

  void gated_delta(const ops::Batch& batch, const ops::GatedDelta& op) override {
    if (on_delta && op.out.data) on_delta(op.out.count);
    inner_.gated_delta(batch, op);
  }

  std::unique_ptr<ops::Device> owned;
  std::function<void(int rows)> on_delta;
  std::function<void(const ops::SamplingParams&, std::span<const float> logits)> on_draw;
};

struct Rig {
  explicit Rig(const RigOptions& options) : Rig(options, *checkpoint::make_random(options.shape)) {}

  Rig(const RigOptions& options, const checkpoint::Checkpoint& checkpoint)
      : precision(options.quant, options.kv),
        layout(checkpoint.config(), precision, *device),
        drafter(options.network
                    ? measure_footprint(*options.network, checkpoint, *device, precision)
                    : model::Footprint()),
        settings{.chunk = options.chunk,
                 .streams = options.streams,
                 .memory_bytes = bytes(options.pages, options.slots),
                 .cache_bytes = bytes(options.cached_pages, options.cached_slots),
                 .cache_stretches = options.stretches,
                 .spill_bytes = bytes(0, options.spilled_slots),
                 .cache_dir = options.folder,
                 .cache_dir_bytes = options.folder_bytes,
                 .notice = [this](std::string_view text) { (notices += text) += '\n'; },
                 .clock = [this] { return now += tick; },
                 .image_encoder = options.image_encoder,
                 .drafting = options.drafting},
        allotment(allot(settings,
                        {.slot_bytes = layout.slot_bytes, .page_bytes = layout.page_bytes}, drafter,
                        options.network && options.network->is_model())),
        decoder(checkpoint, *device, precision, allotment.target.capacity),
        scheduler(decoder, allotment.target.settings,
                  options.network   ? make_drafter(*options.network, allotment.draft_model,
                                                   checkpoint, decoder, precision)
                  : options.drafter ? options.drafter()
                                    : nullptr) {}

  std::uint64_t bytes(int pages, int slots) const {
    return pages * (layout.page_bytes + drafter.page_bytes) +
           slots * (layout.slot_bytes + drafter.slot_bytes);
  }

  std::shared_ptr<Recorder> add(Job job) {
    auto recorder = std::make_shared<Recorder>();
    job.sink = recorder;
    scheduler.add(std::move(job));
    return recorder;
  }
  void step() {
    scheduler.step();
    scheduler.check();
  }
  void drain() {
    while (!scheduler.idle()) step();
    for (; scheduler.saving(); std::this_thread::yield()) step();
  }
  std::shared_ptr<Recorder> run(Job job) {
    auto recorder = add(std::move(job));
    drain();
    return recorder;
  }

  std::string notices;
  std::chrono::steady_clock::time_point now;  ///< Every step takes as long, so runs repeat.
  std::chrono::milliseconds tick{1};
  std::unique_ptr<WatchedDevice> device =
      std::make_unique<WatchedDevice>(cpu::make_device(cpu::kernels_for(Isa::automatic), 1));
  model::Precision precision;
  model::SequenceLayout layout;
  model::Footprint drafter;  ///< What a network adds.
  Settings settings;
  Allotment allotment;
  model::Decoder decoder;
  Scheduler scheduler;
};

}  // namespace weir::engine
