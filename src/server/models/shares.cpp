#include "server/models/shares.h"

#include <algorithm>
#include <utility>

#include "base/integers.h"

namespace weir::server {
namespace {

constexpr int page_tokens = 64;
constexpr int snapshots = 2;  // Of a recurrent state, without which no conversation is cached.
constexpr int longest_document = 8192;

std::uint64_t kv_bytes(const Demand& demand, int tokens) {
  return demand.token_bytes * round_up(tokens, page_tokens);
}

}  // namespace

Demand::Demand(const ModelInfo& model, const EngineOptions& asked, const EngineInfo& alone)
    : state_bytes(alone.state_bytes),
      token_bytes(alone.kv_bytes_per_token),
      streams(alone.options.streams),
      context(alone.options.context),
      keeps_streams(asked.streams > 0 || state_bytes == 0),
      keeps_context(asked.context > 0),
      reads_documents(!model.writes()),
      given_bytes(asked.memory) {
  fixed_bytes = alone.needed_bytes - state_bytes * streams - kv_bytes(*this, context) +
                asked.cache_size.value_or(snapshots * state_bytes);
}

Shares::Shares(std::uint64_t capacity, std::span<const Demand> demands) : capacity_(capacity) {
  constexpr Level levels[] = {{32768, 16}, {32768, 4}, {16384, 4}, {8192, 4}};
  level_ = levels[1];
  for (const Level level : levels) {
    std::uint64_t given = 0;
    std::uint64_t wanted = 0;
    for (const Demand& demand : demands) {
      (demand.given_bytes > 0 ? given : wanted) += least(demand, level).bytes;
    }
    if (given + wanted > capacity) continue;
    level_ = level;
    hold_all_ = true;
    // A little under, so that rounding cannot take the sum past the capacity.
    if (wanted > 0)
      scale_ = std::max(0.999 * static_cast<double>(capacity - given) / static_cast<double>(wanted),
                        1.0);
    break;
  }
}

Share Shares::least(const Demand& demand, Level level) {
  if (demand.reads_documents) level.context = std::min(level.context, longest_document);
  Share share{
      .streams = demand.keeps_streams ? demand.streams : std::min(demand.streams, level.streams),
      .context = demand.keeps_context ? demand.context : std::min(demand.context, level.context)};
  share.bytes = demand.given_bytes > 0 ? demand.given_bytes
                                       : demand.fixed_bytes + demand.state_bytes * share.streams +
                                             kv_bytes(demand, share.context);
  return share;
}

Share Shares::of(const Demand& demand) const {
  Share share = least(demand, level_);
  if (demand.given_bytes == 0)
    share.bytes = static_cast<std::uint64_t>(scale_ * static_cast<double>(share.bytes));
  share.bytes = std::min(share.bytes, capacity_);
  const std::uint64_t rest =
      share.bytes - std::min(share.bytes, demand.fixed_bytes + demand.state_bytes * share.streams);
  const std::uint64_t tokens =
      rest / std::max<std::uint64_t>(demand.token_bytes, 1) / page_tokens * page_tokens;
  const bool is_whole = demand.keeps_context || demand.given_bytes > 0 ||
                        std::cmp_greater_equal(tokens, demand.context);
  share.context = is_whole ? demand.context : std::max(static_cast<int>(tokens), page_tokens);
  return share;
}

}  // namespace weir::server
