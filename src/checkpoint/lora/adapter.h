// What a LoRA adapter does to a model, whatever its file.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "checkpoint/damage.h"
#include "checkpoint/vision.h"

namespace weir::checkpoint::lora {

/// W ← replacement, if there is one, and then W += scale · left · right, if there are those.
struct Change {
  Source left;
  Source right;
  float scale = 0;
  Source replacement;
};

struct Adapter {
  /// By the Checkpoint's names, and by "visual." and a vision encoder's.
  std::map<std::string, Change, std::less<>> changes;
  bool tiled_heads = false;  ///< As in DeltaConfig.
};

/// `config` has a head of its own. `vision` may be null. Both throw unless every tensor of the
/// adapter has its place in the model.
Adapter read_peft(const std::filesystem::path& folder, const Config& config, const Vision* vision,
                  ModelFiles& files);
Adapter read_gguf(const std::filesystem::path& path, const Config& config, ModelFiles& files);

template <class... Parts>
[[noreturn]] void refuse_adapter(std::string_view tensor, const Parts&... parts) {
  fail(ErrorKind::bad_model, "the adapter's tensor ", quote(tensor), ' ', parts...,
       "; name the model that the adapter was trained on");
}

[[noreturn]] inline void refuse_misfit(std::string_view tensor, const Shape& shape,
                                       const Shape& wanted) {
  refuse_adapter(tensor, "has the shape ", describe(shape), ", and this model calls for ",
                 describe(wanted));
}

[[noreturn]] inline void refuse_leftover(std::string_view tensor) {
  refuse_adapter(tensor, "has no place in this model");
}

}  // namespace weir::checkpoint::lora
