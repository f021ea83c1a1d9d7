#pragma once

#include "cpu/ops/products.h"
#include "ops/streams.h"

namespace weir::cpu {

/// The two ends of a hyper-connection.
class Streams {
 public:
  Streams(Context& context, Products& products) : context_(context), products_(products) {}

  void read(const ops::StreamRead& op);
  void write(const ops::StreamWrite& op);

 private:
  void mix(const ops::StreamRead& op, int row, const float* gates, float* normed) const;

  Context& context_;
  Products& products_;
  Scratch scratch_;
};

/// x ← silu(x / streams), which lies between a connection's two products.
void activate_low_rank(Context& context, ops::Rows x, int streams);

}  // namespace weir::cpu
