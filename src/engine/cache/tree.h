#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/cache/memory.h"
#include "weir/token.h"

namespace weir::engine {

/// A run of tokens that follows its parent's. An evicted node keeps its tokens for a while, so that
/// a miss can be explained and learnt from.
struct Node {
  int end() const { return start + static_cast<int>(tokens.size()); }
  bool resident() const { return !pages.empty(); }
  bool has_snapshot() const { return snapshot != ops::no_slot; }
  int resident_children() const;

  Node* parent = nullptr;                           ///< Null in a root, which has no tokens.
  std::map<Token, std::unique_ptr<Node>> children;  ///< By their first tokens.
  int start = 0;
  std::vector<Token> tokens;

  /// Every page that its tokens fall in. Each is good from its own first position, so where a node
  /// begins inside a page, its page supersedes its parent's.
  std::vector<std::int32_t> pages;
  int snapshot = ops::no_slot;  ///< The recurrent state at `end`.
  bool had_snapshot = false;

  // The unfinished requests that brought the pages and the snapshot, or 0.
  std::uint64_t author = 0;
  std::uint64_t snapshot_author = 0;

  // For eviction.
  std::uint64_t used = 0;  ///< The tree's clock, when a request last passed through.
  std::uint64_t lost = 0;  ///< The tree's losses at that time.
  int resumes = 0;         ///< Requests that began here, or would have.
  bool awaited = false;    ///< A preempted request is to resume from here.
};

/// Tokens within one tenant's part of the cache.
struct Prefix {
  const std::string& salt;
  std::span<const Token> tokens;

  int size() const { return static_cast<int>(tokens.size()); }
  Prefix first(int count) const { return {salt, tokens.first(count)}; }
};

/// What the tree has for some tokens. It holds nothing, and the next change may spoil it.
struct Match {
  int tokens = 0;                   ///< Where a sequence can resume.
  std::vector<std::int32_t> pages;  ///< Up to there.
  int snapshot = ops::no_slot;

  int unevicted = 0;   ///< What `tokens` would be if nothing had been evicted.
  int common = 0;      ///< With the nearest earlier sequence.
  bool parts = false;  ///< That sequence went on differently.
};

/// The radix tree of everything that has been computed. It holds the pages and slots of its nodes.
/// The ancestors of a resident node are resident, and in a recurrent model a resident node leads to
/// a snapshot.
class Tree {
 public:
  explicit Tree(Memory& memory) : memory_(memory) {}
  ~Tree();

  /// A sequence may resume no later than at `limit`.
  Match find(Prefix prefix, int limit) const;

  /// Records that a sequence resumes from a match, and the tokens that eviction has cost it.
  void resume(Prefix prefix, const Match& match, int lost);

  /// Adds a sequence's pages, and the state after its tokens. Where the tree has one of its full
  /// pages already, the sequence gets that one in place of its own.
  /// Returns the node that they end in.
  Node& insert(Prefix prefix, std::span<std::int32_t> pages, int snapshot, std::uint64_t author);

  /// For each node that lies within the prefix.
  void set_awaited(Prefix prefix, bool awaited);

  /// The request with these tokens has ended. One of these keeps what it added, or removes it.
  void commit(Prefix prefix);
  void withdraw(Prefix prefix, std::uint64_t author);

  /// Evicts a leaf, or another node's snapshot. Without recurrent state, a leaf gives up only about
  /// `bytes` from its end.
  void evict(Node& node, std::uint64_t bytes);

  const std::map<std::string, Node>& roots() const { return roots_; }
  std::uint64_t clock() const { return clock_; }
  std::uint64_t lost() const { return lost_; }  ///< Tokens prefilled again because of eviction.

  /// Throws std::logic_error if the tree is unsound. Otherwise counts its holds into the arrays.
  void check(std::span<Pool::Holds> pages, std::span<Pool::Holds> slots) const;

 private:
  /// The nodes that some tokens pass through. They may leave the last one midway.
  struct Path {
    std::vector<Node*> nodes;
    int common = 0;
  };

  Path walk(Prefix prefix) const;
  Node& split(Node& node, int position);
  void share_pages(Node& node, std::span<std::int32_t> pages, int length);
  void touch(Node& node) const;
  void drop_pages(Node& node);
  void drop_snapshot(Node& node);
  void prune(Node* node);
  void forget_old_nodes();

  Memory& memory_;
  std::map<std::string, Node> roots_;  ///< By salt.
  std::uint64_t clock_ = 0;
  std::uint64_t lost_ = 0;
  std::uint64_t evicted_weight_ = 0;  ///< At least the host memory that evicted nodes take.
};

}  // namespace weir::engine
