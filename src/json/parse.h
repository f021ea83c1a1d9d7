#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "json/json.h"
#include "weir/error.h"

namespace weir::json {

/// The defaults suit a document from a client.
struct Limits {
  std::size_t max_depth = 128;
  std::size_t max_values = 1 << 20;
  /// Refuses a byte-order mark and half a surrogate pair. Otherwise the mark is skipped, and the
  /// half pair, which JavaScript leaves when it cuts a string, becomes U+FFFD.
  bool strict = false;
  bool huge_numbers = false;  ///< Accepts numbers beyond a double's range, as Python does.
};

/// For text that is passed on as it is, and so must be JSON without any repair.
inline constexpr Limits strict_limits{.max_values = SIZE_MAX, .strict = true};

/// The message has no subject, which the caller adds: "is not valid JSON at line 1,
/// column 7: ...".
struct ParseError : Error {
  enum class Cause { syntax, depth, values, range };

  ParseError(Cause why, const std::string& message)
      : Error(ErrorKind::invalid_argument, message), cause(why) {}

  Cause cause;
};

/// Throws a ParseError. Of a repeated key the last value counts, and `repeated` gets the first few.
Json parse(std::string_view text, const Limits& limits = {},
           std::vector<FieldPath>* repeated = nullptr);

std::optional<Json> try_parse(std::string_view text, const Limits& limits = strict_limits);

/// "not valid JSON at PLACE: ...", from nlohmann's message, less the text that it quotes.
std::string describe_fault(std::string_view place, std::string_view message);

}  // namespace weir::json
