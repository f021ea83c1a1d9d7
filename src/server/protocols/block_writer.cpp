#include "server/protocols/block_writer.h"

#include "server/protocols/writing.h"

namespace weir::server {

void BlockWriter::delta(int, const Delta& delta) {
  held_.reasoning += delta.reasoning;
  held_.text += delta.text;
  held_.logprobs.insert(held_.logprobs.end(), delta.logprobs.begin(), delta.logprobs.end());
  if (!delta.reasoning.empty()) held_.logprobs.clear();
  for (const ToolCallDelta& piece : delta.tool_calls) {
    if (!piece.name.empty()) {
      write_prose();
      open(Block::Kind::call, piece.name);
    }
    extend(piece.arguments);
    if (piece.complete) close(true);
  }
  if (!in(Block::Kind::call)) write_prose();
}

void BlockWriter::finish(int, const Reply& reply) {
  write_prose();
  close(!in(Block::Kind::call) && reported_reason(reply) != FinishReason::length);
}

void BlockWriter::take_whole(const Reply& reply) {
  if (!reply.reasoning.empty()) {
    blocks_.push_back({Block::Kind::reasoning, random_id(), {}, reply.reasoning, true});
  }
  if (!reply.text.empty()) {
    blocks_.push_back({Block::Kind::text, random_id(), {}, reply.text, true});
    if (!reply.logprobs.empty() && reply.reasoning_end < reply.text_end) {
      blocks_.back().logprobs.assign(reply.logprobs.begin() + reply.reasoning_end,
                                     reply.logprobs.begin() + reply.text_end);
    }
  }
  if (!blocks_.empty() && reply.tool_calls.empty() && !reply.cut_call) {
    blocks_.back().complete = reported_reason(reply) != FinishReason::length;
  }
  for (const ToolCall& call : reply.tool_calls) {
    blocks_.push_back({Block::Kind::call, random_id(), call.name, call.arguments, true});
  }
}

void BlockWriter::open(Block::Kind kind, const std::string& name) {
  close(!in(Block::Kind::call));
  blocks_.push_back({kind, random_id(), name});
  open_ = true;
  on_open(blocks_.back());
}

void BlockWriter::extend(std::string_view piece, std::span<const ScoredToken> logprobs) {
  if (piece.empty()) return;
  Block& block = blocks_.back();
  block.content += piece;
  block.logprobs.insert(block.logprobs.end(), logprobs.begin(), logprobs.end());
  on_piece(block, piece, logprobs);
}

void BlockWriter::close(bool complete) {
  if (!std::exchange(open_, false)) return;
  blocks_.back().complete = complete;
  on_close(blocks_.back());
}

void BlockWriter::write_prose() {
  if (!held_.reasoning.empty()) {
    if (!in(Block::Kind::reasoning)) open(Block::Kind::reasoning);
    extend(std::exchange(held_.reasoning, {}));
  }
  if (!held_.text.empty()) {
    if (!in(Block::Kind::text)) open(Block::Kind::text);
    extend(std::exchange(held_.text, {}), std::exchange(held_.logprobs, {}));
  }
}

}  // namespace weir::server
