// The JSON at the start of a safetensors file.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

#include "checkpoint/stored.h"

namespace weir::checkpoint {

/// What a header says of one tensor. Each list has at most eight numbers, none above 2^50.
struct HeaderEntry {
  std::string name;
  std::string type;
  Shape shape;
  Shape offsets;
};

/// Calls `take` for each tensor as it is read. A header may list a hundred thousand experts, so no
/// document is built. `path` is for messages.
void parse_header(std::string_view text, const std::filesystem::path& path,
                  const std::function<void(HeaderEntry)>& take);

}  // namespace weir::checkpoint
