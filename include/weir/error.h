#pragma once

#include <stdexcept>
#include <string>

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

/// What Weir throws. The message is one line that names the cause and, if there is one, the way
/// out.
class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}

  ErrorKind kind() const noexcept { return kind_; }

 private:
  ErrorKind kind_;
};

}  // namespace weir
