#include "server/protocols/block_writer.h"
#include "server/protocols/responses.h"
#include "server/protocols/writing.h"

namespace weir::server {
namespace {

class ResponseWriter final : public BlockWriter {
 public:
  ResponseWriter(const Context& context, std::map<std::string, ClientTool> tools, Json settings,
                 std::optional<StoredResponse> stored)
      : model_(context.model),
        tools_(std::move(tools)),
        constants_(std::move(settings)),
        shelf_(context.responses),
        stored_(std::move(stored)) {
    constants_.add("store", stored_.has_value());
    constants_.add("id", "resp_" + context.id);
    constants_.add("object", "response");
    constants_.add("created_at", unix_time());
    constants_.add("model", context.name);
  }

  Json whole(std::span<const Reply> replies) override {
    take_whole(replies.front());
    return final_response(replies);
  }

  void begin(int) override {
    send("response.created", Json::object({{"response", response("in_progress")}}));
    keep_alive();
  }

  void end(std::span<const Reply> replies) override {
    const Json last = final_response(replies);
    send("response." + last.find("status")->text(), Json::object({{"response", last}}));
  }

  // The official clients raise the first event's `error`, and Codex reads the second's.
  void fail(const ApiError& error) override {
    Json event = error.body(Dialect::openai);
    event.add("code", error.code());
    event.add("message", error.what());
    send("error", std::move(event));
    const Json reason = Json::object({{"code", error.code()}, {"message", error.what()}});
    send("response.failed", Json::object({{"response", response("failed", reason)}}));
  }

  // An event, because a comment does not reset Codex's idle timer.
  void keep_alive() override {
    send("response.in_progress", Json::object({{"response", response("in_progress")}}));
  }

  ApiError overflow(int prompt_tokens, int max) const override {
    return {400, "context_length_exceeded",
            concat("Your input exceeds the context window of this model: it has ", prompt_tokens,
                   " tokens, and the maximum context length is ", max,
                   " tokens. Please adjust your input and try again."),
            "input"};
  }

  bool streams_overflow() const override { return true; }

 private:
  void on_open(const Block& block) override {
    send_item("response.output_item.added", item(block, "in_progress"));
    if (block.kind == Block::Kind::call) return;
    send_part("response.content_part.added", block, Json::object({{"part", part(block)}}));
  }

  void on_piece(const Block& block, std::string_view piece,
                std::span<const ScoredToken> logprobs) override {
    if (is_custom(block)) return;  // Its text is known only once its arguments are whole.
    Json event = Json::object({{"delta", piece}});
    if (block.kind == Block::Kind::text) event.add("logprobs", logprobs_json(logprobs, model_));
    send_part(concat(stem(block), ".delta"), block, std::move(event));
  }

  void on_close(const Block& block) override {
    const std::string done = concat(stem(block), ".done");
    if (block.kind != Block::Kind::call) {
      Json event = Json::object({{"text", block.content}});
      if (block.kind == Block::Kind::text)
        event.add("logprobs", logprobs_json(block.logprobs, model_));
      send_part(done, block, std::move(event));
      send_part("response.content_part.done", block, Json::object({{"part", part(block)}}));
    } else if (!block.complete) {
      return;  // Codex runs every call whose item is done, whatever its status.
    } else if (is_custom(block)) {
      const std::string input = custom_input(block.content);
      send_part(concat(stem(block), ".delta"), block, Json::object({{"delta", input}}));
      send_part(done, block, Json::object({{"input", input}}));
    } else {
      send_part(done, block,
                Json::object({{"name", tool(block).name}, {"arguments", block.content}}));
    }
    send_item("response.output_item.done", item(block, "incomplete"));
  }

  ClientTool tool(const Block& block) const {
    const auto known = tools_.find(block.name);
    return known == tools_.end() ? ClientTool{block.name} : known->second;
  }

  bool is_custom(const Block& block) const {
    return block.kind == Block::Kind::call && tool(block).custom;
  }

  const char* stem(const Block& block) const {
    if (block.kind == Block::Kind::reasoning) return "response.reasoning_text";
    if (block.kind == Block::Kind::text) return "response.output_text";
    return is_custom(block) ? "response.custom_tool_call_input"
                            : "response.function_call_arguments";
  }

  std::string item_id(const Block& block) const {
    if (block.kind == Block::Kind::reasoning) return "rs_" + block.id;
    if (block.kind == Block::Kind::text) return "msg_" + block.id;
    return (is_custom(block) ? "ctc_" : "fc_") + block.id;
  }

