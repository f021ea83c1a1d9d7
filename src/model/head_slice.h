#pragma once

#include <memory>
#include <set>
#include <span>
#include <unordered_map>
#include <vector>

#include "model/decoder.h"

namespace weir::model {

/// The rows of a head that drafts are sampled from.
struct SliceShape {
  /// A tokenizer numbers its tokens roughly by falling frequency, so a fifth of the ids is most of
  /// English text and code. A small head is not worth slicing.
  static SliceShape for_vocabulary(int vocabulary);

  int low = 0;    ///< The ids below this one. 0 is no slice: the whole head is used.
  int extra = 0;  ///< Room for others. Both are multiples of ops::repack_rows.
};

/// A copy of the likeliest rows of a decoder's head: the low ids, the special tokens, and whichever
/// others were last met. A column of its logits is not a token id, except among the low ones.
class HeadSlice {
 public:
  /// What the copy takes on the device.
  static std::uint64_t bytes(const checkpoint::Checkpoint& checkpoint, const ops::Device& device,
                             Quant quant, SliceShape shape);

  HeadSlice(const checkpoint::Checkpoint& checkpoint, Decoder& decoder, Quant quant,
            SliceShape shape, std::span<const Token> special);

  /// Makes sure that the token has a column, for which the oldest may go. False if it had none.
  bool include(Token token);

  /// Scores the slice, or with `whole` the head itself. The logits are in the decoder's own buffer,
  /// and the calls below refer to them until the next `include`.
  ops::Rows logits(const ops::Input& input, bool whole);

  Token token(int column) const { return whole_ ? column : ids_[column]; }
  int column(Token token) const;  ///< -1 if it has none.
  int columns_below(
      Token limit) const;  ///< How many to sample from, if ids from `limit` on are not.
  const Token* device_ids() const { return whole_ ? nullptr : device_ids_.data(); }

 private:
  void refresh();

  Decoder& decoder_;
  const std::shared_ptr<const MatrixSource> source_;
  const SliceShape shape_;
  std::unique_ptr<ops::Matrix> matrix_;
  std::vector<Token> ids_;  ///< Of each column.
  ops::Array<Token> device_ids_;
  std::unordered_map<Token, int> columns_;  ///< Of the ids that are not low.
  int pinned_ = 0;                          ///< The columns before this one never change.
  int next_ = 0;                            ///< The column that the next newcomer takes.
  std::set<int> stale_;                     ///< First rows of the groups that need packing.
  bool whole_ = true;
};

}  // namespace weir::model
