#include "cuda/pager.h"

#include <algorithm>

#include "base/integers.h"

namespace weir::cuda {

std::byte* Pager::reserve(std::size_t bytes) {
  // Each mapping costs calls to the driver, so a large reservation has fewer and larger ones.
  const std::size_t granule = gpu_.granule() * (bytes > 512 * gpu_.granule() ? 4 : 1);
  const std::size_t count = divide_up(bytes, granule);
  std::byte* base = gpu_.reserve(count * granule);
  reservations_[base] = {granule, std::vector<Granule>(count)};
  return base;
}

void Pager::release(std::byte* base) noexcept {
  queue_.drain();
  const auto node = reservations_.extract(base);
  const std::size_t size = node.mapped().granule_bytes;
  std::size_t at = 0;
  for (const Granule& granule : node.mapped().granules) {
    if (granule.mapped) gpu_.api().unmap(base + at, size);
    at += size;
  }
  gpu_.api().unreserve(base, at);
}

template <class Visit>
void Pager::for_granules(const void* memory, std::size_t bytes, const Visit& visit) {
  auto found = reservations_.upper_bound(static_cast<const std::byte*>(memory));
  if (found == reservations_.begin() || bytes == 0) return;
  auto& [base, reservation] = *--found;
  const std::size_t size = reservation.granule_bytes;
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
                 make_room(reservation.granule_bytes);
                 gpu_.map(address, reservation.granule_bytes);
                 granule.mapped = true;
                 if (!granule.spilled) return;
                 queue_.upload_pinned(granule.spilled.get(), address, reservation.granule_bytes);
                 queue_.finish();
                 granule.spilled.reset();
               });
}

void Pager::discard(const void* memory, std::size_t bytes) {
  for_granules(memory, bytes,
               [&](Reservation& reservation, Granule& granule, std::byte* address,
                   std::size_t first, std::size_t end) {
                 granule.revive(first, end);
                 granule.discarded.emplace_back(first, end);
                 std::size_t total = 0;
                 for (const auto& [from, to] : granule.discarded) total += to - from;
                 if (total < reservation.granule_bytes) return;
                 granule.spilled.reset();
                 if (granule.mapped) unmap(granule, address, reservation.granule_bytes);
               });
}

std::size_t Pager::movable_bytes() const {
  std::size_t bytes = 0;
  for (const auto& [base, reservation] : reservations_) {
    if (!reservation.holds_states) continue;
    bytes += reservation.granule_bytes *
             std::ranges::count(reservation.granules, true, &Granule::mapped);
  }
  return bytes;
}

void Pager::make_room(std::size_t bytes) {
  while (gpu_.free_memory() < bytes + driver_headroom && spill_oldest()) {
  }
}

bool Pager::spill_oldest() {
  Granule* oldest = nullptr;
  std::byte* address = nullptr;
  std::size_t bytes = 0;
  for (auto& [base, reservation] : reservations_) {
    if (!reservation.holds_states) continue;
    for (Granule& granule : reservation.granules) {
      if (!granule.mapped || granule.last_use >= (oldest ? oldest->last_use : clock_)) continue;
      oldest = &granule;
      bytes = reservation.granule_bytes;
      address = const_cast<std::byte*>(base) + (oldest - reservation.granules.data()) * bytes;
    }
  }
  if (!oldest) return false;
  oldest->spilled = allocate_pinned(gpu_, bytes);
  queue_.download_pinned(address, oldest->spilled.get(), bytes);
  unmap(*oldest, address, bytes);
  return true;
}

void Pager::unmap(Granule& granule, std::byte* address, std::size_t bytes) {
  queue_.finish();
  granule.mapped = false;
  gpu_.check(gpu_.api().unmap(address, bytes));
}

}  // namespace weir::cuda
