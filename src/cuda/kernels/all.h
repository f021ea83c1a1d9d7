// The body of every kernel in list.h.
#pragma once

#include "cuda/kernels/attention.h"
#include "cuda/kernels/delta_chunked.h"
#include "cuda/kernels/delta_recurrent.h"
#include "cuda/kernels/encode.h"
#include "cuda/kernels/encode_lines.h"
#include "cuda/kernels/experts.h"
#include "cuda/kernels/indexer.h"
#include "cuda/kernels/list.h"
#include "cuda/kernels/narrow.h"
#include "cuda/kernels/rows.h"
#include "cuda/kernels/sample.h"
#include "cuda/kernels/streams.h"
#include "cuda/kernels/warpgroup.h"
#include "cuda/kernels/warpgroup_attention.h"
#include "cuda/kernels/wide.h"
