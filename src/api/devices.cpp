#include "api/devices.h"

#include "base/error.h"
#include "base/system.h"
#include "cpu/ceilings.h"
#include "cpu/device.h"
#include "ops/timed_device.h"
#include "weir/ceilings.h"

namespace weir {
namespace {

void check_range(std::string_view name, int value, int most) {
  if (value < 0 || value > most) {
    fail(ErrorKind::invalid_argument, name, " must be from 1 to ", most, ", not ", value);
  }
}

}  // namespace

EngineOptions api::choose_hardware(EngineOptions options) {
  check_range("threads", options.threads, 1024);
  check_range("chunk", options.chunk, 1 << 20);
  check_range("context", options.context, 1 << 24);
  check_range("streams", options.streams, 4096);
  if (options.device == DeviceKind::cuda) {
    fail(ErrorKind::resources, "this build has no CUDA back end; use --device cpu");
  }
  if (options.quant == Quant::bf16) {
    fail(ErrorKind::resources,
         "--quant bf16 is a GPU's route; on a CPU, --quant none keeps 16-bit weights as they are");
  }
  options.device = DeviceKind::cpu;
  options.isa = cpu::kernels_for(options.isa).isa;
  if (options.threads == 0) options.threads = system::usable_cores();
  return options;
}

std::unique_ptr<ops::Device> api::open_device(const EngineOptions& options) {
  auto device = cpu::make_device(cpu::kernels_for(options.isa), options.threads);
  if (options.profile) device = std::make_unique<ops::TimedDevice>(std::move(device));
  return device;
}

Ceilings measure_ceilings(const EngineOptions& options) {
  const EngineOptions chosen = api::choose_hardware(options);
  return cpu::measure_ceilings(cpu::kernels_for(chosen.isa), chosen.threads);
}

}  // namespace weir
