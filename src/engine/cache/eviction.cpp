#include "engine/cache/eviction.h"

#include <algorithm>
#include <cmath>
#include <tuple>
#include <vector>

namespace weir::engine {
namespace {

constexpr double rank_discount = 1.0 / 64;  // Of the last snapshots, each earlier one goes first.
constexpr double unforked_share = 0.125;    // Of its worth, for a snapshot that nobody forked from.
// Worth halves each time that eviction has cost an eighth of a conversation's length, plus this.
constexpr int halvings_per_length = 8;
constexpr int length_padding = 512;
constexpr int far_longer = 4;

/// Each goes only when none of an earlier kind is left.
enum class Standing { ordinary, newest, longest, awaited, running };

struct Conversation {
  const Node* leaf = nullptr;
  int length = 0;
};

struct Candidate {
  Node* node;
  Conversation ends;  ///< The one that it is near the end of, if any.
  bool aged;
  double worth;  ///< The base-2 logarithm of tokens for each byte.
  Standing standing = Standing::ordinary;
};

Node* last_used_child(const Node& node) {
  Node* last = nullptr;
  for (const auto& [token, child] : node.children) {
    if (child->resident() && (!last || child->used > last->used)) last = child.get();
  }
  return last;
}

class Appraiser {
 public:
  Appraiser(const Tree& tree, const Memory& memory) : tree_(tree), memory_(memory) {}

  std::vector<Candidate> appraise() {
    for (const auto& [salt, root] : tree_.roots()) add_branches(root, nullptr, 0);
    while (!branches_.empty()) {
      const PathNode first = branches_.back();
      branches_.pop_back();
      appraise_conversation(first);
    }
    return std::move(candidates_);
  }

 private:
  struct PathNode {
    Node* node;
    int snapshot_before;
  };

  void add_branches(const Node& node, const Node* except, int snapshot_before) {
    for (const auto& [token, child] : node.children) {
      if (child->resident() && child.get() != except) {
        branches_.push_back({child.get(), snapshot_before});
      }
    }
  }

  void appraise_conversation(PathNode first) {
    path_.clear();
    for (auto [node, before] = first; node;) {
      path_.push_back({node, before});
      if (node->has_snapshot()) before = node->end();
      Node* next = last_used_child(*node);
      add_branches(*node, next, before);
      node = next;
    }
    const Node* leaf = path_.back().node;
    const int length = leaf->end() - first.node->start;
    const auto slot = static_cast<double>(memory_.slots.unit());
    const auto page = static_cast<double>(memory_.pages.unit());
    const double whole = length / (page * length / ops::page_size + page + slot);

    int rank = 0;
    std::uint64_t used_below = 0;
    std::reverse(path_.begin(), path_.end());
    for (const auto& [node, before] : path_) {
      if (node->used == tree_.clock() && node->used > used_below) rank = 0;
      used_below = node->used;
      if (node != leaf && !node->has_snapshot()) continue;
      const bool near_end = rank < last_snapshots;
      double worth = near_end ? whole * (1 - rank * rank_discount) : 0;
      if (node != leaf) {
        const int branches = std::max(node->resumes, node->resident_children());
        worth = std::max(
            worth, (node->end() - before) / slot * (branches > 1 ? branches : unforked_share));
      }
      const double age = static_cast<double>(tree_.lost() - node->lost) * halvings_per_length /
                         (length + length_padding);
      candidates_.push_back({node, near_end ? Conversation{leaf, length} : Conversation{}, age >= 1,
                             std::log2(worth) - age});
      ++rank;
    }
  }

  const Tree& tree_;
  const Memory& memory_;
  std::vector<PathNode> branches_;
  std::vector<PathNode> path_;
  std::vector<Candidate> candidates_;
};

/// The newest request is spared whatever it is worth, so that reuse goes on in a full cache. But it
/// does not displace the longest conversation, if that is far longer and has not aged.
void set_standings(std::vector<Candidate>& candidates, const Tree& tree) {
  Conversation newest;
  Conversation longest;
  for (const Candidate& candidate : candidates) {
    if (candidate.ends.leaf && candidate.node->used == tree.clock()) {
      newest = candidate.ends;
    } else if (!candidate.aged && candidate.ends.length > longest.length) {
      longest = candidate.ends;
    }
  }
  for (Candidate& candidate : candidates) {
    if (!candidate.ends.leaf) continue;
    if (candidate.node->used == tree.clock()) {
      candidate.standing = Standing::newest;
    } else if (candidate.ends.leaf == longest.leaf && longest.length > far_longer * newest.length) {
      candidate.standing = Standing::longest;
    }
  }
}

}  // namespace

Node* choose_victim(const Tree& tree, const Memory& memory, bool for_requests) {
  std::vector<Candidate> candidates = Appraiser(tree, memory).appraise();
  if (candidates.empty()) return nullptr;
  set_standings(candidates, tree);
  for (Candidate& candidate : candidates) {
    if (candidate.node->awaited) candidate.standing = Standing::awaited;
    if (for_requests && !memory.recurrent() &&
        memory.pages.held(candidate.node->pages.back(), Holder::request)) {
      candidate.standing = Standing::running;
    }
  }
  return std::ranges::min(candidates, {},
                          [](const Candidate& candidate) {
                            return std::tuple(candidate.standing, candidate.worth,
                                              candidate.node->used);
                          })
      .node;
}

}  // namespace weir::engine
