#pragma once

#include <cstddef>
#include <cstdint>

#include "base/error.h"

namespace weir::jinja {

/// Ends the rendering. Template::render adds the line.
template <class... Parts>
[[noreturn]] void fault(const Parts&... parts) {
  fail(ErrorKind::invalid_argument, parts...);
}

/// The time and memory that one rendering may take. While it lives, it is charged for what this
/// thread does with values, so no operator or filter can be reached that goes unmetered.
class Budget {
 public:
  Budget(std::uint64_t steps, std::uint64_t bytes);
  ~Budget();
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;

  /// A step is about the work of evaluating one name or operator.
  static void spend(std::uint64_t steps);

  /// For reading or copying this many bytes.
  static void spend_bytes(std::uint64_t bytes) { spend(1 + bytes / 32); }

  /// Throws unless a value that is being built may grow to this size.
  static void check_room(std::uint64_t bytes);

  /// Memory that is counted for as long as this lives.
  class Holding {
   public:
    explicit Holding(std::uint64_t bytes);
    ~Holding();
    Holding(const Holding&) = delete;
    Holding& operator=(const Holding&) = delete;

   private:
    Budget* budget_;
    std::uint64_t bytes_;
  };

 private:
  std::uint64_t steps_;
  std::uint64_t bytes_;
};

}  // namespace weir::jinja
