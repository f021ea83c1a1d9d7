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
  auto reservation = reservations_.extract(base);
  for (Granule& granule : reservation.mapped().granules) drop_spilled(granule);
  const std::size_t bytes = reservation.mapped().granules.size() * gpu_.granule();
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
  std::size_t missing = 0;
  for_granules(memory, bytes,
               [&](Reservation& reservation, Granule& granule, std::byte*, std::size_t first,
                   std::size_t end) {
                 reservation.holds_states |= is_state;
                 granule.last_use = clock_;
                 granule.revive(first, end);
                 missing += !granule.mapped;
               });
  if (missing == 0) return;
  while (!pool_.has_room_for(missing) && spill_oldest(missing)) {
  }
  // Neighbours are mapped together.
  const std::size_t size = gpu_.granule();
  std::vector<Granule*> run;
  std::byte* first = nullptr;
  const auto map_run = [&] {
    if (!run.empty()) pool_.map(first, run.size() * size);
    for (Granule* granule : std::exchange(run, {})) {
      granule->mapped = true;
      if (granule->spilled) queue_.upload_pinned(granule->spilled, first, size);
      drop_spilled(*granule);  // Whatever next writes there is queued behind the upload.
      first += size;
    }
  };
  for_granules(memory, bytes, [&](Reservation&, Granule& granule, std::byte* address, auto...) {
    if (granule.mapped) return map_run();
    if (run.empty()) first = address;
    run.push_back(&granule);
  });
  map_run();
}

void Pager::touch_states(ops::Store states, const ops::Segment& segment, std::size_t bytes) {
  for (const int slot : {segment.state_from, segment.state_to}) {
    if (slot != ops::no_slot) touch(states[slot], bytes, true);
  }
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
        drop_spilled(granule);
        if (granule.mapped) unmap(granule, address);
      });
}

/// The GPU is waited for once, for them all.
bool Pager::spill_oldest(std::size_t count) {
  std::vector<std::pair<Granule*, std::byte*>> states;
  for (auto& [base, reservation] : reservations_) {
    for (std::size_t i = 0; reservation.holds_states && i < reservation.granules.size(); ++i) {
      Granule& granule = reservation.granules[i];
      if (!granule.mapped || granule.last_use == clock_) continue;
      states.emplace_back(&granule, const_cast<std::byte*>(base) + i * gpu_.granule());
    }
  }
  count = std::min(count, states.size());
  std::ranges::partial_sort(states, states.begin() + count, {},
                            [](const auto& it) { return it.first->last_use; });
  states.resize(count);
  pin(count);
  for (const auto& [granule, address] : states) {
    granule->spilled = spare_pinned_.back();
    spare_pinned_.pop_back();
    queue_.download_pinned(address, granule->spilled, gpu_.granule());
  }
  for (const auto& [granule, address] : states) unmap(*granule, address);
  return count > 0;
}

void Pager::pin(std::size_t count) {
  constexpr std::size_t slab = 32;  // Granules.
  while (spare_pinned_.size() < count) {
    std::byte* first = pinned_.emplace_back(allocate_pinned(gpu_, slab * gpu_.granule())).get();
    for (std::size_t i = 0; i < slab; ++i) spare_pinned_.push_back(first + i * gpu_.granule());
  }
}

void Pager::drop_spilled(Granule& granule) {
  if (granule.spilled) spare_pinned_.push_back(std::exchange(granule.spilled, nullptr));
}

void Pager::unmap(Granule& granule, std::byte* address) {
  queue_.finish();
  granule.mapped = false;
  pool_.unmap(address, gpu_.granule());
}

}  // namespace weir::cuda
