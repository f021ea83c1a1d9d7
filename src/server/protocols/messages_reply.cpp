#include "server/protocols/block_writer.h"
#include "server/protocols/messages.h"
#include "server/protocols/writing.h"

namespace weir::server {
namespace {

Json usage_json(const Usage& usage) {
  return Json::object({{"input_tokens", usage.prompt - usage.cached},
                       {"cache_creation_input_tokens", 0},
                       {"cache_read_input_tokens", usage.cached},
                       {"output_tokens", usage.generated},
                       {"cache_creation", nullptr},
                       {"server_tool_use", nullptr},
                       {"service_tier", nullptr}});
}

class MessageWriter final : public BlockWriter {
 public:
  MessageWriter(const Context& context, int max_tokens, bool omit_thinking)
      : id_("msg_" + context.id),
        model_(context.name),
        max_tokens_(max_tokens),
        omit_thinking_(omit_thinking) {}

  Json whole(std::span<const Reply> replies) override {
    const Reply& reply = replies.front();
    take_whole(reply);
    Json body = message(stop_reason(reply), reply.stop_string, count_usage(replies));
    body.add("timings", timings_json(reply));
    add_remarks(body, reply);
    return body;
  }

  // How much of the prompt is cached is not known yet. The last event has the final counts.
  void begin(int prompt_tokens) override {
    send_event(Json::object(
        {{"type", "message_start"}, {"message", message({}, {}, {.prompt = prompt_tokens})}}));
  }

  void end(std::span<const Reply> replies) override {
    const Reply& reply = replies.front();
    Json ending =
        Json::object({{"stop_reason", stop_reason(reply)}, {"stop_sequence", reply.stop_string}});
    add_nulls(ending, {"stop_details", "container"});
    add_remarks(ending, reply);
    send_event(Json::object({{"type", "message_delta"},
                             {"delta", ending},
                             {"usage", usage_json(count_usage(replies))},
                             {"timings", timings_json(reply)}}));
    send_event(Json::object({{"type", "message_stop"}}));
  }

  void fail(const ApiError& error) override { send_event(error.body(Dialect::anthropic)); }
  void keep_alive() override { send_event(Json::object({{"type", "ping"}})); }

  ApiError overflow(int prompt_tokens, int max) const override {
    return {400, "context_length_exceeded",
            concat("prompt is too long: ", prompt_tokens, " tokens > ", max, " maximum")};
  }

 private:
  void on_open(const Block& block) override {
    send_event(Json::object(
        {{"type", "content_block_start"}, {"index", index()}, {"content_block", content(block)}}));
  }

  void on_piece(const Block& block, std::string_view piece, std::span<const ScoredToken>) override {
    if (block.kind == Block::Kind::text) send_delta("text_delta", "text", piece);
    if (block.kind == Block::Kind::call) send_delta("input_json_delta", "partial_json", piece);
    if (block.kind == Block::Kind::reasoning && !omit_thinking_) {
      send_delta("thinking_delta", "thinking", piece);
    }
  }

  void on_close(const Block& block) override {
    if (block.kind == Block::Kind::reasoning) {
      send_delta("signature_delta", "signature", signature(block));
    }
    send_event(Json::object({{"type", "content_block_stop"}, {"index", index()}}));
  }

  void send_delta(const char* type, const char* key, std::string_view piece) {
    send_event(Json::object({{"type", "content_block_delta"},
                             {"index", index()},
                             {"delta", Json::object({{"type", type}, {key, piece}})}}));
  }

  std::string signature(const Block& block) const {
    return concat(signature_prefix, omit_thinking_ ? block.content : "");
  }

  Json content(const Block& block) const {
    if (block.kind == Block::Kind::text) {
      return Json::object({{"type", "text"}, {"text", block.content}, {"citations", nullptr}});
    }
    if (block.kind == Block::Kind::reasoning) {
      return Json::object({{"type", "thinking"},
                           {"thinking", omit_thinking_ ? "" : block.content},
                           {"signature", block.content.empty() ? "" : signature(block)}});
    }
    return Json::object(
        {{"type", "tool_use"},
         {"id", "toolu_" + block.id},
         {"name", block.name},
         {"input", block.complete ? Json::verbatim(block.content) : Json::object()}});
  }

  const char* stop_reason(const Reply& reply) const {
    if (reported_reason(reply) == FinishReason::tool_calls) return "tool_use";
    if (reported_reason(reply) == FinishReason::stop)
      return reply.stop_string ? "stop_sequence" : "end_turn";
    const bool full =
        reply.finish_reason == FinishReason::length && std::ssize(reply.tokens) < max_tokens_;
    return full ? "model_context_window_exceeded" : "max_tokens";
  }

  Json message(const Json& reason, const Json& stop_sequence, const Usage& usage) const {
    Json contents = Json::array();
    for (const Block& block : blocks()) contents.push(content(block));
    return Json::object({{"id", id_},
                         {"type", "message"},
                         {"role", "assistant"},
                         {"model", model_},
                         {"content", contents},
                         {"stop_reason", reason},
                         {"stop_sequence", stop_sequence},
                         {"stop_details", nullptr},
                         {"container", nullptr},
                         {"usage", usage_json(usage)}});
  }

  std::string id_;
  std::string model_;
  int max_tokens_;
  bool omit_thinking_;
};

}  // namespace

std::unique_ptr<Writer> make_message_writer(const Context& context, int max_tokens,
                                            bool omit_thinking) {
  return std::make_unique<MessageWriter>(context, max_tokens, omit_thinking);
}

}  // namespace weir::server
