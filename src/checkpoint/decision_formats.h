// The files by which a decider's folder or repository is known.
#pragma once

#include <functional>
#include <string_view>

namespace weir {

inline constexpr const char* decision_config_file = "decision_config.json";
inline constexpr const char* readout_file = "readout.safetensors";
/// pplx's and d3's lists of hashes.
inline constexpr const char* manifest_files[] = {"release-manifest.json", "MODEL_MANIFEST.json"};

/// Throws `bad_model`. Such a model would load as a chat model, and give plausible, wrong answers.
[[noreturn]] void refuse_decision_format(std::string_view name);

/// Does that if a model has a file that marks another format than pplx v1's or d3's.
void refuse_other_deciders(const std::function<bool(const char* file)>& has);

}  // namespace weir
