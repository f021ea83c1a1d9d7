#include "ops/device.h"

#include <algorithm>
#include <stdexcept>
#include <vector>

namespace weir::ops {
namespace {

[[noreturn]] void lacks(const char* what) {
  throw std::logic_error(std::string("this device has no ") + what);
}

}  // namespace

Device::~Device() = default;

std::unique_ptr<Matrix> Device::defer(const Source&, WeightFormat) { lacks("experts on disk"); }
std::unique_ptr<ExpertCache> Device::cache_experts(std::span<const FeedForward>, int) {
  lacks("experts on disk");
}
void Device::read_streams(const StreamRead&) { lacks("hyper-connections"); }
void Device::write_streams(const StreamWrite&) { lacks("hyper-connections"); }
void Device::inject_ngrams(const Batch&, const NgramInjection&) { lacks("n-gram embeddings"); }

void Device::read_memory(std::span<const std::byte> memory, const Reader& read) {
  constexpr std::size_t most = 1 << 18;
  std::vector<std::byte> piece;
  for (std::size_t at = 0; at < memory.size(); at += most) {
    piece.resize(std::min(most, memory.size() - at));
    download(memory.data() + at, piece);
    read(piece);
  }
}

}  // namespace weir::ops
