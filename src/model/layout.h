#pragma once

#include <cstddef>
#include <vector>

#include "model/precision.h"

namespace weir::model {

/// The mixers' needs, added up. A state slot and a KV page each hold every layer's share in turn.
struct SequenceLayout {
  struct Offsets {
    std::size_t slot = 0;
    std::size_t page = 0;
  };

  SequenceLayout(const checkpoint::Config& config, Precision precision, const ops::Device& device);

  std::vector<Offsets> offsets;          ///< For each layer.
  std::vector<std::size_t> ngram_slots;  ///< Likewise, for each table.
  std::size_t slot_bytes = 0;
  std::size_t page_bytes = 0;
  int scratch_width = 0;  ///< Of the widest mixer, since they take turns.
  int log_width = 0;
};

}  // namespace weir::model
