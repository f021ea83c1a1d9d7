#include "os/system.h"

#include "base/error.h"

namespace weir::system {

void fail_to_reserve(std::size_t bytes, std::string_view cause, std::string_view way_out) {
  fail(ErrorKind::resources, "cannot reserve ", format_bytes(bytes), " of memory: ", cause, "; ",
       way_out);
}

std::shared_ptr<std::byte> reserve_pages(std::size_t bytes, int node) {
  std::shared_ptr<std::byte> memory = reserve_addresses(bytes, node);
  commit_pages(memory.get(), bytes);
  return memory;
}

bool is_stack_short() {
  thread_local const std::uintptr_t end = stack_end();
  return reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0)) - end < 96 << 10;
}

}  // namespace weir::system
