#include "model/label_head.h"

#include <algorithm>

#include "model/chosen_rows.h"

namespace weir::model {
namespace {

constexpr std::size_t max_kept = 1024;

}  // namespace

std::vector<float> LabelHead::logits(const ops::Input& input, std::span<const Token> labels) {
  if (!std::ranges::all_of(labels, [&](Token label) { return rows_.contains(label); })) {
    include(labels);
  }
  std::vector<float> all(logits_.size);
  device_.project(input, {{matrix_.get(), {logits_.data(), 1, matrix_->rows}}});
  device_.download(logits_.data(), std::as_writable_bytes(std::span(all)));
  std::vector<float> wanted(labels.size());
  std::ranges::transform(labels, wanted.begin(), [&](Token label) { return all[rows_[label]]; });
  return wanted;
}

/// Questions draw on one small set of labels, so the matrix soon stops changing.
void LabelHead::include(std::span<const Token> labels) {
  auto rows = rows_.size() < max_kept ? rows_ : decltype(rows_)();
  for (const Token label : labels) rows.try_emplace(label, rows.size());
  std::vector<Token> chosen(rows.size());
  for (const auto& [label, row] : rows) chosen[row] = label;
  auto matrix = device_.pack(ChosenRows(*head_, chosen), ops::WeightFormat::exact);
  logits_ = device_.allocate<float>(chosen.size());
  matrix_ = std::move(matrix);
  rows_ = std::move(rows);
}

}  // namespace weir::model
