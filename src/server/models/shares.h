// Divides a device's memory among models. It is arithmetic alone.
#pragma once

#include <cstdint>
#include <span>

#include "weir/plan.h"

namespace weir::server {

/// What a model wants, from the plan that it would have if it were alone.
struct Demand {
  Demand() = default;
  Demand(const ModelInfo& model, const EngineOptions& asked, const EngineInfo& alone);

  std::uint64_t fixed_bytes = 0;  ///< Whatever its context and its streams.
  std::uint64_t state_bytes = 0;
  std::uint64_t token_bytes = 0;
  int streams = 1;  ///< It has no use for more than these two,
  int context = 0;
  bool keeps_streams = false;  ///< and takes no less of one that the user has set.
  bool keeps_context = false;
  bool reads_documents = false;   ///< They are shorter than conversations.
  std::uint64_t given_bytes = 0;  ///< If positive, the user has set its share.
};

struct Share {
  std::uint64_t bytes = 0;
  int streams = 1;
  int context = 0;  ///< About what that holds.
};

/// A model's share is the same whenever it is loaded, and so is its context. If all the models fit
/// together, even with shorter contexts, they divide all the memory and none has to make way.
class Shares {
 public:
  Shares(std::uint64_t capacity, std::span<const Demand> demands);

  std::uint64_t capacity() const { return capacity_; }
  bool hold_all() const { return hold_all_; }
  Share of(const Demand& demand) const;

 private:
  struct Level {
    int context = 0;
    int streams = 0;
  };

  static Share least(const Demand& demand, Level level);

  std::uint64_t capacity_;
  Level level_;
  double scale_ = 1;
  bool hold_all_ = false;
};

}  // namespace weir::server
