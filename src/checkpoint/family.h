// What the models of one family share, and no config file says.
#pragma once

#include <string_view>

namespace weir::checkpoint {

/// Qwen3.5, 3.6 and 3.8 are one family.
enum class Family { qwen3_5, qwen3, llama };

struct FamilyTraits {
  std::string_view name;  ///< Its `model_type`, less "_moe".
  bool delta_layers = false;
  bool gated_attention = false;
  bool qk_norm = false;
  bool zero_centred_norms = false;  ///< Safetensors hold each norm's weights less 1.
  bool shared_expert = false;
  bool mtp = false;          ///< It may have an MTP head.
  bool vision = false;       ///< It may have a vision encoder, and its RoPE is M-RoPE.
  bool chatml_ends = false;  ///< <|im_end|> and <|endoftext|> end a reply, whatever the files say.
};

/// By Family.
inline constexpr FamilyTraits families[] = {
    {.name = "qwen3_5",
     .delta_layers = true,
     .gated_attention = true,
     .qk_norm = true,
     .zero_centred_norms = true,
     .shared_expert = true,
     .mtp = true,
     .vision = true,
     .chatml_ends = true},
    {.name = "qwen3", .qk_norm = true, .chatml_ends = true},
    {.name = "llama"},
};

constexpr const FamilyTraits& traits(Family family) { return families[static_cast<int>(family)]; }

}  // namespace weir::checkpoint
