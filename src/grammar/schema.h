#pragma once

#include <memory>
#include <set>
#include <string>
#include <string_view>

#include "grammar/shape.h"

namespace weir::grammar {

/// A JSON Schema document, read on demand: a definition that nothing uses is never looked at.
/// It follows draft 2020-12, and knows the older spellings of tuples, bounds and dependencies.
class Schema {
 public:
  /// Throws if the text is not JSON, or is past the limits. If `lenient`, a keyword that cannot be
  /// enforced is passed over, so that shapes grow; otherwise `shape` throws with its path.
  Schema(std::string_view text, bool lenient, Budget& budget);
  ~Schema();

  static Demands root() { return {{1}}; }

  /// The values that meet all the demands. The reference lasts as long as the schema.
  const Shape& shape(const Demands& demands);

  /// As `reject`, but a lenient schema only notes it.
  void waive(const Demands& demands, const Refusal& reason);

  /// The paths of what has been passed over so far.
  const std::set<std::string>& waived() const;

  /// Throws that the demands cannot be enforced, with the path of the first.
  [[noreturn]] void reject(const Demands& demands, const Refusal& reason) const;

 private:
  class Reader;
  std::unique_ptr<Reader> reader_;
};

}  // namespace weir::grammar
