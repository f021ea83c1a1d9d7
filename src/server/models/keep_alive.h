#pragma once

#include <chrono>
#include <cmath>
#include <optional>
#include <string_view>

namespace weir::server {

/// How long a model stays loaded while it is idle.
using KeepAlive = std::chrono::duration<double>;

inline constexpr KeepAlive for_ever{INFINITY};

/// As Ollama takes it: seconds, or Go's form, such as "10m" or "1h30m". Below zero is for ever.
std::optional<KeepAlive> parse_keep_alive(std::string_view text);

}  // namespace weir::server
