#include "engine/cache/placement.h"

#include <algorithm>
#include <utility>

#include "model/image_encoder.h"

namespace weir::engine {
namespace {

constexpr int interval = 2048;      // The tokens between snapshots, where nothing calls for more.
constexpr int between_turns = 256;  // The fewest before an old turn gets one of its own.
constexpr int opening = 8;  // Covers a think block that the template writes, and later drops.

/// Positions, each with the tokens that a snapshot there must save.
using SnapshotSites = std::vector<std::pair<int, int>>;

SnapshotSites sites_in_conversation(const Job& job) {
  const std::vector<int>& turns = job.turns;
  const int prompt = static_cast<int>(job.prompt.size());
  const int count = static_cast<int>(turns.size());
  SnapshotSites sites = {{job.preamble, snapshot_slack}};
  for (int i = 1; i + 1 < count; ++i) {
    sites.emplace_back(turns[i], i == 1 ? 0 : i == count - 2 ? snapshot_slack : between_turns);
  }
  sites.emplace_back(count > 0 ? std::max(turns.back(), prompt - opening) : prompt - 1,
                     count > 0 ? 0 : snapshot_slack);
  return sites;
}

SnapshotSites sites_in_question(const Job& job) {
  SnapshotSites sites;
  for (const int turn : job.turns) sites.emplace_back(turn, snapshot_slack);
  return sites;
}

}  // namespace

std::set<int> place_marks(const Sequence& sequence, const Match& match) {
  SnapshotSites sites = sequence.job().is_conversation ? sites_in_conversation(sequence.job())
                                                       : sites_in_question(sequence.job());
  if (const auto& images = sequence.job().images; !images.empty()) {
    // Another question about the same images parts after the token that closes the last.
    sites.emplace_back(model::end_of(images.back()) + 1, snapshot_slack);
  }
  sites.emplace_back(match.common, snapshot_slack);
  sites.emplace_back(sequence.length(), interval);
  std::ranges::sort(sites);

  std::set<int> marks;
  int last = sequence.lease().computed;
  for (const auto& [position, min] : sites) {
    if (position > sequence.length()) break;
    while (position - last > interval + between_turns) marks.insert(last += interval);
    if (position - last > min && position < sequence.length()) marks.insert(last = position);
  }
  return marks;
}

bool reaches_mark(const Sequence& sequence, Lease& lease) {
  if (lease.marks.erase(lease.computed) > 0) return true;
  if (lease.computed < std::ssize(sequence.job().prompt) || sequence.uncomputed() > 1) return false;
  const int since = lease.computed - (lease.kept.empty() ? 0 : lease.kept.back());
  const Generate* goal = sequence.generation();
  const bool calls = goal && sequence.tokens().back() == goal->call_token;
  return since >= interval ||
         (calls && since > snapshot_slack && !std::exchange(lease.past_call, true));
}

}  // namespace weir::engine
