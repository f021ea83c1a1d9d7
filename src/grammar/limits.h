// What keeps a hostile schema from taking much time or memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <utility>

#include "base/error.h"
#include "base/preparation.h"

namespace weir::grammar {

/// The upper end of a length or a count that has none.
inline constexpr std::uint32_t unbounded = std::numeric_limits<std::uint32_t>::max();

inline constexpr std::size_t max_schema_bytes = 1 << 20;
inline constexpr int max_nesting = 128;  ///< Of a schema's JSON, its references or a pattern.
inline constexpr std::size_t max_alternatives = 4096;  ///< Of one type, for one value.
inline constexpr std::size_t max_states = 50'000;      ///< Of one automaton.

/// Why a keyword cannot be enforced. The schema's reader adds the keyword's path.
class Refusal : public Error {
 public:
  explicit Refusal(const std::string& reason) : Error(ErrorKind::invalid_argument, reason) {}
};

template <class... Parts>
[[noreturn, gnu::cold]] void refuse(const Parts&... parts) {
  throw Refusal(concat(parts...));
}

/// Work that may still be done. A step is about one small allocation or one look-up in a map.
class Budget {
 public:
  explicit Budget(std::size_t steps = 8'000'000) : left_(steps) {}

  void spend(std::size_t steps) {
    if (steps > left_) {
      left_ = 0;
      refuse("it is too complex; simplify its patterns, bounds or unions");
    }
    left_ -= steps;
    const std::size_t before = std::exchange(spent_, spent_ + steps);
    if (const std::size_t batches = spent_ / batch - before / batch)
      Preparation::charge(batches * batch * step_bytes);
  }

  std::size_t spent() const { return spent_; }

  /// Returns work(budget), which cannot spend more than half of what is left.
  auto with_half(const auto& work) {
    const std::size_t kept = left_ / 2;
    left_ -= kept;
    const auto restore = [kept](std::size_t* left) { *left += kept; };
    const std::unique_ptr<std::size_t, decltype(restore)> guard(&left_, restore);
    return work(*this);
  }

 private:
  static constexpr std::size_t batch = 1 << 14;
  static constexpr std::size_t step_bytes = 8;  ///< Most of what steps allocate is soon freed.

  std::size_t left_;
  std::size_t spent_ = 0;
};

}  // namespace weir::grammar
