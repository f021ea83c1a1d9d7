#include "cuda/pager.h"

#include <algorithm>

#include "base/integers.h"

namespace weir::cuda {

void Pager::claim(std::size_t bytes) {
  constexpr std::size_t part_used = 8;  // Granules, at the ends of what is in use.
  pool_.claim(bytes + part_used * gpu_.granule());
}

std::byte* Pager::reserve(std::size_t bytes) {
  const std::size_t count = divide_up(bytes, gpu_.granule());
  std::byte* base = gpu_.reserve(count * gpu_.granule());
  reservations_[base] = {std::vector<Granule>(count)};
  return base;
}

void Pager::release(std::byte* base) noexcept {
  queue_.drain();
  const std::size_t bytes = reservations_.extract(base).mapped().granules.size() * gpu_.granule();
  pool_.unmap(base, bytes);
  gpu_.api().unreserve(base, bytes);
}

template <class Visit>
void Pager::for_granules(const void* memory, std::size_t bytes, const Visit& visit) {
  auto found = reservations_.upper_bound(static_cast<const std::byte*>(memory));
  if (found == reservations_.begin() || bytes == 0) return;
  auto& [base, reservation] = *--found;
  const std::size_t size = gpu_.granule();
  const std::size_t first = static_cast<const std::byte*>(memory) - base;
  const std::size_t end = std::min(first + bytes, size * reservation.granules.size());
  for (std::size_t at = first / size * size; at < end; at += size) {
    visit(reservation, reservation.granules[at / size], const_cast<std::byte*>(base) + at,
          std::max(first, at) - at, std::min(end - at, size));
  }
}

void Pager::Granule::revive(std::size_t first, std::size_t end) {
  std::erase_if(discarded, [&](const auto& it) { return it.first < end && first < it.second; });
}

void Pager::touch(const void* memory, std::size_t bytes, bool is_state) {
  for_granules(memory, bytes,
               [&](Reservation& reservation, Granule& granule, std::byte* address,
                   std::size_t first, std::size_t end) {
                 reservation.holds_states |= is_state;
                 granule.last_use = clock_;
                 granule.revive(first, end);
                 if (granule.mapped) return;
                 while (pool_.is_empty() && spill_oldest()) {
                 }
                 pool_.map(address);
                 granule.mapped = true;
                 if (!granule.spilled) return;
                 queue_.upload_pinned(granule.spilled.get(), address, gpu_.granule());
                 queue_.finish();
                 granule.spilled.reset();
               });
}

void Pager::discard(const void* memory, std::size_t bytes) {
  for_granules(
      memory, bytes,
      [&](Reservation&, Granule& granule, std::byte* address, std::size_t first, std::size_t end) {
        granule.revive(first, end);
        granule.discarded.emplace_back(first, end);
        std::size_t total = 0;
        for (const auto& [from, to] : granule.discarded) total += to - from;
        if (total < gpu_.granule()) return;
        granule.spilled.reset();
        if (granule.mapped) unmap(granule, address);
      });
}

bool Pager::spill_oldest() {
  Granule* oldest = nullptr;
  std::byte* address = nullptr;
  const std::size_t bytes = gpu_.granule();
  for (auto& [base, reservation] : reservations_) {
    if (!reservation.holds_states) continue;
    for (Granule& granule : reservation.granules) {
      if (!granule.mapped || granule.last_use >= (oldest ? oldest->last_use : clock_)) continue;
      oldest = &granule;
      address = const_cast<std::byte*>(base) + (oldest - reservation.granules.data()) * bytes;
    }
  }
  if (!oldest) return false;
  oldest->spilled = allocate_pinned(gpu_, bytes);
  queue_.download_pinned(address, oldest->spilled.get(), bytes);
  unmap(*oldest, address);
  return true;
}

void Pager::unmap(Granule& granule, std::byte* address) {
  queue_.finish();
  granule.mapped = false;
  pool_.unmap(address, gpu_.granule());
}

}  // namespace weir::cuda
