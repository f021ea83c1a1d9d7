#pragma once

#include "cuda/products.h"

namespace weir::cuda {

void read_streams(Context& context, Scratch& scratch, Products& products,
                  const ops::StreamRead& op);
void write_streams(Context& context, const ops::StreamWrite& op);
void inject_ngrams(Context& context, const ops::Batch& batch, const ops::NgramInjection& op);

}  // namespace weir::cuda
