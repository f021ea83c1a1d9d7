// The names that every front end gives to the parts of a reply.
#pragma once

#include <string_view>

#include "weir/request.h"

namespace weir {

constexpr std::string_view name_of(FinishReason reason) {
  switch (reason) {
    case FinishReason::stop: return "stop";
    case FinishReason::length: return "length";
    case FinishReason::cancelled: return "cancelled";
    case FinishReason::tool_calls: return "tool_calls";
  }
  return {};
}

constexpr std::string_view name_of(ReasoningClosed cause) {
  switch (cause) {
    case ReasoningClosed::budget: return "budget";
    case ReasoningClosed::loop: return "loop";
    case ReasoningClosed::ended: return "ended";
  }
  return {};
}

/// Calls `visit(name, value)` for each field, in order.
void for_each_field(const Timings& timings, const auto& visit) {
  visit("cache_n", timings.cache_n);
  visit("prompt_n", timings.prompt_n);
  visit("prompt_ms", timings.prompt_ms);
  visit("prompt_per_second", timings.prompt_per_second);
  visit("predicted_n", timings.predicted_n);
  visit("predicted_ms", timings.predicted_ms);
  visit("predicted_per_second", timings.predicted_per_second);
  visit("draft_n", timings.draft_n);
  visit("draft_n_accepted", timings.draft_n_accepted);
  visit("reread_n", timings.reread_n);
}

}  // namespace weir
