// The driver's functions, with the rules of NVIDIA's reference manual.

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include "base/integers.h"
#include "cuda/driver_api.h"
#include "stand_in/kernels.h"
#include "stand_in/memory.h"
#include "stand_in/stand_in.h"

namespace weir::cuda::driver {

/// A piece of work gives what went wrong with it, or nothing.
struct GraphObject {
  std::vector<std::function<std::string()>> work;
};

struct ExecutableObject : GraphObject {};

struct StreamObject : GraphObject {
  std::optional<GraphObject> capture;
  std::uint64_t done = 0;
};

struct EventObject {
  Stream stream = nullptr;
  std::uint64_t position = 0;  ///< Among all the work that the stream was ever given.
};

struct FunctionObject {
  KernelId id;
  int shared_limit = 48 << 10;
};

struct ModuleObject {
  FunctionObject functions[kernel_count];
};

struct ContextObject {
  int users = 0;
  std::string failure;  ///< Lasts as long as the context.
};

}  // namespace weir::cuda::driver

namespace weir::stand_in {

using namespace cuda::driver;

Settings Settings::from_environment() {
  Settings out;
  if (const char* text = std::getenv("WEIR_STAND_IN_MEMORY")) out.memory = std::stoull(text);
  if (const char* text = std::getenv("WEIR_STAND_IN_CAPABILITY")) out.capability = std::stoi(text);
  if (const char* text = std::getenv("WEIR_STAND_IN_BROKEN")) out.broken = text;
  if (const char* text = std::getenv("WEIR_STAND_IN_TRIP")) out.trip = text;
  if (const char* text = std::getenv("WEIR_STAND_IN_SEAL")) out.seal = text;
  return out;
}

Settings& settings() {
  static Settings kept = Settings::from_environment();
  return kept;
}

Counts& counts() {
  static Counts kept;
  return kept;
}

namespace {

constexpr auto invalid_value = static_cast<Result>(1);
constexpr auto invalid_context = static_cast<Result>(201);
constexpr auto launch_failed = static_cast<Result>(719);
constexpr auto capture_unsupported = static_cast<Result>(900);
constexpr std::size_t granule = 1 << granule_shift;

struct Block {
  std::size_t bytes;
  int holders;  ///< Its handle, and its mapping.
};

std::mutex mutex;
ContextObject context;
thread_local Context current = nullptr;
std::map<const std::byte*, std::size_t> pinned;
std::map<Physical, Block> blocks;
std::map<Address, Physical> mappings;
std::map<const std::byte*, std::size_t> pieces;  // The adjacent allocations, all of one region.
Address slab = nullptr;
constexpr std::size_t slab_bytes = 1 << 20;

bool exists(const std::string& path) { return !path.empty() && ::access(path.c_str(), F_OK) == 0; }

/// Most calls need a context, and fail if it has. Those that only free go on.
template <class Call>
Result with_context(const Call& call, bool frees = false) {
  const std::lock_guard lock(mutex);
  if (!current || context.users == 0) return invalid_context;
  return context.failure.empty() || frees ? call() : launch_failed;
}

template <class T>
Result make(T** out, T object) {
  *out = new T(std::move(object));
  ++counts().objects;
  return success;
}

template <class T>
Result destroy(T* object) {
  return with_context([&] { return delete object, --counts().objects, success; }, true);
}

bool take_memory(std::size_t bytes) {
  if (exists(settings().seal)) context.failure = "an allocation after the seal";
  if (counts().device_bytes + bytes > settings().memory) return false;
  counts().device_bytes += bytes;
  return true;
}

/// Numbers go round, so a stale address stays invalid for long.
Address add_region(std::size_t bytes) {
  static std::uintptr_t next = 0;
  do next = (next + 1) % region_count;
  while (regions[next].host);
  regions[next] = {
      static_cast<std::byte*>(::mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)),
      bytes};
  ++counts().objects;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return reinterpret_cast<Address>((first_region + next) << region_shift);
}

Result remove_region(Region& region) {
  ::munmap(region.host, region.bytes);
  region = {};
  --counts().objects;
  return success;
}

/// Moves whole granules from one state to another, unless one of them is in neither.
bool change(Address address, std::size_t bytes, Region::State from, Region::State to) {
  Region* region = region_of(address, bytes);
  if (!region || region->granules.empty() || (offset_of(address) | bytes) % granule) return false;
  const auto first = region->granules.begin() + offset_of(address) / granule;
  const auto end = first + bytes / granule;
  if (std::count(first, end, from) != end - first) return false;
  std::fill(first, end, to);
  return true;
}

void drop(Physical handle) {
  if (--blocks.at(handle).holders > 0) return;
  counts().device_bytes -= blocks.extract(handle).mapped().bytes;
  --counts().objects;
}

bool is_within(const std::map<const std::byte*, std::size_t>& ranges, const void* memory,
               std::size_t bytes) {
  const auto* first = static_cast<const std::byte*>(memory);
  auto found = ranges.upper_bound(first);
  if (found == ranges.begin()) return false;
  --found;
  return first + bytes <= found->first + found->second;
}

bool is_pinned(const void* memory, std::size_t bytes) { return is_within(pinned, memory, bytes); }

Result add_piece(Address* address, std::size_t bytes) {
  if (!slab) slab = add_region(slab_bytes);
  const std::size_t used =
      pieces.empty() ? 0 : offset_of(pieces.rbegin()->first) + pieces.rbegin()->second;
  if (used + bytes > slab_bytes) return out_of_memory;
  pieces[*address = slab + used] = round_up(bytes, 512);
  return success;
}

Result remove_piece(Address address) {
  pieces.erase(address);
  return pieces.empty() ? remove_region(*region_of(std::exchange(slab, nullptr), 1)) : success;
}

Result enqueue_copy(Stream stream, const void* device, void* host, std::size_t bytes, bool up) {
  if (stream->capture || !is_pinned(host, bytes) || !translate(device, bytes)) return invalid_value;
  if (is_within(pieces, device, 1) && !is_within(pieces, device, bytes)) return invalid_value;
  counts().uploads += up;
  stream->work.emplace_back([=]() -> std::string {
    std::byte* memory = translate(device, bytes);
    if (!memory || !is_pinned(host, bytes)) return "a copy whose memory was freed under it";
    std::memcpy(up ? memory : host, up ? host : memory, bytes);
    return {};
  });
  return success;
}

int compiled_for() { return settings().image ? settings().image : settings().capability; }

/// Its first pieces of work.
Result carry_out(Stream stream, std::size_t count) {
  if (stream->capture) return capture_unsupported;
  for (std::size_t i = 0; i < count; ++i) {
    if (context.failure = stream->work[i](); !context.failure.empty()) return launch_failed;
  }
  stream->work.erase(stream->work.begin(), stream->work.begin() + count);
  return stream->done += count, success;
}

int shared_limit() {
  const int capability = settings().capability;
  return (capability == 80 ? 163 : capability == 90 || capability == 100 ? 227 : 99) << 10;
}

bool is_valid(const Launch& launch, const FunctionObject& function) {
  const bool overlaps = launch.attribute_count == 1 && launch.attributes->id == Overlap().id;
  return launch.grid[0] > 0 && launch.grid[0] < 1U << 31 && launch.grid[1] * launch.grid[2] == 1 &&
         std::cmp_equal(launch.block[0],
                        cuda::kernel_table[static_cast<int>(function.id)].threads) &&
         launch.block[0] <= 1024 && launch.block[1] * launch.block[2] == 1 &&
         std::cmp_less_equal(launch.shared_bytes, function.shared_limit) &&
         (launch.attribute_count == 0 || (overlaps && compiled_for() >= 90));
}

}  // namespace

