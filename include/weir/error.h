#pragma once

#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace weir {

enum class ErrorKind {
  invalid_argument,  ///< An option or a request is wrong in itself.
  context_overflow,  ///< The prompt leaves no room for a reply.
  bad_model,         ///< A model file is missing, damaged, inconsistent or unsupported.
  hub_refused,       ///< The hub answered, and will not serve that model.
  network,           ///< The hub could not be reached, or a download failed.
  resources,         ///< Memory, disk or the processor cannot do what was asked.
  internal,          ///< The computation failed, for example with a non-finite logit.
};

/// The keys and indices that lead to a field of a request, such as {"messages", 2, "role"}.
using FieldPath = std::vector<std::variant<std::string, int>>;

/// What Weir throws. The message is one line that names the cause and, if there is one, the way
/// out.
class Error : public std::runtime_error {
 public:
  /// The counts behind a `context_overflow`.
  struct Overflow {
    int prompt_tokens = 0;
    /// The context, if the prompt alone is longer. Otherwise, what the shortest reply leaves of it.
    int limit = 0;
  };

  Error(ErrorKind kind, const std::string& message, FieldPath field = {},
        const char* code = nullptr)
      : std::runtime_error(message), kind_(kind), field_(std::move(field)), code_(code) {}
  Error(Overflow counts, const std::string& message)
      : std::runtime_error(message), kind_(ErrorKind::context_overflow), overflow_(counts) {}

  ErrorKind kind() const noexcept { return kind_; }

  /// The field of the request that is at fault. Empty if no single field is.
  const FieldPath& field() const noexcept { return field_; }

  /// For a fault in a decision's request, pydantic's name for it: "missing", "too_long", ...
  /// Otherwise null.
  const char* code() const noexcept { return code_; }

  /// Set if a request's prompt is too long for the context.
  const std::optional<Overflow>& overflow() const noexcept { return overflow_; }

 private:
  ErrorKind kind_;
  FieldPath field_;
  const char* code_ = nullptr;
  std::optional<Overflow> overflow_;
};

}  // namespace weir
