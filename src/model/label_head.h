#pragma once

#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "ops/device.h"
#include "weir/token.h"

namespace weir::model {

/// A few rows of a head, which are all that a decision needs. They are kept as the checkpoint has
/// them, whatever the rest of the model is rounded to.
class LabelHead {
 public:
  LabelHead(std::shared_ptr<const MatrixSource> head, ops::Device& device)
      : head_(std::move(head)), device_(device) {}

  /// The logits of these rows of the head, for an input of one row.
  std::vector<float> logits(const ops::Input& input, std::span<const Token> labels);

 private:
  void include(std::span<const Token> labels);

  std::shared_ptr<const MatrixSource> head_;
  ops::Device& device_;
  std::unordered_map<Token, int> rows_;  ///< Where each label is in `matrix_`.
  std::unique_ptr<ops::Matrix> matrix_;
  ops::Array<float> logits_;
};

}  // namespace weir::model
