#pragma once

#include <cstdint>
#include <vector>

namespace weir::engine {

/// The numbers of KV pages, or of state slots, that are free. The last one given back is the next
/// one taken, so memory that was never needed is never touched.
class Pool {
 public:
  explicit Pool(int size) : size_(size) {}

  int available() const { return size_ - untouched_ + static_cast<int>(returned_.size()); }

  /// There must be one available.
  std::int32_t take() {
    if (returned_.empty()) return untouched_++;
    const std::int32_t number = returned_.back();
    returned_.pop_back();
    return number;
  }

  void give_back(std::int32_t number) { returned_.push_back(number); }

 private:
  int size_;
  int untouched_ = 0;  ///< The first that was never taken.
  std::vector<std::int32_t> returned_;
};

}  // namespace weir::engine
