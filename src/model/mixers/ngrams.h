#pragma once

#include <map>
#include <span>
#include <vector>

#include "model/mixers/mixer.h"

namespace weir::model {

/// The embeddings of hashed n-grams: ops::NgramInjection(key_proj · e, value_proj · e), where e has
/// a row of the table for each head. The head of an n-gram x_t, x_{t-1}, ... takes the row
///
///   (x_t · m_0 xor x_{t-1} · m_1 xor ...) mod its count of rows
///
/// and from a boundary token back, and before the start, every earlier token is the boundary.
///
/// Its share of a slot has the last few tokens, and then the operation's own state.
class NgramMixer final : public Mixer {
 public:
  static MixerSizes sizes(const checkpoint::Config& config, const checkpoint::NgramConfig& table);
  NgramMixer(const MixerParts& parts, const checkpoint::NgramConfig& table);

  int layer() const { return config_.layer; }

  /// Hashes a step's tokens, and has the disk fetch their rows while the earlier layers run.
  void look_ahead(std::span<const ops::Segment> segments, std::span<const Token> tokens);

  void forward(const Pass& pass, const ops::Input& input, ops::Rows residual) override;
  void fold(const ops::Batch& batch, int logged) override;

 private:
  std::vector<Token> read_history(const ops::Segment& segment) const;
  void commit_history(std::span<const ops::Segment> segments) const;
  void read_rows(ops::Rows out) const;

  ops::Device& device_;
  const checkpoint::NgramConfig& config_;
  const Source table_;
  const ops::Matrix* const key_proj_;
  const ops::Matrix* const value_proj_;
  const ops::Store histories_;
  ops::NgramInjection fixed_;  ///< The fields that no pass changes.
  ops::Array<float> log_;
  /// By each segment's first row: the tokens that came just before it, and then its own.
  std::map<int, std::vector<Token>> tokens_;
  std::vector<int> rows_;  ///< [token][head]
};

}  // namespace weir::model
