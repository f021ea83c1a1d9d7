#pragma once

#include <span>

#include "weights/matrix_source.h"
#include "weir/token.h"

namespace weir::model {

/// Some tokens' rows of a head, as a matrix of plain floats. It refers to both of its arguments.
class ChosenRows final : public MatrixSource {
 public:
  ChosenRows(const MatrixSource& whole, std::span<const Token> chosen)
      : MatrixSource(static_cast<int>(chosen.size()), whole.columns(), whole.exact_type()),
        whole_(whole),
        chosen_(chosen) {}

  void read(int first_row, std::span<float> out) const override {
    for (int row = first_row; !out.empty(); out = out.subspan(columns())) {
      whole_.read(chosen_[row++], out.first(columns()));
    }
  }

 private:
  const MatrixSource& whole_;
  std::span<const Token> chosen_;
};

}  // namespace weir::model
