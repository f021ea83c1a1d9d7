// The rotation of Ternary Bonsai's weights, which its `prism.hadamard.` fields describe.
#pragma once

#include <map>
#include <set>
#include <string>

#include "checkpoint/config.h"
#include "checkpoint/gguf/container.h"

namespace weir::checkpoint::gguf {

class Hadamard {
 public:
  /// Throws if the file has such fields, and they are not understood.
  Hadamard(const Contents& contents, const Config& config);

  /// The matrix that these stored rows of a tensor stand for.
  Source apply(const std::string& tensor, const Source& stored) const;

 private:
  std::shared_ptr<const InputRotation> rotation(int width) const;

  const Contents& contents_;
  int block_ = 0;
  bool has_signs_ = false;
  std::set<std::string> rotated_;
  std::vector<int> value_order_;  ///< Of `ssm_out`, if its columns kept transformers' order.
  mutable std::map<int, std::shared_ptr<const InputRotation>> by_width_;
};

}  // namespace weir::checkpoint::gguf
