#pragma once

#include <array>
#include <functional>
#include <span>
#include <vector>

#include "checkpoint/drafter.h"
#include "model/decoder.h"

namespace weir::model {

/// DFlash, which drafts a whole block in one pass, and DFlash2.
///
/// The context is c_t = norm(fc · [x_t after each of some of the target's layers]). Each layer
/// keeps the keys and values of c in the target's pages, and attends to them from a block of the
/// newest token and masks. Row i of the block predicts the token at its own position. DFlash2 adds
/// a convolution over the block on both sides of each sublayer, and a selector that scores each
/// candidate against the draft before it.
class Dflash {
 public:
  /// The target needs the room in its pages and slots that `measure_footprint` gives.
  Dflash(const checkpoint::DraftHead& drafter, Decoder& target, Precision precision,
         const Observer& observer = {});

  const checkpoint::DflashConfig& config() const { return dflash_; }
  const Weights& weights() const { return weights_; }
  int max_blocks() const { return rows_ / dflash_.block; }  ///< In one pass.

  /// What the target must copy out in every step.
  std::span<const Tap> taps() const { return taps_; }

  /// Takes in the target's last step.
  void absorb(const Step& step);

  /// Appends the block after a sequence's newest token. Its pages must cover the block.
  void add_block(Step& step, Token newest, int position, std::span<const std::int32_t> pages) const;

  /// Runs a step of blocks. Returns what the head would read, for these of its rows.
  ops::Input draft(const Step& step, std::span<const std::int32_t> rows);

  /// The selector's view of those rows: [rows, rank], in host memory.
  std::vector<float> selector_keys(const ops::Input& drafted);

  /// What the selector adds to each candidate's logit, given its row's key and the token before.
  std::vector<float> affinities(std::span<const float> key, Token before,
                                std::span<const Token> candidates) const;

 private:
  using Sublayer = std::function<void(const ops::Input&, ops::Rows residual)>;

  struct Convolution {
    const float* base_kernel = nullptr;
    const ops::Matrix* kernel_projection = nullptr;
  };

  void around(const Convolution& convolution, const ops::Input& input, const Sublayer& sublayer);

  const checkpoint::Config config_;
  const checkpoint::DflashConfig dflash_;
  Decoder& target_;
  ops::Device& device_;
  const int rows_;
  const Weights weights_;
  Stack stack_;
  Joiner features_;
  std::vector<Tap> taps_;
  std::vector<std::array<Convolution, 2>> convolutions_;  ///< Of attention, and of the FFN.
  Source predecessors_;
  Source successors_;

  ops::Array<float> inner_;
  ops::Array<float> outer_;
  ops::Array<float> gains_;
  ops::Array<float> zeros_;
  Staged<std::int32_t> picks_;
  Step silent_;
};

}  // namespace weir::model
