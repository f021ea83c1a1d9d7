#include "ops/device.h"

namespace weir::ops {

Device::~Device() = default;

}  // namespace weir::ops
