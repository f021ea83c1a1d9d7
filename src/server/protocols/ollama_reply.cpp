#include <cmath>

#include "json/parse.h"
#include "server/protocols/ollama.h"
#include "server/protocols/writing.h"

namespace weir::server {
namespace {

/// A line of a stream, or the start of a whole reply.
Json ollama_line(OllamaRoute route, std::string_view model, std::string_view text = {},
                 std::string_view reasoning = {}) {
  Json line = Json::object({{"model", model}, {"created_at", rfc_3339(unix_time())}});
  Json& holder = route == OllamaRoute::chat ? line.member("message") : line;
  if (route == OllamaRoute::chat) holder.add("role", "assistant");
  holder.add(route == OllamaRoute::chat ? "content" : "response", text);
  if (!reasoning.empty()) holder.add("thinking", reasoning);
  line.add("done", false);
  return line;
}

class OllamaWriter final : public Writer {
 public:
  OllamaWriter(OllamaRoute route, const Cursor& body, const Context& context,
               std::optional<std::vector<Token>> history)
      : route_(route),
        envelope_(body, context),
        model_(context.model),
        history_(std::move(history)) {}

  Json whole(std::span<const Reply> replies) override {
    const Reply& reply = replies.front();
    Json all = ollama_line(route_, envelope_.model, reply.text, reply.reasoning);
    for (const ToolCall& call : reply.tool_calls) add_call(call, all);
    if (!reply.logprobs.empty()) all.add("logprobs", logprobs_json(reply.logprobs, model_));
    add_ending(reply, all);
    return all;
  }

  /// A call is sent only when it is whole.
  void delta(int, const Delta& delta) override {
    Json line = ollama_line(route_, envelope_.model, delta.text, delta.reasoning);
    bool has_news = !delta.text.empty() || !delta.reasoning.empty() || !delta.logprobs.empty();
    for (const ToolCallDelta& piece : delta.tool_calls) {
      if (!piece.name.empty()) call_ = {.name = piece.name};
      call_.arguments += piece.arguments;
      if (piece.complete) add_call(call_, line);
      has_news |= piece.complete;
    }
    if (!delta.logprobs.empty()) line.add("logprobs", logprobs_json(delta.logprobs, model_));
    if (has_news) send_line(line.dump());
  }

  void end(std::span<const Reply> replies) override {
    Json last = ollama_line(route_, envelope_.model);
    add_ending(replies.front(), last);
    send_line(last.dump());
  }

  void fail(const ApiError& error) override { send_line(error.body(Dialect::ollama).dump()); }

  // Clients parse every line, so it cannot be a blank one.
  void keep_alive() override { send_line(ollama_line(route_, envelope_.model).dump()); }

  const char* content_type() const override { return "application/x-ndjson"; }

  ApiError overflow(int prompt_tokens, int max) const override {
    return {400, "context_length_exceeded",
            concat("the input length exceeds the context length: it has ", prompt_tokens,
                   " tokens, and at most ", max, " fit. Nothing is truncated here; shorten it")};
  }

 private:
  void add_call(const ToolCall& call, Json& line) {
    const Json function =
        Json::object({{"index", calls_++},
                      {"name", call.name},
                      {"arguments", json::parse(call.arguments, {.huge_numbers = true})}});
    Json& calls = line.member("message").member("tool_calls");
    if (calls.is_null()) calls = Json::array();
    calls.push(Json::object({{"id", "call_" + random_id()}, {"function", function}}));
  }

  void add_ending(const Reply& reply, Json& last) {
    const Timings& timings = reply.timings;
    last.add("done", true);
    last.add("done_reason", reported_reason(reply) == FinishReason::length ? "length" : "stop");
    if (history_) {
      history_->insert(history_->end(), reply.tokens.begin(), reply.tokens.end());
      last.add("context", flat_array(*history_, std::identity()));
    }
    envelope_.add_durations(last);
    last.add("prompt_eval_count", timings.cache_n + timings.prompt_n);
    last.add("prompt_eval_duration", std::llround(1e6 * timings.prompt_ms));
    last.add("eval_count", reply.tokens.size());
    // Clients divide the count by this, and the first token came with the prompt.
    const double rate = timings.predicted_per_second;
    last.add("eval_duration",
             std::llround(1e9 * (rate > 0 ? static_cast<double>(reply.tokens.size()) / rate
                                          : timings.prompt_ms / 1000)));
    last.add("timings", timings_json(reply));
    add_remarks(last, reply);
  }

  OllamaRoute route_;
  OllamaEnvelope envelope_;
  Model model_;
  std::optional<std::vector<Token>> history_;
  ToolCall call_;
  int calls_ = 0;
};

}  // namespace

OllamaEnvelope::OllamaEnvelope(const Cursor& body, const Context& context)
    : model(body["model"].text_or(context.name)),
      arrival(context.arrival),
      load_time(context.load_time) {
  if (model.size() > 4096) body["model"].refuse("is too long");  // Each line repeats it.
}

void OllamaEnvelope::add_durations(Json& reply) const {
  reply.add("total_duration",
            std::chrono::nanoseconds(std::chrono::steady_clock::now() - arrival).count());
  reply.add("load_duration", load_time.count());
}

Json residence_reply(std::string_view path, std::string_view model, std::string_view reason) {
  Json reply = ollama_line(path == "/api/chat" ? OllamaRoute::chat : OllamaRoute::generate, model);
  reply.add("done", true);
  reply.add("done_reason", reason);
  return reply;
}

std::unique_ptr<Writer> make_ollama_writer(OllamaRoute route, const Cursor& body,
                                           const Context& context,
                                           std::optional<std::vector<Token>> history) {
  return std::make_unique<OllamaWriter>(route, body, context, std::move(history));
}

}  // namespace weir::server
