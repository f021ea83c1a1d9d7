// Holds driver_api.h and cublas_api.h to the toolkit's own declarations, whenever nvcc is at hand.
#pragma once

#include <cuda.h>

#include <type_traits>

#include "cuda/cublas_api.h"
#include "cuda/driver_api.h"

namespace weir::cuda::driver {

template <class T>
constexpr std::size_t size_behind() {
  using Target = std::remove_pointer_t<T>;
  if constexpr (std::is_pointer_v<T> && !std::is_void_v<Target>) {
    if constexpr (requires { sizeof(Target); }) return sizeof(Target);
  }
  return 0;
}

/// A device address is an integer there, and a pointer to bytes here.
template <class Ours, class Theirs>
constexpr bool passed_alike = sizeof(Ours) == sizeof(Theirs) &&
                              (std::is_same_v<Theirs, CUdeviceptr> ||
                               size_behind<Ours>() == size_behind<Theirs>());

template <class... Ours, class... Theirs>
constexpr bool called_alike(Result (*)(Ours...), CUresult (*)(Theirs...)) {
  return (passed_alike<Ours, Theirs> && ...);
}

#define WEIR_CHECK(name, symbol, ...) \
  static_assert(called_alike(decltype(Api::name)(), decltype (&symbol)()), #symbol);
WEIR_CUDA_DRIVER(WEIR_CHECK)

constexpr bool same(int ours, int theirs) { return ours == theirs; }

static_assert(same(success, CUDA_SUCCESS) && same(out_of_memory, CUDA_ERROR_OUT_OF_MEMORY) &&
              same(no_device, CUDA_ERROR_NO_DEVICE) &&
              same(no_binary_for_gpu, CUDA_ERROR_NO_BINARY_FOR_GPU) &&
              same(not_found, CUDA_ERROR_NOT_FOUND));
static_assert(same(multiprocessor_count, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT) &&
              same(capability_major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) &&
              same(capability_minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR) &&
              same(virtual_memory, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED));
static_assert(same(non_blocking_stream, CU_STREAM_NON_BLOCKING) &&
              same(thread_local_capture, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL) &&
              same(untimed_event, CU_EVENT_DISABLE_TIMING));
static_assert(same(ptx_version, CU_FUNC_ATTRIBUTE_PTX_VERSION) &&
              same(shared_carve_out, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT) &&
              same(dynamic_shared_bytes, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES));
static_assert(same(Location().type, CU_MEM_LOCATION_TYPE_DEVICE) &&
              same(PhysicalProperties().type, CU_MEM_ALLOCATION_TYPE_PINNED) &&
              same(Access().flags, CU_MEM_ACCESS_FLAGS_PROT_READWRITE) &&
              same(Overlap().id, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION));
static_assert(offsetof(PhysicalProperties, location) == offsetof(CUmemAllocationProp, location) &&
              offsetof(Access, flags) == offsetof(CUmemAccessDesc, flags) &&
              offsetof(Overlap, value) == offsetof(CUlaunchAttribute, value) &&
              sizeof(Overlap) == sizeof(CUlaunchAttribute) &&
              offsetof(Launch, block) == offsetof(CUlaunchConfig, blockDimX) &&
              offsetof(Launch, shared_bytes) == offsetof(CUlaunchConfig, sharedMemBytes) &&
              offsetof(Launch, stream) == offsetof(CUlaunchConfig, hStream) &&
              offsetof(Launch, attributes) == offsetof(CUlaunchConfig, attrs) &&
              offsetof(Launch, attribute_count) == offsetof(CUlaunchConfig, numAttrs));

}  // namespace weir::cuda::driver

#if __has_include(<cublasLt.h>)  // nvcc can be installed without it.
#include <cublasLt.h>

namespace weir::cuda::cublas {

using driver::same;

/// The library shows the size of its descriptors, and here they are only pointed to.
template <class Ours, class Theirs>
constexpr bool passed_alike = driver::passed_alike<Ours, Theirs> ||
                              (std::is_class_v<std::remove_pointer_t<Ours>> &&
                               driver::size_behind<Ours>() == 0 &&
                               std::is_class_v<std::remove_pointer_t<Theirs>>);

template <class... Ours, class... Theirs>
constexpr bool called_alike(Status (*)(Ours...), cublasStatus_t (*)(Theirs...)) {
  return (passed_alike<Ours, Theirs> && ...);
}

WEIR_CUBLAS(WEIR_CHECK)

static_assert(same(success, CUBLAS_STATUS_SUCCESS) &&
              same(out_of_memory, CUBLAS_STATUS_ALLOC_FAILED) &&
              same(not_supported, CUBLAS_STATUS_NOT_SUPPORTED));
static_assert(same(f32, CUDA_R_32F) && same(bf16, CUDA_R_16BF) &&
              same(compute_f32, CUBLAS_COMPUTE_32F) && same(version_parts - 1, PATCH_LEVEL));
static_assert(same(transpose_a, CUBLASLT_MATMUL_DESC_TRANSA) && same(transposed, CUBLAS_OP_T));
static_assert(same(workspace_bytes, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES) &&
              same(reduction_schemes, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK) &&
              same(reduce_in_workspace, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE) &&
              same(alignment_of_c, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES) &&
              same(alignment_of_d, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES));
static_assert(offsetof(Suggestion, status) == offsetof(cublasLtMatmulHeuristicResult_t, state));

}  // namespace weir::cuda::cublas

#endif
