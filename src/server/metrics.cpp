#include "server/metrics.h"

#include <algorithm>

#include "base/format.h"

namespace weir::server {

/// Prometheus's text format.
class Metrics::Page {
 public:
  explicit Page(std::string_view model) : labels_("model_name=\"") {
    for (const char letter : model) {
      if (letter == '"' || letter == '\\' || letter == '\n') labels_ += '\\';
      labels_ += letter == '\n' ? 'n' : letter;
    }
    labels_ += '"';
  }

  void declare(std::string_view name, std::string_view type, std::string_view help) {
    text += concat("# HELP ", name, ' ', help, "\n# TYPE ", name, ' ', type, '\n');
  }

  void sample(std::string_view name, auto value, std::string_view more_labels = {}) {
    text += concat(name, '{', more_labels, labels_, "} ", value, '\n');
  }

  void gauge(std::string_view name, auto value, std::string_view help) {
    declare(name, "gauge", help);
    sample(name, value);
  }

  void counter(std::string_view name, std::uint64_t value, std::string_view help) {
    declare(name, "counter", help);
    sample(name, value);
  }

  void histogram(std::string_view name, const Histogram& histogram, std::string_view help) {
    declare(name, "histogram", help);
    std::uint64_t count = 0;
    for (std::size_t i = 0; i < histogram.counts.size(); ++i) {
      const std::string bound =
          i < Histogram::bounds.size() ? concat(Histogram::bounds[i]) : "+Inf";
      sample(concat(name, "_bucket"), count += histogram.counts[i], concat("le=\"", bound, "\","));
    }
    sample(concat(name, "_sum"), histogram.sum);
    sample(concat(name, "_count"), count);
  }

  std::string text;

 private:
  std::string labels_;
};

void Metrics::Histogram::observe(double seconds) {
  ++counts[std::ranges::lower_bound(bounds, seconds) - bounds.begin()];
  sum += seconds;
}

void Metrics::first_token(double seconds) {
  const std::lock_guard lock(mutex_);
  totals_.first_token.observe(seconds);
}

void Metrics::next_token(double seconds) {
  const std::lock_guard lock(mutex_);
  totals_.inter_token.observe(seconds);
}

void Metrics::reply(const Reply& reply, double seconds) {
  const std::lock_guard lock(mutex_);
  if (reply.finish_reason == FinishReason::cancelled) {
    ++totals_.finished["abort"];
    return;
  }
  ++totals_.finished[reply.finish_reason == FinishReason::length ? "length" : "stop"];
  const Timings& timings = reply.timings;
  totals_.end_to_end.observe(seconds);
  totals_.prefill.observe(timings.prompt_ms / 1000);
  totals_.decode.observe(timings.predicted_ms / 1000);
  if (timings.predicted_per_second > 0) totals_.per_token.observe(1 / timings.predicted_per_second);
}

std::string Metrics::render(std::string_view model, const EngineStats& stats, int in_flight,
                            std::uint64_t request_bytes) const {
  const Totals totals = [&] {
    const std::lock_guard lock(mutex_);
    return totals_;
  }();
  const auto since = [&](std::uint64_t EngineStats::*count) {
    return stats.*count - baseline_.*count;
  };
  Page page(model);
  page.gauge("vllm:num_requests_running", stats.running, "Requests in the batch.");
  page.gauge("vllm:num_requests_waiting", stats.waiting, "Requests that are queued or preempted.");
  page.gauge("vllm:kv_cache_usage_perc", stats.kv_usage,
             "The share of KV and state memory that running requests hold; 1 is all.");
  page.gauge("weir:replies_in_flight", in_flight, "Places taken, of the streams and the queue.");
  page.gauge("weir:request_bytes", request_bytes, "Memory for bodies, images and replies.");
  page.gauge("weir:state_cache_bytes", stats.cache_bytes, "Memory that holds reusable prefixes.");
  page.counter("vllm:prompt_tokens_total", since(&EngineStats::prompt_tokens),
               "Prompt tokens, reused or computed.");
  page.counter("vllm:generation_tokens_total", since(&EngineStats::generated_tokens),
               "Generated tokens.");
  page.counter("vllm:prefix_cache_queries_total", since(&EngineStats::cache_queries),
               "Prompt tokens that were looked up.");
  page.counter("vllm:prefix_cache_hits_total", since(&EngineStats::cache_hits),
               "Prompt tokens that were reused.");
  page.counter("vllm:num_preemptions_total", since(&EngineStats::preemptions),
               "Times that a request was preempted for want of memory or a stream.");
  page.counter("vllm:spec_decode_num_draft_tokens_total", since(&EngineStats::draft_tokens),
               "Drafts that were verified.");
  page.counter("vllm:spec_decode_num_accepted_tokens_total", since(&EngineStats::accepted_tokens),
               "Drafts that the model itself then chose.");
  page.declare("vllm:request_success_total", "counter", "Replies, by how they ended.");
  for (const auto& [reason, count] : totals.finished) {
    page.sample("vllm:request_success_total", count, concat("finished_reason=\"", reason, "\","));
  }
  page.histogram("vllm:time_to_first_token_seconds", totals.first_token,
                 "From a request's arrival to its first token.");
  page.histogram("vllm:inter_token_latency_seconds", totals.inter_token,
                 "From one token of a reply to the next.");
  page.histogram("vllm:request_time_per_output_token_seconds", totals.per_token,
                 "A reply's mean time between tokens.");
  page.histogram("vllm:request_prefill_time_seconds", totals.prefill, "Time to prefill a prompt.");
  page.histogram("vllm:request_decode_time_seconds", totals.decode,
                 "From a reply's first token to its last.");
  page.histogram("vllm:e2e_request_latency_seconds", totals.end_to_end,
                 "From a request's arrival to its last token.");
  return page.text;
}

}  // namespace weir::server
