// The part of NVIDIA's driver API that Weir uses. It is declared here, and found at run time, so
// the program builds without the toolkit and starts without the driver. kernels/driver_check.cuh
// holds these declarations to <cuda.h>.
#pragma once

#include <cstddef>
#include <cstdint>

namespace weir::cuda::driver {

enum Result : int {
  success = 0,
  out_of_memory = 2,
  no_device = 100,
  no_binary_for_gpu = 209,
  not_found = 500
};

enum Attribute : int {
  multiprocessor_count = 16,
  capability_major = 75,
  capability_minor = 76,
  virtual_memory = 102,
};

constexpr int min_version = 12000;
constexpr int overlap_version = 12030;  ///< From here on, a graph keeps its kernels' overlap.

constexpr unsigned non_blocking_stream = 1;
constexpr int thread_local_capture = 1;
constexpr unsigned untimed_event = 2;

enum FunctionAttribute : int {
  ptx_version = 5,  ///< The architecture that its source was compiled for.
  dynamic_shared_bytes = 8,
  shared_carve_out = 9,  ///< As a percentage of the most that there can be.
};

using Address = std::byte*;      ///< In device memory.
using Physical = std::uint64_t;  ///< Memory that has no address until it is mapped.
using Context = struct ContextObject*;
using Module = struct ModuleObject*;
using Function = struct FunctionObject*;
using Stream = struct StreamObject*;
using Event = struct EventObject*;
using Graph = struct GraphObject*;
using Executable = struct ExecutableObject*;

struct Location {
  int type = 1;  ///< A device.
  int id = 0;
};

struct PhysicalProperties {
  int type = 1;  ///< Pinned.
  int handle_types = 0;
  Location location;
  void* metadata = nullptr;
  std::uint64_t flags = 0;
};

struct Access {
  Location location;
  int flags = 3;  ///< Read and write.
};

/// Lets a kernel start before the one in front of it has ended.
struct Overlap {
  int id = 6;
  alignas(8) int value[16] = {1};
};

struct Launch {
  unsigned grid[3];
  unsigned block[3];
  unsigned shared_bytes;
  Stream stream;
  Overlap* attributes;
  unsigned attribute_count;
};

// X(our name, the library's, parameters...). Each returns a Result.
// clang-format off
#define WEIR_CUDA_DRIVER(X) \
  X(init, cuInit, unsigned) \
  X(version, cuDriverGetVersion, int*) \
  X(describe, cuGetErrorString, Result, const char**) \
  X(get_device, cuDeviceGet, int*, int) \
  X(get_name, cuDeviceGetName, char*, int, int) \
  X(get_attribute, cuDeviceGetAttribute, int*, Attribute, int) \
  X(retain_context, cuDevicePrimaryCtxRetain, Context*, int) \
  X(release_context, cuDevicePrimaryCtxRelease_v2, int) \
  X(set_context, cuCtxSetCurrent, Context) \
  X(load_module, cuModuleLoadData, Module*, const void*) \
  X(unload_module, cuModuleUnload, Module) \
  X(get_function, cuModuleGetFunction, Function*, Module, const char*) \
  X(set_attribute, cuFuncSetAttribute, Function, FunctionAttribute, int) \
  X(get_function_attribute, cuFuncGetAttribute, int*, FunctionAttribute, Function) \
  X(memory_info, cuMemGetInfo_v2, std::size_t*, std::size_t*) \
  X(allocate, cuMemAlloc_v2, Address*, std::size_t) \
  X(free, cuMemFree_v2, Address) \
  X(allocate_pinned, cuMemAllocHost_v2, void**, std::size_t) \
  X(free_pinned, cuMemFreeHost, void*) \
  X(granularity, cuMemGetAllocationGranularity, std::size_t*, const PhysicalProperties*, int) \
  X(reserve, cuMemAddressReserve, Address*, std::size_t, std::size_t, Address, std::uint64_t) \
  X(unreserve, cuMemAddressFree, Address, std::size_t) \
  X(create, cuMemCreate, Physical*, std::size_t, const PhysicalProperties*, std::uint64_t) \
  X(release, cuMemRelease, Physical) \
  X(map, cuMemMap, Address, std::size_t, std::size_t, Physical, std::uint64_t) \
  X(unmap, cuMemUnmap, Address, std::size_t) \
  X(set_access, cuMemSetAccess, Address, std::size_t, const Access*, std::size_t) \
  X(create_stream, cuStreamCreate, Stream*, unsigned) \
  X(destroy_stream, cuStreamDestroy_v2, Stream) \
  X(synchronise, cuStreamSynchronize, Stream) \
  X(create_event, cuEventCreate, Event*, unsigned) \
  X(destroy_event, cuEventDestroy_v2, Event) \
  X(record_event, cuEventRecord, Event, Stream) \
  X(await_event, cuEventSynchronize, Event) \
  X(upload, cuMemcpyHtoDAsync_v2, Address, const void*, std::size_t, Stream) \
  X(download, cuMemcpyDtoHAsync_v2, void*, const std::byte*, std::size_t, Stream) \
  X(launch, cuLaunchKernelEx, const Launch*, Function, void**, void**) \
  X(begin_capture, cuStreamBeginCapture_v2, Stream, int) \
  X(end_capture, cuStreamEndCapture, Stream, Graph*) \
  X(instantiate, cuGraphInstantiateWithFlags, Executable*, Graph, std::uint64_t) \
  X(destroy_graph, cuGraphDestroy, Graph) \
  X(launch_graph, cuGraphLaunch, Executable, Stream) \
  X(destroy_executable, cuGraphExecDestroy, Executable)
// clang-format on

struct Api {
#define WEIR_POINTER(name, symbol, ...) Result (*name)(__VA_ARGS__);  // NOLINT(bugprone-macro-*)
  WEIR_CUDA_DRIVER(WEIR_POINTER)
#undef WEIR_POINTER
};

}  // namespace weir::cuda::driver
