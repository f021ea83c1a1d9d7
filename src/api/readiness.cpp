#include "api/readiness.h"

#include <algorithm>
#include <map>

#include "base/format.h"

namespace weir {
namespace {

/// "q4:151,q8:36", over the weights that `counts` admits.
template <class Predicate>
std::string count_types(const EngineInfo& info, std::string WeightInfo::*type, Predicate counts) {
  std::map<std::string_view, int> totals;
  for (const WeightInfo& weight : info.weights) {
    if (counts(weight)) ++totals[weight.*type];
  }
  std::string text;
  for (const auto& [name, total] : totals)
    text += concat(text.empty() ? "" : ",", name, ':', total);
  return text;
}

}  // namespace

std::string ready_line(const EngineInfo& info) {
  const EngineOptions& options = info.options;
  std::string drafters;
  for (const std::string& name : info.drafters) drafters += (drafters.empty() ? "" : ",") + name;
  return concat(
      "ready device=", to_string(options.device), " isa=", to_string(options.isa),
      " weights=", count_types(info, &WeightInfo::type, [](const WeightInfo&) { return true; }),
      " threads=", options.threads, " context=", options.context,
      " tuned=", std::ranges::count(info.weights, true, &WeightInfo::tuned), '/',
      info.weights.size(), " draft=", drafters.empty() ? "none" : drafters,
      info.without_mtp.empty() ? "" : " mtp=", info.without_mtp,
      info.gpu.empty() ? "" : " gpu=", info.gpu,
      info.resident_experts > 0 ? concat(" resident_experts=", info.resident_experts) : "");
}

std::optional<std::string> api::slow_route_notice(const EngineInfo& info, Isa asked) {
  const auto is_slow = [](const WeightInfo& weight) { return !weight.tuned; };
  const auto slow = std::ranges::count_if(info.weights, is_slow);
  if (slow == 0) return std::nullopt;
  const std::string start =
      concat(slow, " of ", info.weights.size(), " weights run on a slow route, because ");
  if (asked == Isa::scalar)
    return start + "--isa scalar was given; leave it out for the vector kernels";
  if (info.options.isa == Isa::scalar) {
    return start +
           "this processor has none of the vector instructions that Weir uses; run it on one with "
           "AVX2 and FMA";
  }
  return concat(start, "their types (", count_types(info, &WeightInfo::stored_type, is_slow),
                ") have no tuned kernel; --quant q8 or q4 converts them");
}

}  // namespace weir
