#include "server/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

namespace weir::server {
namespace {

using prometheus::Counter;
using prometheus::Gauge;
using prometheus::Histogram;

/// Finds a series with some labels, or makes it.
struct Labelled {
  Gauge& gauge(const char* name, const char* help) const {
    return prometheus::BuildGauge().Name(name).Help(help).Register(registry).Add(labels);
  }

  Counter& counter(const char* name, const char* help, prometheus::Labels more = {}) const {
    more.insert(labels.begin(), labels.end());
    return prometheus::BuildCounter().Name(name).Help(help).Register(registry).Add(more);
  }

  Histogram& seconds(const char* name, const char* help) const {
    const Histogram::BucketBoundaries bounds = {0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1,
                                                0.25,  0.5,    1,     2.5,  5,     10,   20,
                                                40,    80,     160,   640,  2560};
    return prometheus::BuildHistogram().Name(name).Help(help).Register(registry).Add(labels,
                                                                                     bounds);
  }

  prometheus::Registry& registry;
  prometheus::Labels labels;
};

}  // namespace

struct ModelMetrics::Series : Labelled {
  Counter& ended(const char* reason) const {
    return counter("vllm:request_success_total", "Replies, by how they ended.",
                   {{"finished_reason", reason}});
  }

  Gauge& is_loaded = gauge("weir:model_loaded", "1 while the model is in memory.");
  Counter& loads = counter("weir:model_loads_total", "Times that the model was loaded.");
  Gauge& running = gauge("vllm:num_requests_running", "Requests in the batch.");
  Gauge& waiting = gauge("vllm:num_requests_waiting", "Requests that are queued or preempted.");
  Gauge& kv_usage = gauge("vllm:kv_cache_usage_perc",
                          "The share of KV and state memory that running requests hold; 1 is all.");
  Gauge& cache_bytes = gauge("weir:state_cache_bytes", "Memory that holds reusable prefixes.");

  std::vector<std::pair<std::uint64_t EngineStats::*, Counter*>> counts = {
      {&EngineStats::prompt_tokens,
       &counter("vllm:prompt_tokens_total", "Prompt tokens, reused or computed.")},
      {&EngineStats::generated_tokens,
       &counter("vllm:generation_tokens_total", "Generated tokens.")},
      {&EngineStats::cache_queries,
       &counter("vllm:prefix_cache_queries_total", "Prompt tokens that were looked up.")},
      {&EngineStats::cache_hits,
       &counter("vllm:prefix_cache_hits_total", "Prompt tokens that were reused.")},
      {&EngineStats::preemptions,
       &counter("vllm:num_preemptions_total",
                "Times that a request was preempted for want of memory or a stream.")},
      {&EngineStats::draft_tokens,
       &counter("vllm:spec_decode_num_draft_tokens_total", "Drafts that were verified.")},
      {&EngineStats::accepted_tokens, &counter("vllm:spec_decode_num_accepted_tokens_total",
                                               "Drafts that the model itself then chose.")}};
  Counter& stopped = ended("stop");
  Counter& cut_short = ended("length");
  Counter& aborted = ended("abort");

  Histogram& first_token =
      seconds("vllm:time_to_first_token_seconds", "From a request's arrival to its first token.");
  Histogram& inter_token =
      seconds("vllm:inter_token_latency_seconds", "From one token of a reply to the next.");
  Histogram& per_token =
      seconds("vllm:request_time_per_output_token_seconds", "A reply's mean time between tokens.");
  Histogram& prefill = seconds("vllm:request_prefill_time_seconds", "Time to prefill a prompt.");
  Histogram& decode =
      seconds("vllm:request_decode_time_seconds", "From a reply's first token to its last.");
  Histogram& end_to_end =
      seconds("vllm:e2e_request_latency_seconds", "From a request's arrival to its last token.");
};

ModelMetrics::ModelMetrics(prometheus::Registry& registry, const std::string& model)
    : series_(new Series{{registry, {{"model_name", model}}}}) {}

ModelMetrics::~ModelMetrics() = default;

void ModelMetrics::loaded(const EngineStats& stats) {
  series_->is_loaded.Set(1);
  series_->loads.Increment();
  counted_ = stats;
}

void ModelMetrics::update(const EngineStats& stats) {
  series_->running.Set(stats.running);
  series_->waiting.Set(stats.waiting);
  series_->kv_usage.Set(stats.kv_usage);
  series_->cache_bytes.Set(static_cast<double>(stats.cache_bytes));
  for (const auto& [count, counter] : series_->counts) {
    counter->Increment(static_cast<double>(stats.*count - counted_.*count));
  }
  counted_ = stats;
}

void ModelMetrics::unloaded(const EngineStats& stats) {
  update(stats);
  counted_ = {};
  update({});
  series_->is_loaded.Set(0);
}

void ModelMetrics::first_token(double seconds) { series_->first_token.Observe(seconds); }
void ModelMetrics::next_token(double seconds) { series_->inter_token.Observe(seconds); }

void ModelMetrics::reply(FinishReason reason, const Timings& timings, double seconds) {
  if (reason == FinishReason::cancelled) return series_->aborted.Increment();
  (reason == FinishReason::length ? series_->cut_short : series_->stopped).Increment();
  series_->end_to_end.Observe(seconds);
  series_->prefill.Observe(timings.prompt_ms / 1000);
  series_->decode.Observe(timings.predicted_ms / 1000);
  if (timings.predicted_per_second > 0)
    series_->per_token.Observe(1 / timings.predicted_per_second);
}

Metrics::Metrics() : registry_(std::make_unique<prometheus::Registry>()) {}
Metrics::~Metrics() = default;

std::string Metrics::render(const std::string& only_model, int in_flight,
                            std::uint64_t request_bytes) const {
  Labelled server{*registry_};
  if (!only_model.empty()) server.labels["model_name"] = only_model;
  server.gauge("weir:replies_in_flight", "Places taken, of the streams and the queue.")
      .Set(in_flight);
  server.gauge("weir:request_bytes", "Memory for bodies, images and replies.")
      .Set(static_cast<double>(request_bytes));
  return prometheus::TextSerializer().Serialize(registry_->Collect());
}

}  // namespace weir::server
