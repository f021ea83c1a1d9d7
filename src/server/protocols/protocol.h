// What a wire protocol provides: a translator from its body to the neutral request, and a writer of
// its reply. To add one, declare its translator here and give it a route in routes.cpp.
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "server/api_error.h"
#include "server/body.h"
#include "server/http.h"
#include "server/models/spec.h"
#include "server/options.h"
#include "server/protocols/errand.h"
#include "server/response_store.h"

namespace weir::server {

struct Context {
  const Model& model;
  const ServerOptions& options;
  std::string id;                        ///< The request's, which is in the log too.
  int context;                           ///< The most tokens in a sequence.
  std::string name = model.info().name;  ///< The model's id.
  Defaults defaults;
  Shelf responses;
  std::chrono::steady_clock::time_point arrival;
  std::chrono::nanoseconds load_time{};  ///< How long it waited for its model.
};

/// A reply whose call was cut off never reports a normal end, or an agent would run that call.
inline FinishReason reported_reason(const Reply& reply) {
  return reply.cut_call ? FinishReason::length : reply.finish_reason;
}

/// Writes one request's reply, either whole or as a stream. For a stream the calls are
/// `begin`; each choice's deltas and `finish`, interleaved; then `end`, or at any point `fail`.
class Writer {
 public:
  virtual ~Writer() = default;

  virtual Json whole(std::span<const Reply> replies) = 0;

  virtual void begin(int /*prompt_tokens*/) {}
  virtual void delta(int choice, const Delta& delta) = 0;
  virtual void finish(int /*choice*/, const Reply&) {}
  virtual void end(std::span<const Reply> replies) = 0;
  virtual void fail(const ApiError& error) = 0;
  virtual void keep_alive() = 0;

  /// The refusal of a prompt, in the words that this protocol's agents look for.
  /// `max` is the longest prompt that would do.
  virtual ApiError overflow(int prompt_tokens, int max) const = 0;
  /// Whether a stream's client looks for that in the stream, and not in the HTTP status.
  virtual bool streams_overflow() const { return false; }

  virtual const char* content_type() const { return "text/event-stream; charset=utf-8"; }

  /// If it watches, `wants_more` gets each delta first, stream or not, and may end that choice.
  virtual bool watches() const { return false; }
  virtual bool wants_more(int /*choice*/, const Delta&) { return true; }

  /// The stream's bytes since the last call.
  std::string take() { return std::exchange(events_, {}); }

 protected:
  void send_comment(std::string_view text) { events_ += concat(": ", text, "\n\n"); }
  /// `json` is one line, or a word. What Python's clients would take for a line's end is escaped.
  void send_line(std::string_view json);
  void send_data(std::string_view json) {
    events_ += "data: ";
    send_line(json);
    events_ += '\n';
  }
  /// An event that is named after its `type`.
  void send_event(const Json& event) {
    events_ += concat("event: ", event.find("type")->text(), '\n');
    send_data(event.dump());
  }

 private:
  std::string events_;
};

struct Task {
  Request request;  ///< All but the prompt.
  std::vector<Prompt> prompts;
  int n = 1;  ///< Choices for each prompt. Choice i is of prompt i / n.
  bool stream = false;
  std::unique_ptr<Writer> writer;
  std::uint64_t echo_bytes = 0;  ///< The memory that its reply takes before any token is drawn.
  /// In place of the prompts and the writer. Of the request, it takes only the salt.
  std::optional<Errand> errand;
  // For a body that is not read through a Cursor.
  std::string model;
  std::vector<std::string> ignored;

  int choices() const { return errand ? 1 : n * static_cast<int>(prompts.size()); }

  /// About the memory that a token of the reply takes, in all its copies. Scores take the most as
  /// JSON, which a stream sends away.
  std::uint64_t token_bytes() const {
    return 96 + (request.logprobs ? (1 + *request.logprobs) * (stream ? 64 : 384) : 0);
  }
};

Task translate_chat_completion(const Cursor& body, const Context& context);
Task translate_completion(const Cursor& body, const Context& context);
Task translate_response(const Cursor& body, const Context& context);
Task translate_message(const Cursor& body, const Context& context);
Task translate_infill(const Cursor& body, const Context& context);
Task translate_embeddings(const Cursor& body, const Context& context);
Task translate_rerank(const Cursor& body, const Context& context);

/// Its body may be multipart, so it comes unparsed.
Task translate_decision(const HttpHead& head, std::string body, const ServerOptions& options);

// These need the model's tokenizer and template, but not the engine.
Json count_message_tokens(const Cursor& body, const Context& context);
Json count_response_tokens(const Cursor& body, const Context& context);
Json apply_template(const Cursor& body, const Context& context);
Json tokenize(const Cursor& body, const Context& context);
Json detokenize(const Cursor& body, const Context& context);

}  // namespace weir::server
