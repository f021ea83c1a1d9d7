#pragma once

#include "cpu/formats/codes.h"
#include "cpu/formats/layout.h"

namespace weir::cpu {

/// What every layout of formats/codes.h shares, which is all but its packing.
class CodedLayout : public Layout {
 public:
  void multiply(const Kernels& kernels, PanelProduct product) const final;

 protected:
  CodedLayout(const Coding& coding, bool rotated, int columns, const ColumnBasis& basis = {});

  const CodeFormat format_;
  const int padded_columns_;
};

}  // namespace weir::cpu
