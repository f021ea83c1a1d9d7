#include "cuda/gpu.h"

#include <algorithm>

#include "base/error.h"
#include "os/process.h"

namespace weir::cuda {
namespace {

constexpr int min_capability = 80;

template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  fail(ErrorKind::resources, parts...);
}

template <class Function>
void bind(void* library, const char* symbol, Function& function) {
  function = reinterpret_cast<Function>(system::find_symbol(library, symbol));
  if (!function) refuse("the NVIDIA driver has no ", symbol, "; install one for CUDA 12 or later");
}

}  // namespace

Gpu::Gpu(const std::string& library, const Image& image) {
  find(library);
  try {
    load(image);
  } catch (...) {
    close();
    throw;
  }
}

Gpu::~Gpu() { close(); }

void Gpu::find(const std::string& library) {
  void* const handle = system::load_library(library);
  if (!handle) refuse("there is no NVIDIA driver (", library, " was not found)");
#define WEIR_BIND(name, symbol, ...) bind(handle, #symbol, api_.name);
  WEIR_CUDA_DRIVER(WEIR_BIND)
#undef WEIR_BIND

  const auto require = [&](driver::Result result) {
    if (result == driver::no_device) refuse("the NVIDIA driver shows no GPU");
    if (result != driver::success) refuse("the NVIDIA driver does not start: ", describe(result));
  };
  const auto attribute = [&](driver::Attribute which) {
    int value = 0;
    require(api_.get_attribute(&value, which, device_));
    return value;
  };
  std::array<char, 256> name{};
  require(api_.init(0));
  require(api_.version(&version_));
  require(api_.get_device(&device_, 0));
  require(api_.get_name(name.data(), name.size() - 1, device_));
  capability_ = 10 * attribute(driver::capability_major) + attribute(driver::capability_minor);
  name_ = concat(name.data(), " (sm_", capability_, ')');
  multiprocessors_ = attribute(driver::multiprocessor_count);
  overlaps_kernels_ = version_ >= driver::overlap_version;
  if (capability_ < min_capability) refuse(name_, " is too old, as Weir needs sm_80 or later");
  if (!attribute(driver::virtual_memory)) refuse(name_, " does not let programs map its memory");
}

void Gpu::load(const Image& image) {
  const auto rebuild = [&] {
    return concat("; build it with nvcc and -DWEIR_CUDA_ARCHITECTURES=", capability_);
  };
  if (image.bytes.empty()) refuse("this build has no kernels for ", name_, rebuild());
  if (const int needed = std::max(image.toolkit, driver::min_version / 1000);
      version_ / 1000 < needed) {
    refuse("the NVIDIA driver is for CUDA ", version_ / 1000, "; install one for CUDA ", needed,
           " or later");
  }
  const auto require = [&](driver::Result result) {
    if (result == driver::no_binary_for_gpu) {
      refuse("this build has no kernels for ", name_, rebuild());
    }
    if (result != driver::success) refuse(name_, " cannot be used: ", describe(result));
  };
  require(api_.retain_context(&context_, device_));
  require(api().load_module(&module_, image.bytes.data()));
  for (int i = 0; i < kernel_count; ++i) {
    const KernelInfo& kernel = kernel_table[i];
    const driver::Result found = api_.get_function(&functions_[i], module_, kernel.name);
    if (found == driver::not_found && i == portable_kernel_count) {
      functions_[i] = nullptr;
      break;
    }
    require(found);
    require(api_.set_attribute(functions_[i], driver::dynamic_shared_bytes, kernel.shared_bytes));
    // Kernels that want different shares of it cannot be on a multiprocessor together.
    require(api_.set_attribute(functions_[i], driver::shared_carve_out, 100));
  }
  // Code for an earlier GPU runs here too, but has no instruction that waits for the kernel before.
  int compiled_for = 0;
  require(api_.get_function_attribute(&compiled_for, driver::ptx_version, functions_[0]));
  overlaps_kernels_ &= compiled_for >= 90;
  const driver::PhysicalProperties properties{.location = {.id = device_}};
  std::size_t free = 0;
  require(api_.granularity(&granule_, &properties, 0));
  require(api_.memory_info(&free, &total_memory_));
}

void Gpu::close() noexcept {
  if (module_) api().unload_module(module_);
  if (context_) api_.release_context(device_);
}

const driver::Api& Gpu::api() const {
  enter();
  return api_;
}

std::string Gpu::describe(driver::Result result) const {
  const char* text = nullptr;
  api_.describe(result, &text);
  return concat(text ? text : "unknown error", " (CUDA error ", static_cast<int>(result), ')');
}

void Gpu::check(driver::Result result) {
  if (result != driver::success || !fault().empty()) give_up(describe(result));
}

void Gpu::give_up(const std::string& cause) {
  const std::lock_guard lock(mutex_);
  if (fault_.empty()) fault_ = "the GPU has failed, and Weir must be started again: " + cause;
  fail(ErrorKind::internal, fault_);
}

void Gpu::check_allocation(driver::Result result, std::size_t bytes, const char* kind) {
  if (result == driver::out_of_memory) {
    refuse(
        "another ", format_bytes(bytes), " of ", kind,
        " memory could not be had; stop what else is using it, or lower --cache-size or --chunk");
  }
  check(result);
}

std::string Gpu::fault() const {
  const std::lock_guard lock(mutex_);
  return fault_;
}

std::size_t Gpu::free_memory() {
  std::size_t free = 0;
  std::size_t total = 0;
  check(api().memory_info(&free, &total));
  return free;
}

std::byte* Gpu::reserve(std::size_t bytes) {
  std::byte* address = nullptr;
  check_allocation(api().reserve(&address, bytes, 0, nullptr, 0), bytes);
  return address;
}

driver::Physical Gpu::create(std::size_t bytes, std::size_t wanted) {
  const driver::PhysicalProperties properties{.location = {.id = device_}};
  driver::Physical memory = 0;
  check_allocation(api().create(&memory, bytes, &properties, 0), wanted);
  return memory;
}

void Gpu::map(std::byte* address, std::size_t bytes, driver::Physical memory) {
  check_allocation(api().map(address, bytes, 0, memory, 0), bytes);
}

void Gpu::grant_access(std::byte* address, std::size_t bytes) {
  const driver::Access access{.location = {.id = device_}};
  check_allocation(api().set_access(address, bytes, &access, 1), bytes);
}

}  // namespace weir::cuda
