// The part of cuBLASLt that Weir uses. Like the driver's functions, it is declared here and found
// at run time. kernels/driver_check.cuh holds these declarations to <cublasLt.h>.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cuda/driver_api.h"

namespace weir::cuda::cublas {

enum Status : int { success = 0, out_of_memory = 3, not_supported = 15 };
enum Type : int { f32 = 0, bf16 = 14 };
enum Compute : int { compute_f32 = 68 };
enum Setting : int { transpose_a = 3 };

enum Wish : int {
  workspace_bytes = 1,  ///< Of 64 bits. The others have 32.
  reduction_schemes = 3,
  alignment_of_c = 7,
  alignment_of_d = 8,
};

constexpr std::int32_t transposed = 1;
constexpr std::uint32_t reduce_in_workspace = 2;  ///< In a fixed order.

using Handle = struct HandleObject*;
using Operation = struct OperationObject*;
using Layout = struct LayoutObject*;  ///< Of a matrix, column by column.
using Preference = struct PreferenceObject*;

struct Algorithm {
  std::uint64_t data[8];
};

struct Suggestion {
  Algorithm algorithm;
  std::size_t workspace_bytes;
  Status status;
  float waves;
  int reserved[4];
};

// X(our name, the library's, parameters...). Each returns a Status.
// clang-format off
#define WEIR_CUBLAS(X) \
  X(create, cublasLtCreate, Handle*) \
  X(destroy, cublasLtDestroy, Handle) \
  X(version, cublasLtGetProperty, int, int*) \
  X(create_operation, cublasLtMatmulDescCreate, Operation*, Compute, Type) \
  X(set_operation, cublasLtMatmulDescSetAttribute, Operation, Setting, const void*, std::size_t) \
  X(destroy_operation, cublasLtMatmulDescDestroy, Operation) \
  X(create_layout, cublasLtMatrixLayoutCreate, Layout*, Type, std::uint64_t, std::uint64_t, std::int64_t) \
  X(destroy_layout, cublasLtMatrixLayoutDestroy, Layout) \
  X(create_preference, cublasLtMatmulPreferenceCreate, Preference*) \
  X(set_preference, cublasLtMatmulPreferenceSetAttribute, Preference, Wish, const void*, std::size_t) \
  X(destroy_preference, cublasLtMatmulPreferenceDestroy, Preference) \
  X(suggest, cublasLtMatmulAlgoGetHeuristic, Handle, Operation, Layout, Layout, Layout, Layout, \
    Preference, int, Suggestion*, int*) \
  X(multiply, cublasLtMatmul, Handle, Operation, const void*, const void*, Layout, const void*, \
    Layout, const void*, const void*, Layout, void*, Layout, const Algorithm*, void*, std::size_t, \
    driver::Stream)
// clang-format on

constexpr int version_parts = 3;  ///< Major, minor and patch, which `version` gives by number.

struct Api {
#define WEIR_POINTER(name, symbol, ...) Status (*name)(__VA_ARGS__);  // NOLINT(bugprone-macro-*)
  WEIR_CUBLAS(WEIR_POINTER)
#undef WEIR_POINTER
};

}  // namespace weir::cuda::cublas
