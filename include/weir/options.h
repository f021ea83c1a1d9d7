#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace weir {

enum class Quant {
  automatic,  ///< A quantised file's own weights; else `q8`, or `q4` if that would not fit.
  q8,
  q4,
  bf16,  ///< A GPU's 16-bit route.
  none,  ///< Rounds nothing: the stored weights, with f32 activations and KV.
};

/// How attention's keys and values are kept.
enum class Kv {
  automatic,  ///< `f16`; `q8` for 4-bit weights on a CPU, and `f32` with Quant::none.
  f16,
  q8,  ///< 8 bits, with a scale for each position and head.
  f32,
};

enum class DeviceKind { automatic, cpu, cuda };

enum class Isa { automatic, scalar, avx2, avx512, neon };

/// Who guesses the next few tokens, for the model to verify in one step.
enum class Draft {
  automatic,  ///< Whichever is fastest for each request, or nobody.
  none,
  mtp,     ///< The checkpoint's multi-token prediction head.
  lookup,  ///< What followed the same tokens in the context, or in an earlier reply.
  model,   ///< EngineOptions::draft_model.
};

/// The spellings of the command line, in which `automatic` is "auto".
std::string_view to_string(Quant quant);
std::string_view to_string(Kv kv);
std::string_view to_string(DeviceKind device);
std::string_view to_string(Isa isa);
std::string_view to_string(Draft draft);

/// Of these, only `quant` and `kv` change what a model says on a CPU. A zero lets Weir choose.
struct EngineOptions {
  Quant quant = Quant::automatic;
  Kv kv = Kv::automatic;
  DeviceKind device = DeviceKind::automatic;
  Isa isa = Isa::automatic;
  int threads = 0;
  int chunk = 0;    ///< The most prompt tokens in one step.
  int context = 0;  ///< The most tokens in one sequence: the model's limit, or what fits in memory.
  int streams = 0;  ///< The most requests that run at once; more wait their turn.
  /// The prefix cache's budget, in bytes. 0 turns reuse off. Unset is half of the memory that the
  /// model leaves free, or what one long conversation needs. It is taken as needed, and running
  /// requests have the first claim on it.
  std::optional<std::uint64_t> cache_size;
  std::string cache_dir;             ///< A folder that keeps the cache across restarts, or empty.
  std::uint64_t cache_dir_size = 0;  ///< That folder's budget, in bytes.
  float cache_dir_days = 7;          ///< What is unused for so long is deleted there. 0 is never.
  bool profile = false;              ///< Time each operation, for Engine::profile.

  Draft draft = Draft::automatic;
  std::string draft_model;  ///< As Model::open takes it: a small model, or a drafter of its own.
  int draft_tokens = 0;     ///< A fixed number of drafts in each round.
  /// For timing only: keep each draft with this probability, right or wrong. The text is nonsense.
  std::optional<float> simulated_acceptance;

  /// The most memory to plan for on the model's device, in bytes. 0 is all that is free.
  std::uint64_t memory = 0;
  /// It is one of several engines, which take turns on one pool of threads. Their owner gives each
  /// its `memory`, and sets some aside for requests. `plan` then counts the others' as free.
  bool shared = false;
};

}  // namespace weir
