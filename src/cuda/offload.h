#pragma once

#include <memory>
#include <span>
#include <vector>

#include "cuda/expert_table.h"

namespace weir::cuda {

/// One layer's experts, of which the GPU has room for only some. A dense FFN that it has no room
/// for is a layer with one expert and no cell.
///
/// The processor holds those that are away, and runs them for brief segments while the GPU runs its
/// own. If they are `streamed`, they have a second copy in pinned memory, in the GPU's layout. A
/// long segment's then pass through the GPU, and the most used ones stay there. So no expert
/// changes its device, and with that its last bits, except while a prompt is read.
class Offload final : public ops::ExpertCache {
 public:
  /// What the layers take turns with.
  struct Link {
    Context& context;
    Packer& packer;
    ops::Device& cpu;
    Scratch stage{context};  ///< For the experts that pass through.
    Scratch normed{context};
    std::shared_ptr<std::byte> mail;  ///< Pinned, for a step's rows and choices.
    std::size_t mail_bytes = 0;
  };

  /// The matrices are from Packer::defer. The first experts get the cells.
  Offload(Link& link, std::span<const ops::FeedForward> routed, int cells, bool streamed);
  ~Offload() override;

  /// Whether a segment of this length runs wholly on the GPU.
  bool streams(int length) const { return copies_ && length > ops::brief_rows; }

  // For a dense FFN.

  void bring_dense() { bring(experts_[0]); }
  void run_dense(const Activations& from, ops::Rows residual);

  // For a mixture, before and after the GPU's products are queued.

  /// `choices` are on the device, for each of the rows in turn.
  void begin(const Activations& from, std::span<const Choice> choices, int length,
             const ExpertTable& table);
  /// Fills the visits' `outputs` that the GPU does not.
  void end(ops::Rows outputs);

 private:
  struct Expert {
    ops::FeedForward on_gpu;
    int place;       ///< Its cell; or past the cells, its place among the copies and on the stage.
    float heat = 0;  ///< Its recent uses.
  };

  bool is_away(const Expert& expert) const { return expert.place >= cell_count_; }
  std::size_t offset(const Expert& expert) const;
  static void bind(const Expert& expert, std::byte* memory);
  void bring(const Expert& expert);
  void fetch(const Activations& from, std::span<const Choice> choices);
  void count_uses();
  void run_away(ops::Rows outputs);
  void promote();
  void hold_away();

  Link& link_;
  const std::shared_ptr<Context> context_;
  const int cell_count_;
  std::size_t cell_bytes_ = 0;
  std::shared_ptr<std::byte> cells_;
  std::shared_ptr<std::byte> copies_;
  std::vector<Expert> experts_;
  std::vector<ops::FeedForward> on_cpu_;
  std::unique_ptr<ops::ExpertCache> cpu_cells_;
  bool is_table_stale_ = false;  ///< It may point to the stage, or miss a move.

  // Of the rows in hand. Their values and choices are in the link's mail.
  bool is_staged_ = false;
  ops::Rows rows_;
  std::span<const Choice> choices_;
  std::vector<int> away_uses_;  ///< For each expert. 0 if it has a cell.
};

}  // namespace weir::cuda
