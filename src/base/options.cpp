#include "weir/options.h"

#include <array>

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

}  // namespace weir
