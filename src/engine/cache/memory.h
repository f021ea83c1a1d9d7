// KV pages and state slots: who holds each, and how much memory they take together.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "model/decoder.h"

namespace weir::engine {

enum class Holder { request, cache };

/// The numbered pages, or slots, of a decoder. One is free when nobody holds it.
class Pool {
 public:
  using Holds = std::array<int, 2>;  ///< By Holder.

  Pool(ops::Store store, int size) : store_(store), size_(size) {}

  std::byte* operator[](int number) const { return store_[number]; }
  std::uint64_t unit() const { return store_.stride; }

  void hold(int number, Holder holder);
  void drop(int number, Holder holder);
  bool held(int number, Holder holder) const { return holds_[number][index(holder)] > 0; }
  const std::vector<Holds>& holds() const { return holds_; }

  std::uint64_t bytes(Holder holder) const { return unit() * held_[index(holder)]; }
  std::uint64_t used_bytes() const { return touched_bytes() - unit() * warm_.size(); }
  std::uint64_t touched_bytes() const { return unit() * (holds_.size() - cold_.size()); }

 private:
  friend class Memory;
  static int index(Holder holder) { return static_cast<int>(holder); }

  ops::Store store_;
  int size_;
  std::vector<Holds> holds_;  ///< For every number that was ever taken.
  Holds held_ = {};           ///< How many each kind of holder has.
  std::vector<int> warm_;     ///< Free, and still in memory.
  std::vector<int> cold_;     ///< Free, and discarded.
};

/// Both pools under one limit. Memory is touched only when no free memory will do, and what one
/// pool has freed goes back to the system when the other needs the room.
///
/// Slots that no request holds may take `spill` bytes past the limit.
class Memory {
 public:
  Memory(model::Decoder& decoder, std::uint64_t limit, std::uint64_t spill);

  std::uint64_t limit() const { return limit_; }
  std::uint64_t bytes(Holder holder) const { return pages.bytes(holder) + slots.bytes(holder); }
  std::uint64_t used_bytes() const { return pages.used_bytes() + slots.used_bytes(); }
  std::uint64_t touched_bytes() const { return pages.touched_bytes() + slots.touched_bytes(); }

  /// How much must be freed before requests can have `more`.
  std::uint64_t excess(std::uint64_t more) const;
  bool within_limits() const;

  /// Whether the model has recurrent state. Without it, any prefix of some pages can be resumed.
  bool recurrent() const { return slots.unit() > 0; }

  /// One that a request now holds. It must have no `excess`.
  int take(Pool& pool);

  Pool pages;
  Pool slots;

 private:
  ops::Device& device_;
  std::uint64_t limit_;
  std::uint64_t spill_;
};

}  // namespace weir::engine
