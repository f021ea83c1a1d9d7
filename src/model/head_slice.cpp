#include "model/head_slice.h"

#include <algorithm>
#include <numeric>

#include "base/integers.h"
#include "model/chosen_rows.h"

namespace weir::model {
namespace {

/// The low rows, and copies of the first where the others will go.
std::vector<Token> first_ids(SliceShape shape) {
  std::vector<Token> ids(shape.low + shape.extra);
  std::iota(ids.begin(), ids.begin() + shape.low, 0);
  return ids;
}

/// A quantised file's head is often its finest matrix, and a draft has no need of that.
ops::WeightFormat slice_format(Quant quant) {
  if (quant == Quant::none) return ops::WeightFormat::exact;
  return quant == Quant::q8 || quant == Quant::bf16 ? ops::WeightFormat::q8 : ops::WeightFormat::q4;
}

}  // namespace

SliceShape SliceShape::for_vocabulary(int vocabulary) {
  if (vocabulary < 32768) return {};
  return {.low = round_up(vocabulary / 5, 1024), .extra = 4096};
}

std::uint64_t HeadSlice::bytes(const checkpoint::Checkpoint& checkpoint, const ops::Device& device,
                               Quant quant, SliceShape shape) {
  if (shape.low == 0) return 0;
  const auto head = checkpoint.matrix(checkpoint::head_name(checkpoint.config()));
  return device.place(ChosenRows(*head, first_ids(shape)), slice_format(quant)).bytes;
}

HeadSlice::HeadSlice(const checkpoint::Checkpoint& checkpoint, Decoder& decoder, Quant quant,
                     SliceShape shape, std::span<const Token> special)
    : decoder_(decoder),
      source_(checkpoint.matrix(checkpoint::head_name(checkpoint.config()))),
      shape_(shape),
      ids_(shape.low),
      next_(shape.low) {
  if (shape.low == 0) return;
  matrix_ = decoder.device().pack(ChosenRows(*source_, first_ids(shape)), slice_format(quant));
  std::iota(ids_.begin(), ids_.end(), 0);
  device_ids_ = decoder.device().allocate<Token>(matrix_->rows);
  decoder.device().upload(std::as_bytes(std::span(ids_)), device_ids_.data());
  for (const Token token : special) {
    if (next_ < shape.low + shape.extra / 2) include(token);
  }
  pinned_ = next_;
}

bool HeadSlice::include(Token token) {
  if (!matrix_ || token < shape_.low || columns_.contains(token)) return true;
  if (next_ == matrix_->rows) next_ = pinned_;
  if (next_ < std::ssize(ids_)) {
    columns_.erase(ids_[next_]);
    ids_[next_] = token;
  } else {
    ids_.push_back(token);
  }
  stale_.insert(next_ - next_ % ops::repack_rows);
  columns_[token] = next_++;
  return false;
}

ops::Rows HeadSlice::logits(const ops::Input& input, bool whole) {
  whole_ = whole || !matrix_;
  if (whole_) return decoder_.score(input, *decoder_.weights().lm_head, source_->rows());
  refresh();
  return decoder_.score(input, *matrix_, static_cast<int>(ids_.size()));
}

int HeadSlice::column(Token token) const {
  if (whole_ || token < shape_.low) return token;
  const auto found = columns_.find(token);
  return found == columns_.end() ? -1 : found->second;
}

int HeadSlice::columns_below(Token limit) const {
  return whole_ || limit <= shape_.low ? limit : static_cast<int>(ids_.size());
}

void HeadSlice::refresh() {
  ops::Device& device = decoder_.device();
  for (const int first : stale_) {
    const auto rest = std::span(ids_).subspan(first);
    const auto ids = rest.first(std::min<std::size_t>(rest.size(), ops::repack_rows));
    device.repack(ChosenRows(*source_, ids), *matrix_, first);
    device.upload(std::as_bytes(ids), device_ids_.data() + first);
  }
  stale_.clear();
}

}  // namespace weir::model