bool has_context() {
  return with_context([] { return success; }) == success;
}

bool enqueue(Stream stream, const std::function<std::string()>& work) {
  const auto call = [&] {
    return stream->capture ? capture_unsupported : (stream->work.push_back(work), success);
  };
  return with_context(call) == success;
}

#pragma GCC visibility push(default)
extern "C" {

Result cuInit(unsigned) { return settings().capability == 0 ? no_device : success; }
Result cuDriverGetVersion(int* version) { return *version = settings().version, success; }
Result cuDeviceGet(int* device, int ordinal) { return *device = ordinal, success; }

Result cuGetErrorString(Result result, const char** text) {
  *text = result == launch_failed ? context.failure.c_str() : "a call that the stand-in refuses";
  return success;
}

Result cuDeviceGetName(char* name, int size, int) {
  std::snprintf(name, size, "Stand-in");
  return success;
}

Result cuDeviceGetAttribute(int* value, Attribute attribute, int) {
  *value = attribute == capability_major       ? settings().capability / 10
           : attribute == capability_minor     ? settings().capability % 10
           : attribute == multiprocessor_count ? 2
                                               : 1;
  return success;
}

Result cuDevicePrimaryCtxRetain(Context* out, int) {
  const std::lock_guard lock(mutex);
  if (context.users++ == 0) context.failure.clear();
  return *out = &context, success;
}

Result cuDevicePrimaryCtxRelease_v2(int) {
  const std::lock_guard lock(mutex);
  return --context.users, success;
}

Result cuCtxSetCurrent(Context chosen) { return current = chosen, success; }

Result cuModuleLoadData(Module* module, const void* image) {
  constexpr std::uint32_t fat_binary = 0xBA55ED50;
  return with_context([&] {
    return std::memcmp(image, &fat_binary, sizeof fat_binary) == 0 ? make(module, {})
                                                                   : no_binary_for_gpu;
  });
}

Result cuModuleUnload(Module module) { return destroy(module); }

Result cuModuleGetFunction(Function* function, Module module, const char* name) {
  const bool has_all = compiled_for() == 90 && settings().capability == 90;
  for (int i = 0; i < (has_all ? cuda::kernel_count : cuda::portable_kernel_count); ++i) {
    if (std::strcmp(name, cuda::kernel_table[i].name) != 0) continue;
    module->functions[i].id = static_cast<cuda::KernelId>(i);
    return *function = &module->functions[i], success;
  }
  return not_found;
}

Result cuFuncSetAttribute(Function function, FunctionAttribute attribute, int value) {
  if (attribute == shared_carve_out) return value <= 100 ? success : invalid_value;
  if (attribute != dynamic_shared_bytes || value > shared_limit()) return invalid_value;
  return function->shared_limit = value, success;
}

Result cuFuncGetAttribute(int* value, FunctionAttribute attribute, Function) {
  return attribute == ptx_version ? (*value = compiled_for(), success) : invalid_value;
}

Result cuMemGetInfo_v2(std::size_t* free, std::size_t* total) {
  return with_context([&] {
    *total = settings().memory;
    *free = *total - std::min(*total, counts().device_bytes);
    return success;
  });
}

Result cuMemAlloc_v2(Address* address, std::size_t bytes) {
  return with_context([&] {
    if (bytes == 0) return invalid_value;
    if (settings().adjacent) return add_piece(address, bytes);
    if (!take_memory(bytes)) return out_of_memory;
    *address = add_region(bytes);
    std::memset(translate(*address, bytes), 0xFF, bytes);
    return success;
  });
}

Result cuMemFree_v2(Address address) {
  const auto call = [&] {
    if (pieces.contains(address)) return remove_piece(address);
    Region* region = region_of(address, 1);
    if (!region || offset_of(address) != 0 || !region->granules.empty()) return invalid_value;
    counts().device_bytes -= region->bytes;
    return remove_region(*region);
  };
  return with_context(call, true);
}

Result cuMemAllocHost_v2(void** memory, std::size_t bytes) {
  return with_context([&] {
    pinned[static_cast<std::byte*>(*memory = std::malloc(bytes))] = bytes;
    ++counts().pinnings;
    counts().pinned_bytes += bytes;
    return success;
  });
}

Result cuMemFreeHost(void* memory) {
  const auto call = [&] {
    counts().pinned_bytes -= pinned.extract(static_cast<std::byte*>(memory)).mapped();
    return std::free(memory), success;
  };
  return with_context(call, true);
}

Result cuMemGetAllocationGranularity(std::size_t* bytes, const PhysicalProperties*, int) {
  return *bytes = granule, success;
}

Result cuMemAddressReserve(Address* address, std::size_t bytes, std::size_t, Address,
                           std::uint64_t) {
  return with_context([&] {
    if (bytes == 0 || bytes % granule) return invalid_value;
    *address = add_region(bytes);
    region_of(*address, bytes)->granules.resize(bytes / granule);
    return success;
  });
}

Result cuMemAddressFree(Address address, std::size_t bytes) {
  const auto call = [&] {
    const bool whole = change(address, bytes, Region::absent, Region::absent) &&
                       region_of(address, bytes)->bytes == bytes;
    return whole ? remove_region(*region_of(address, bytes)) : invalid_value;
  };
  return with_context(call, true);
}

Result cuMemCreate(Physical* handle, std::size_t bytes, const PhysicalProperties*, std::uint64_t) {
  return with_context([&] {
    static Physical last = 0;
    if (bytes == 0 || bytes % granule) return invalid_value;
    if (!take_memory(bytes)) return out_of_memory;
    blocks[*handle = ++last] = {bytes, 1};
    ++counts().handles;
    return ++counts().objects, success;
  });
}

Result cuMemRelease(Physical handle) {
  return with_context([&] { return drop(handle), success; }, true);
}

Result cuMemMap(Address address, std::size_t bytes, std::size_t offset, Physical handle,
                std::uint64_t) {
  return with_context([&] {
    Block& block = blocks.at(handle);
    if (offset != 0 || bytes != block.bytes) return invalid_value;
    if (!change(address, bytes, Region::absent, Region::mapped)) return invalid_value;
    std::memset(region_of(address, bytes)->host + offset_of(address), 0xFF, bytes);
    mappings[address] = handle;
    return ++block.holders, success;
  });
}

Result cuMemSetAccess(Address address, std::size_t bytes, const Access*, std::size_t) {
  return with_context([&] {
    ++counts().grants;
    return change(address, bytes, Region::mapped, Region::accessible) ? success : invalid_value;
  });
}

Result cuMemUnmap(Address address, std::size_t bytes) {
  const auto call = [&] {
    if (!mappings.contains(address) || blocks.at(mappings[address]).bytes != bytes) {
      return invalid_value;
    }
    change(address, bytes, Region::accessible, Region::absent);
    return drop(mappings.extract(address).mapped()), success;
  };
  return with_context(call, true);
}

Result cuStreamCreate(Stream* stream, unsigned) {
  return with_context([&] { return make(stream, {}); });
}

Result cuStreamDestroy_v2(Stream stream) { return destroy(stream); }

Result cuStreamSynchronize(Stream stream) {
  return with_context([&] { return carry_out(stream, stream->work.size()); });
}

Result cuEventCreate(Event* event, unsigned) {
  return with_context([&] { return make(event, {}); });
}

Result cuEventDestroy_v2(Event event) { return destroy(event); }

Result cuEventRecord(Event event, Stream stream) {
  return with_context([&] {
    return *event = {stream, stream->done + stream->work.size()}, success;
  });
}

Result cuEventSynchronize(Event event) {
  return with_context([&] {
    const bool waits = event->stream && event->position > event->stream->done;
    return waits ? carry_out(event->stream, event->position - event->stream->done) : success;
  });
}

Result cuMemcpyHtoDAsync_v2(Address to, const void* from, std::size_t bytes, Stream stream) {
  return with_context(
      [&] { return enqueue_copy(stream, to, const_cast<void*>(from), bytes, true); });
}

Result cuMemcpyDtoHAsync_v2(void* to, const std::byte* from, std::size_t bytes, Stream stream) {
  return with_context([&] { return enqueue_copy(stream, from, to, bytes, false); });
}

Result cuLaunchKernelEx(const Launch* launch, Function function, void** parameters, void**) {
  return with_context([&] {
    const cuda::KernelInfo& info = cuda::kernel_table[static_cast<int>(function->id)];
    if (!is_valid(*launch, *function) || info.argument_bytes > 4096) return invalid_value;
    std::vector<cuda::Words<4>> args(info.argument_bytes / sizeof(cuda::Words<4>) + 1);
    std::memcpy(args.data(), *parameters, info.argument_bytes);
    StreamObject& stream = *launch->stream;
    counts().launches += !stream.capture;
    counts().dependent_launches += static_cast<int>(launch->attribute_count);
    GraphObject& list = stream.capture ? *stream.capture : stream;
    list.work.emplace_back([args, &info, id = function->id, shape = *launch]() -> std::string {
      const std::string& broken = settings().broken;
      const bool spared = settings().broken_if_dependent && shape.attribute_count == 0;
      if (!spared && !broken.empty() && std::string_view(info.name).starts_with(broken)) return {};
      const bool tripped = exists(settings().trip);
      const std::string failure = tripped
                                      ? "a failure on request"
                                      : run_grid([&] { run_kernel(id, args.data()); },
                                                 shape.grid[0], shape.block[0], shape.shared_bytes);
      return failure.empty() ? failure : failure + " of " + info.name;
    });
    return success;
  });
}

Result cuStreamBeginCapture_v2(Stream stream, int) {
  return with_context(
      [&] { return stream->capture ? invalid_value : (stream->capture.emplace(), success); });
}

Result cuStreamEndCapture(Stream stream, Graph* graph) {
  return with_context([&] {
    return stream->capture ? make(graph, *std::exchange(stream->capture, {})) : invalid_value;
  });
}

Result cuGraphInstantiateWithFlags(Executable* executable, Graph graph, std::uint64_t) {
  return with_context([&] {
    if (counts().device_bytes >= settings().memory) return out_of_memory;
    return ++counts().graphs, make(executable, {*graph});
  });
}

Result cuGraphDestroy(Graph graph) { return destroy(graph); }
Result cuGraphExecDestroy(Executable executable) { return destroy(executable); }

Result cuGraphLaunch(Executable executable, Stream stream) {
  return with_context([&] {
    if (stream->capture) return capture_unsupported;
    stream->work.insert(stream->work.end(), executable->work.begin(), executable->work.end());
    return ++counts().replays, success;
  });
}

}  // extern "C"
#pragma GCC visibility pop

#define WEIR_CHECK(name, symbol, ...) \
  static_assert(std::is_same_v<decltype(&(symbol)), decltype(Api::name)>);
WEIR_CUDA_DRIVER(WEIR_CHECK)

}  // namespace weir::stand_in
