#pragma once

#include <array>
#include <cstddef>
#include <memory>

#include "base/integers.h"
#include "os/system.h"

namespace weir::cpu {

/// Working memory that is reused from call to call, and grows to the largest call.
class alignas(64) Scratch {
 public:
  /// Uninitialised arrays of these lengths, each on its own cache line, valid until the next call.
  template <class T = float, class... Lengths>
  std::array<T*, sizeof...(Lengths)> take(Lengths... lengths) {
    const auto bytes = [](std::size_t length) { return round_up(length * sizeof(T), 64); };
    if (const std::size_t total = (bytes(lengths) + ...); total > capacity_) {
      memory_ = system::reserve_pages(2 * total);
      capacity_ = 2 * total;
    }
    std::byte* next = memory_.get();
    const auto carve = [&](std::size_t size) {
      return reinterpret_cast<T*>((next += size) - size);
    };
    return {carve(bytes(lengths))...};
  }

 private:
  std::shared_ptr<std::byte> memory_;
  std::size_t capacity_ = 0;
};

}  // namespace weir::cpu
