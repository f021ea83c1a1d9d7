#pragma once

#include <memory>

#include "cpu/kernels/kernels.h"
#include "cpu/runtime/thread_pool.h"
#include "ops/device.h"

namespace weir::cpu {

/// The operations on this processor. The results' bits depend on neither argument.
std::unique_ptr<ops::Device> make_device(const Kernels& kernels, int threads);

/// Likewise, on a pool that other devices may use too.
std::unique_ptr<ops::Device> make_device(const Kernels& kernels, std::shared_ptr<ThreadPool> pool);

/// Likewise, with the threads of any machine. ThreadPool says what a trace does.
std::unique_ptr<ops::Device> make_device(const Kernels& kernels, Topology topology,
                                         JobTrace* trace = nullptr);

}  // namespace weir::cpu
