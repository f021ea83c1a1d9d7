// What the readers of clients' JSON share.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace weir {

/// Bounds the memory of a tree that is read from a client.
inline constexpr std::size_t max_json_values = 1 << 20;

/// Half a surrogate pair, which is what JavaScript leaves when it cuts a string, becomes U+FFFD.
void replace_lone_surrogates(std::string& json);

/// "not valid JSON at byte 7: ...", from nlohmann's message, less the text that it quotes.
std::string describe_json_fault(std::size_t position, std::string_view message);

}  // namespace weir
