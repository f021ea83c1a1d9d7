#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "server/protocols/protocol.h"

namespace weir::server {

struct Block {
  enum class Kind { reasoning, text, call };

  Kind kind = Kind::text;
  std::string id;
  std::string name;     ///< A call's tool.
  std::string content;  ///< The text, or a call's arguments.
  bool complete = false;
  std::vector<ScoredToken> logprobs;  ///< Of a text.
};

/// For protocols whose reply is a list of blocks, of which one at a time is open. One choice only.
class BlockWriter : public Writer {
 public:
  void delta(int choice, const Delta& delta) final;
  void finish(int choice, const Reply& reply) final;

 protected:
  // Each of these concerns the last of `blocks()`.
  virtual void on_open(const Block& block) = 0;
  virtual void on_piece(const Block& block, std::string_view piece,
                        std::span<const ScoredToken> logprobs) = 0;
  virtual void on_close(const Block& block) = 0;

  const std::vector<Block>& blocks() const { return blocks_; }
  std::size_t index() const { return blocks_.size() - 1; }

  /// Fills `blocks()` from a reply that was not streamed.
  void take_whole(const Reply& reply);

 private:
  bool in(Block::Kind kind) const { return open_ && blocks_.back().kind == kind; }
  void open(Block::Kind kind, const std::string& name = {});
  void extend(std::string_view piece, std::span<const ScoredToken> logprobs = {});
  void close(bool complete);
  void write_prose();

  std::vector<Block> blocks_;
  bool open_ = false;
  Delta held_;  ///< Reasoning and text wait here while a call is open.
};

}  // namespace weir::server
