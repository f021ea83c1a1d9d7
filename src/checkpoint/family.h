// What the models of one family share, and no config file says.
#pragma once

#include <string_view>

namespace weir::checkpoint {

/// Qwen3.5, 3.6 and 3.8 are one family, and so are Qwen4 and Qwen3.8-Flash-Next.
enum class Family { qwen3_5, qwen3, llama, qwen4, qwen3_next, qwen3_vl, qwen2 };

struct FamilyTraits {
  std::string_view name;  ///< Its `model_type`, less "_moe". Quantised copies store it.
  /// With them go gated attention, RoPE over a quarter of a head, a shared expert, an MTP head, and
  /// safetensors that hold each norm's weights less 1.
  bool delta_layers = false;
  bool qk_norm = true;
  bool vision = false;         ///< It may have a vision encoder, and its RoPE is M-RoPE.
  bool qwen35_tokens = false;  ///< Its tokenizer keeps a word's accents with it.
  bool chatml_ends = true;  ///< <|im_end|> and <|endoftext|> end a reply, whatever the files say.
};

/// By Family.
inline constexpr FamilyTraits families[] = {
    {.name = "qwen3_5", .delta_layers = true, .vision = true, .qwen35_tokens = true},
    {.name = "qwen3"},
    {.name = "llama", .qk_norm = false, .chatml_ends = false},
    {.name = "qwen4", .delta_layers = true, .vision = true, .qwen35_tokens = true},
    {.name = "qwen3_next", .delta_layers = true},
    {.name = "qwen3_vl", .vision = true},
    {.name = "qwen2", .qk_norm = false},
};

constexpr const FamilyTraits& traits(Family family) { return families[static_cast<int>(family)]; }

/// For a message.
inline constexpr std::string_view known_families =
    "Qwen2.5 to Qwen4, Qwen3-Next, Qwen3-VL and Llama";

}  // namespace weir::checkpoint
