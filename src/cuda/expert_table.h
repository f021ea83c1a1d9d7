#pragma once

#include <array>
#include <vector>

#include "cuda/product.h"

namespace weir::cuda {

/// What the kernels look a mixture's experts up in. The shared expert is the last.
class ExpertTable {
 public:
  ExpertTable(Context& context, const ops::Experts& weights);

  /// Tells the device where the experts are now. One that is not there has no rows.
  void upload(Queue& queue) const;

  std::array<Matrices, 3> roles;  ///< Gate, up and down.
  int bytes = 0;

 private:
  std::vector<ops::FeedForward> experts_;
  std::shared_ptr<std::byte> memory_;
};

}  // namespace weir::cuda
