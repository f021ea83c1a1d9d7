// Holds driver_api.h to the toolkit's own declarations, whenever nvcc is at hand.
#pragma once

#include <cuda.h>

#include <type_traits>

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
              same(no_binary_for_gpu, CUDA_ERROR_NO_BINARY_FOR_GPU));
static_assert(same(multiprocessor_count, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT) &&
              same(capability_major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) &&
              same(capability_minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR) &&
              same(virtual_memory, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED));
static_assert(same(non_blocking_stream, CU_STREAM_NON_BLOCKING) &&
              same(thread_local_capture, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL) &&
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
