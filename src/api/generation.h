#pragma once

#include "api/pending.h"
#include "chat/reply_reader.h"
#include "engine/job.h"
#include "weir/engine.h"

namespace weir {

/// The engine's tokens, on their way to becoming deltas and a reply.
struct Generation::State final : engine::Sink {
  State(const Model& model, const Request& request, Listener listener);

  void on_prompt_token(const ScoredToken& token) override;
  bool on_token(const ScoredToken& token, bool ends) override;
  bool holds_back() const override { return reader_.may_cut_newest(); }
  void on_finish(const engine::Outcome& outcome) override;
  void on_failure(std::exception_ptr failure) noexcept override;

  Reply wait() const { return result_.wait(); }

 private:
  void publish();

  chat::ReplyReader reader_;
  std::function<void(const Delta&)> on_delta_;  ///< Dropped at the end, as it may hold this.
  const bool scored_;
  Delta delta_;
  Reply reply_;
  int calls_begun_ = 0;
  api::Pending<Reply> result_;
};

}  // namespace weir
