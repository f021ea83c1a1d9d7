#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "weir/observer.h"

namespace weir {

struct CachedModel {
  std::string id;              ///< "Qwen/Qwen3.5-4B".
  std::filesystem::path path;  ///< Its folder, or its GGUF file.
  std::uint64_t bytes = 0;
};

/// Brings a hub model up to date in the cache that `huggingface_hub` uses, and returns its path.
/// Unless forced, it downloads no weights that Weir cannot run, or that this machine cannot hold.
std::filesystem::path pull(std::string_view id, const Observer& observer = {}, bool force = false);

/// The models that are whole in that cache, by id.
std::vector<CachedModel> cached_models();

/// Deletes a model from that cache, or with :QUANT or @REVISION only that one, and returns the
/// bytes that this freed. It leaves what other models and other programs' formats need, and throws
/// while any program downloads to that repository. `confirm` gets what would go, and may throw.
std::uint64_t remove_model(
    std::string_view id,
    const std::function<void(const std::string& what, std::uint64_t bytes)>& confirm = {});

}  // namespace weir
