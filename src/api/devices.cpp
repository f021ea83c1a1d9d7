#include "api/devices.h"

#include <cstdlib>

#include "base/error.h"
#include "base/option_tables.h"
#include "cpu/ceilings.h"
#include "cpu/device.h"
#include "cuda/device.h"
#include "ops/timed_device.h"
#include "os/system.h"
#include "weir/ceilings.h"

namespace weir {
namespace {

bool is_set_to(const char* variable, std::string_view value) {
  const char* text = std::getenv(variable);
  return text && text == value;
}

const cpu::Kernels& cpu_kernels(const EngineOptions& options) {
  return cpu::kernels_for(options.isa, !is_set_to("WEIR_CPU_EXTENSIONS", "0"));
}

/// Its device is null if the processor is to run the model. Only a machine that has a driver, and
/// does not hide its GPUs, hears of that in a notice.
api::OpenDevice open_gpu(const EngineOptions& options) {
  if (options.device == DeviceKind::cpu) return {};
  const cuda::Options settings{
      .host_kernels = &cpu_kernels(options),
      .threads = options.threads,
      .shares_threads = options.shared,
      .exact = options.quant == Quant::none,
      .graphs = !is_set_to("WEIR_CUDA_GRAPHS", "0"),
      .overlap = !is_set_to("WEIR_CUDA_OVERLAP", "0"),
      .fuses = !is_set_to("WEIR_CUDA_FUSE", "0"),
      .warpgroups = is_set_to("WEIR_CUDA_WGMMA", "1"),
      .cublas = options.quant == Quant::bf16 && !is_set_to("WEIR_CUBLASLT", "0")};
  const bool automatic = options.device == DeviceKind::automatic;
  if (automatic && is_set_to("CUDA_VISIBLE_DEVICES", "")) return {.finding = "hidden"};
  if (automatic && !cuda::has_driver(settings)) return {.finding = "no-driver"};

  std::unique_ptr<cuda::Device> gpu;
  try {
    gpu = cuda::make_device(settings);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::resources) throw;
    if (!automatic) fail(error.kind(), "--device cuda cannot be used, as ", error.what());
    return {.finding = settings.image.bytes.empty() ? "no-kernels" : "unusable",
            .notices = {concat("the model runs on the CPU, as ", error.what())}};
  }
  api::OpenDevice open{.kind = DeviceKind::cuda};
  if (automatic) {
    open.finding = "found";
    open.notices.push_back(concat("the model runs on the GPU that was found, ", gpu->name(),
                                  "; --device cpu keeps it off"));
  }
  open.notices.insert(open.notices.end(), gpu->notices().begin(), gpu->notices().end());
  open.device = std::move(gpu);
  return open;
}

}  // namespace

EngineOptions api::choose_hardware(EngineOptions options) {
  check_ranges(options);
  options.isa = cpu::kernels_for(options.isa).isa;
  if (options.threads == 0) options.threads = system::usable_cores();
  return options;
}

api::OpenDevice api::open_device(const EngineOptions& options) {
  OpenDevice open = open_gpu(options);
  if (!open.device) {
    if (options.quant == Quant::bf16) {
      fail(
          ErrorKind::resources,
          "--quant bf16 is a GPU's route; on a CPU, --quant none keeps 16-bit weights as they are");
    }
    open.device = cpu::make_device(cpu_kernels(options),
                                   cpu::ThreadPool::make(options.threads, options.shared));
  }
  if (options.profile) open.device = std::make_unique<ops::TimedDevice>(std::move(open.device));
  return open;
}

Ceilings measure_ceilings(const EngineOptions& options) {
  const EngineOptions chosen = api::choose_hardware(options);
  if (const auto open = open_gpu(chosen); open.device) {
    return static_cast<cuda::Device&>(*open.device).measure_ceilings();
  }
  return cpu::measure_ceilings(cpu_kernels(chosen), chosen.threads);
}

}  // namespace weir
