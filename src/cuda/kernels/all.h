// The body of every kernel in list.h.
#pragma once

#include "cuda/kernels/attention.h"
#include "cuda/kernels/delta.h"
#include "cuda/kernels/encode.h"
#include "cuda/kernels/experts.h"
#include "cuda/kernels/list.h"
#include "cuda/kernels/products.h"
#include "cuda/kernels/rows.h"
#include "cuda/kernels/sample.h"
#include "cuda/kernels/unpack.h"
