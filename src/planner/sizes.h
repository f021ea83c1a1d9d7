// What a model and its optional parts would take, as plain numbers.
#pragma once

#include <cstdint>
#include <map>

#include "engine/speculation/draft_network.h"
#include "model/footprint.h"
#include "weir/options.h"

namespace weir::planner {

struct Sizes {
  struct Networks {
    model::Footprint target;
    model::Footprint drafter;  ///< Empty if no network drafts.
  };

  std::map<Quant, Networks> at;  ///< For the precision that was asked, and for q8 and q4.
  int context = 0;               ///< The model's own limit.
  bool is_draft_model = false;   ///< The drafter is a whole model, with pages of its own.
  std::uint64_t vision_bytes = 0;

  bool is_quantised() const { return at.at(Quant::q8).target.quantised_weights > 0; }
};

/// `drafter` may be null. It reads no weight, and leaves `vision_bytes` to the caller.
Sizes measure(const checkpoint::Checkpoint& checkpoint, const engine::DraftNetwork* drafter,
              const ops::Device& device, Quant quant, Kv kv);

/// The parts that the planner has chosen to run, and how.
struct Choice {
  Quant quant = Quant::automatic;
  int compact_layers = 0;    ///< As in model::Precision,
  int host_layers = 0;       ///< and likewise,
  int resident_experts = 0;  ///< and likewise,
  bool streamed = false;     ///< and likewise.
  int chunk = 0;
  int streams = 1;
  int context = 0;
  int draft_tokens = 0;  ///< As in EngineOptions.
  bool cache_dir = false;
  bool vision = false;  ///< Memory is set aside for the vision encoder.
  bool lookup = false;
  bool network = false;             ///< The drafter of Sizes.
  std::uint64_t request_bytes = 0;  ///< For requests on their way in and out, beyond the least.

  /// The most drafts in one step, of all streams together.
  int draft_rows() const;
};

/// The bytes that a choice takes, with one whole context.
struct Needs {
  static constexpr std::uint64_t program = 96 << 20;  ///< With the tokenizer, stacks and buffers.
  static constexpr std::uint64_t least_for_requests = 32 << 20;  ///< Part of that.

  Needs(const Sizes& sizes, const Choice& choice);

  std::uint64_t fixed() const { return program + weights + activations + other; }
  std::uint64_t total() const { return fixed() + state + kv; }

  std::uint64_t weights = 0;
  std::uint64_t activations = 0;
  std::uint64_t other = 0;  ///< For the vision encoder, requests, and what is on disk.
  std::uint64_t state = 0;
  std::uint64_t kv = 0;
  std::uint64_t host = 0;  ///< Of weights that are not on the device, and so not in the total.
  std::uint64_t slot = 0;  ///< One sequence's state.
  std::uint64_t page = 0;
};

}  // namespace weir::planner