  Json part(const Block& block) const {
    if (block.kind == Block::Kind::reasoning) {
      return Json::object({{"type", "reasoning_text"}, {"text", block.content}});
    }
    return Json::object({{"type", "output_text"},
                         {"text", block.content},
                         {"annotations", Json::array()},
                         {"logprobs", logprobs_json(block.logprobs, model_)}});
  }

  /// `unfinished` is the status of a block that is not complete.
  Json item(const Block& block, const char* unfinished) const {
    Json item = Json::object(
        {{"id", item_id(block)}, {"status", block.complete ? "completed" : unfinished}});
    if (block.kind == Block::Kind::call) {
      const ClientTool called = tool(block);
      item.add("type", called.custom ? "custom_tool_call" : "function_call");
      item.add("call_id", "call_" + block.id);
      item.add("name", called.name);
      if (!called.space.empty()) item.add("namespace", called.space);
      if (called.custom) item.add("input", block.complete ? custom_input(block.content) : "");
      if (!called.custom) item.add("arguments", block.content);
      return item;
    }
    if (block.kind == Block::Kind::reasoning) {
      item.add("type", "reasoning");
      item.add("summary", Json::array());
    } else {
      item.add("type", "message");
      item.add("role", "assistant");
    }
    item.add("content", block.content.empty() ? Json::array() : Json::array({part(block)}));
    return item;
  }

  Json response(std::string_view status, Json error = {}) const {
    Json output = Json::array();
    for (const Block& block : blocks()) {
      output.push(item(block, status == "in_progress" ? "in_progress" : "incomplete"));
    }
    Json response = constants_;
    response.add("status", status);
    response.add("error", std::move(error));
    response.add("incomplete_details",
                 status == "incomplete" ? Json::object({{"reason", "max_output_tokens"}}) : Json());
    response.add("output", std::move(output));
    response.add("completed_at", status == "completed" ? Json(unix_time()) : Json());
    add_nulls(response, {"usage"});
    return response;
  }

  Json final_response(std::span<const Reply> replies) {
    const Reply& reply = replies.front();
    const Usage usage = count_usage(replies);
    Json last =
        response(reported_reason(reply) == FinishReason::length ? "incomplete" : "completed");
    last.add("usage",
             Json::object({
                 {"input_tokens", usage.prompt},
                 {"input_tokens_details",
                  Json::object({{"cached_tokens", usage.cached}, {"cache_write_tokens", 0}})},
                 {"output_tokens", usage.generated},
                 {"output_tokens_details", Json::object({{"reasoning_tokens", usage.reasoning}})},
                 {"total_tokens", usage.prompt + usage.generated},
             }));
    last.add("timings", timings_json(reply));
    add_remarks(last, reply);
    if (stored_ && reply.finish_reason != FinishReason::cancelled)
      store(last, *std::exchange(stored_, {}));
    return last;
  }

  /// Before the client hears of the end, since it may go on at once.
  void store(Json& response, StoredResponse turn) const {
    turn.id = response["id"].text();
    turn.response = response.dump();
    for (const Json& item : response["output"].items())
      turn.output.push_back({item["id"].text(), item.dump()});
    if (!shelf_.store->put(shelf_.owner, std::move(turn))) response.add("store", false);
  }

  void send(std::string_view type, Json event) {
    event.add("type", type);
    event.add("sequence_number", sequence_number_++);
    send_event(event);
  }

  void send_item(std::string_view type, const Json& item) {
    send(type, Json::object({{"output_index", index()}, {"item", item}}));
  }

  void send_part(std::string_view type, const Block& block, Json event) {
    event.add("item_id", item_id(block));
    event.add("output_index", index());
    if (block.kind != Block::Kind::call) event.add("content_index", 0);
    send(type, std::move(event));
  }

  Model model_;
  std::map<std::string, ClientTool> tools_;
  Json constants_;
  Shelf shelf_;
  std::optional<StoredResponse> stored_;
  int sequence_number_ = 0;
};

}  // namespace

std::unique_ptr<Writer> make_response_writer(const Context& context,
                                             std::map<std::string, ClientTool> tools, Json settings,
                                             std::optional<StoredResponse> stored) {
  return std::make_unique<ResponseWriter>(context, std::move(tools), std::move(settings),
                                          std::move(stored));
}

}  // namespace weir::server
