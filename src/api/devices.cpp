#include "api/devices.h"

#include <cstdlib>

#include "base/error.h"
#include "base/system.h"
#include "cpu/ceilings.h"
#include "cpu/device.h"
#include "cuda/device.h"
#include "ops/timed_device.h"
#include "weir/ceilings.h"

namespace weir {
namespace {

void check_range(std::string_view name, int value, int most) {
  if (value < 0 || value > most) {
    fail(ErrorKind::invalid_argument, name, " must be from 1 to ", most, ", not ", value);
  }
}

struct Gpu {
  std::unique_ptr<cuda::Device> device;  ///< Null if the processor is to run the model.
  std::string reason;
};

Gpu find_gpu(const EngineOptions& options) {
  const cuda::Options settings{.host_kernels = &cpu::kernels_for(options.isa),
                               .threads = options.threads,
                               .exact = options.quant == Quant::none};
  const bool automatic = options.device == DeviceKind::automatic;
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  const bool hidden = visible && *visible == '\0';
  if (options.device == DeviceKind::cpu) return {};
  if (automatic && (hidden || !cuda::has_driver(settings))) return {};
  try {
    Gpu gpu{cuda::make_device(settings)};
    if (automatic) {
      gpu.reason = concat("the model runs on the GPU that was found, ", gpu.device->name(),
                          "; --device cpu keeps it off");
    }
    return gpu;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::resources) throw;
    if (!automatic) fail(error.kind(), "--device cuda cannot be used, as ", error.what());
    return {.reason = concat("the model runs on the CPU, as ", error.what())};
  }
}

}  // namespace

EngineOptions api::choose_hardware(EngineOptions options) {
  check_range("threads", options.threads, 1024);
  check_range("chunk", options.chunk, 1 << 20);
  check_range("context", options.context, 1 << 24);
  check_range("streams", options.streams, 4096);
  options.isa = cpu::kernels_for(options.isa).isa;
  if (options.threads == 0) options.threads = system::usable_cores();
  return options;
}

api::OpenDevice api::open_device(const EngineOptions& options) {
  Gpu gpu = find_gpu(options);
  OpenDevice open{std::move(gpu.device), DeviceKind::cuda, std::move(gpu.reason)};
  if (!open.device) {
    if (options.quant == Quant::bf16) {
      fail(
          ErrorKind::resources,
          "--quant bf16 is a GPU's route; on a CPU, --quant none keeps 16-bit weights as they are");
    }
    open.device = cpu::make_device(cpu::kernels_for(options.isa), options.threads);
    open.kind = DeviceKind::cpu;
  }
  if (options.profile) open.device = std::make_unique<ops::TimedDevice>(std::move(open.device));
  return open;
}

Ceilings measure_ceilings(const EngineOptions& options) {
  const EngineOptions chosen = api::choose_hardware(options);
  if (const Gpu gpu = find_gpu(chosen); gpu.device) return gpu.device->measure_ceilings();
  return cpu::measure_ceilings(cpu::kernels_for(chosen.isa), chosen.threads);
}

}  // namespace weir
