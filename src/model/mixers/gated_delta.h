#pragma once

#include "model/mixers/mixer.h"

namespace weir::model {

/// Gated DeltaNet: out_proj · ops::GatedDelta(qkv, z, a, b), with its state in a slot.
///
/// The state cannot rewind, so rows that verify drafts commit none. Their `qkv`, `a` and `b` go to
/// a log, from which `fold` runs the recurrence over those that were accepted.
class GatedDeltaMixer final : public Mixer {
 public:
  static MixerSizes sizes(const checkpoint::Config& config, Kv kv, const ops::Device& device);
  explicit GatedDeltaMixer(const MixerParts& parts);

  void forward(const Pass& pass, const ops::Input& input, ops::Rows residual) override;
  void fold(const ops::Batch& batch, int logged) override;

 private:
  /// With its inputs at these rows, and no output.
  ops::GatedDelta operation(RowsFrom& rows) const;

  ops::Device& device_;
  ops::GatedDelta fixed_;  ///< The fields that no pass changes.
  const ops::Matrix* in_proj_qkv_;
  const ops::Matrix* in_proj_z_;
  const ops::Matrix* in_proj_a_;
  const ops::Matrix* in_proj_b_;
  const ops::Matrix* out_proj_;
  ops::Array<float> log_;
};

}  // namespace weir::model
