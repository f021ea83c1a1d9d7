#include "weir/options.h"

#include <array>
#include <type_traits>

#include "base/option_tables.h"

namespace weir {
namespace {

using namespace std::string_view_literals;

constexpr std::array quants = {"auto"sv, "q8"sv, "q4"sv, "bf16"sv, "none"sv};
constexpr std::array kvs = {"auto"sv, "f16"sv, "q8"sv, "f32"sv};
constexpr std::array devices = {"auto"sv, "cpu"sv, "cuda"sv};
constexpr std::array isas = {"auto"sv, "scalar"sv, "avx2"sv, "avx512"sv, "neon"sv};
constexpr std::array drafts = {"auto"sv, "none"sv, "mtp"sv, "lookup"sv, "model"sv};

}  // namespace

std::string_view to_string(Quant quant) { return quants.at(static_cast<int>(quant)); }
std::string_view to_string(Kv kv) { return kvs.at(static_cast<int>(kv)); }
std::string_view to_string(DeviceKind device) { return devices.at(static_cast<int>(device)); }
std::string_view to_string(Isa isa) { return isas.at(static_cast<int>(isa)); }
std::string_view to_string(Draft draft) { return drafts.at(static_cast<int>(draft)); }

std::span<const std::string_view> spellings(Quant) { return quants; }
std::span<const std::string_view> spellings(Kv) { return kvs; }
std::span<const std::string_view> spellings(DeviceKind) { return devices; }
std::span<const std::string_view> spellings(Isa) { return isas; }
std::span<const std::string_view> spellings(Draft) { return drafts; }

std::string Range::describe(bool is_integer) const {
  if (high == largest) return concat(is_integer ? "" : "a finite number, ", low, " or more");
  return low == above_zero ? concat("above 0 and at most ", high)
                           : concat("from ", low, " to ", high);
}

void check_ranges(const Sampling& sampling) {
  for_each_sampling_option([&](const OptionInfo& info, auto member) {
    if (const auto value = sampling.*member) info.check(*value);
  });
}

void check_ranges(const EngineOptions& options) {
  const EngineOptions defaults;
  for_each_engine_option([&]<class T>(const OptionInfo& info, T EngineOptions::*member) {
    if constexpr (std::is_arithmetic_v<T>) {
      if (options.*member != defaults.*member) info.check(options.*member);
    }
  });
}

}  // namespace weir
