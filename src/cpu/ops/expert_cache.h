#pragma once

#include <array>
#include <functional>
#include <span>
#include <vector>

#include "cpu/formats/packed_matrix.h"
#include "cpu/runtime/context.h"

namespace weir::cpu {

/// Holds one mixture's most used experts in a fixed number of cells, and packs others from their
/// file in place of the least used. The cells start empty.
class ExpertCache final : public ops::ExpertCache {
 public:
  using Run = std::function<void(std::span<const int> experts)>;

  /// `rooms` has one for each thread.
  ExpertCache(Context& context, std::span<PanelRoom> rooms,
              std::span<const ops::FeedForward> routed, int cells);

  /// `uses` counts the tokens of a step that chose each expert. Calls `run` with all of those that
  /// any did, each once and while it is in memory: first the ones that are there already, while the
  /// disk fetches the next. So a prompt's many rare experts pass through the same few cells.
  void visit(std::span<const int> uses, int tokens, const Run& run);

 private:
  struct Expert {
    std::array<const PackedMatrix*, 3> matrices;
    int cell = -1;
    float heat = 0;  ///< Its recent uses.
  };

  void expect(std::span<const int> experts) const;
  void load(std::span<const int> experts);
  void assign(const Expert& expert, int cell) const;

  Context& context_;
  std::span<PanelRoom> rooms_;
  std::vector<Expert> experts_;
  std::vector<int> tenants_;  ///< Each cell's expert, or -1.
  std::size_t cell_bytes_ = 0;
  std::shared_ptr<std::byte> memory_;
};

}  // namespace weir::cpu
