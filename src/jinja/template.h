#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "jinja/value.h"
#include "text/marked_text.h"

namespace weir::jinja {

struct Statement;

/// What a rendering may take with no input. Both grow in proportion to the variables' size.
struct Limits {
  std::uint64_t steps = 10'000'000;
  std::uint64_t bytes = 32 << 20;
};

/// A Jinja template, in the environment that transformers gives to chat templates.
/// Copies share it, and it may be rendered from any thread.
class Template {
 public:
  /// Throws ErrorKind::bad_model, with the line.
  explicit Template(std::string_view source);

  /// Throws ErrorKind::invalid_argument if the template raises, fails or passes a limit.
  MarkedText render(const Dict& variables, const Limits& limits = {}) const;

 private:
  std::shared_ptr<const std::vector<Statement>> block_;
};

}  // namespace weir::jinja
