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

/// The message has no subject, which the caller adds: "is not valid JSON at byte 7: ...".
struct ParseError : Error {
  enum class Cause { syntax, depth, values, range };

  ParseError(Cause why, const std::string& message, std::size_t at = 0)
      : Error(ErrorKind::invalid_argument, message), cause(why), position(at) {}

  Cause cause;
  std::size_t position;  ///< Of a fault in the syntax: the bytes read, the faulty one included.
};

/// Throws a ParseError. Of a repeated key the last value counts, and `repeated` gets the first few.
Json parse(std::string_view text, const Limits& limits = {},
           std::vector<FieldPath>* repeated = nullptr);

std::optional<Json> try_parse(std::string_view text, const Limits& limits = strict_limits);

/// "not valid JSON at byte 7: ...", from nlohmann's message, less the text that it quotes.
std::string describe_fault(std::size_t position, std::string_view message);

}  // namespace weir::json
