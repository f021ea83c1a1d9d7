// What each decoder must allocate for a scheduler to keep to its settings.
#pragma once

#include "engine/settings.h"
#include "model/decoder.h"
#include "model/footprint.h"

namespace weir::engine {

/// The rows of a step, with no pages or slots.
model::Capacity step_capacity(int chunk, int streams, int drafts);

struct Allotment {
  struct Share {
    Settings settings;
    model::Capacity capacity;
  };

  Share target;
  Share draft_model;  ///< Empty unless a whole model drafts.
};

/// Divides settings that count both the target and its drafter. A draft head gets room in the
/// target's pages and slots, and a draft model its own, with a part of each budget.
Allotment allot(const Settings& settings, const model::Footprint& target,
                const model::Footprint& drafter, bool is_draft_model);

}  // namespace weir::engine
