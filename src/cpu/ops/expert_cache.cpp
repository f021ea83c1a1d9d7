#include "cpu/ops/expert_cache.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace weir::cpu {
namespace {

constexpr float remembered_tokens = 128;

}  // namespace

ExpertCache::ExpertCache(Context& context, std::span<PanelRoom> rooms,
                         std::span<const ops::FeedForward> routed, int cells)
    : context_(context), rooms_(rooms), tenants_(cells, -1) {
  for (const auto& [gate, up, down] : routed) {
    experts_.push_back({{&packed(*gate), &packed(*up), &packed(*down)}});
    cell_bytes_ =
        std::max(cell_bytes_, packed(*gate).bytes() + packed(*up).bytes() + packed(*down).bytes());
  }
  memory_ = system::reserve_pages(cells * cell_bytes_);
}

void ExpertCache::visit(std::span<const int> uses, int tokens, const Run& run) {
  const float kept = remembered_tokens / (remembered_tokens + static_cast<float>(tokens));
  std::vector<int> held, missing;
  for (int i = 0; i < std::ssize(experts_); ++i) {
    const float heat = experts_[i].heat * kept + static_cast<float>(uses[i]);
    experts_[i].heat = heat < 1e-6F ? 0 : heat;
    if (uses[i] > 0) (experts_[i].cell >= 0 ? held : missing).push_back(i);
  }
  // The hottest come last, and so stay.
  std::ranges::stable_sort(missing, {}, [&](int i) { return experts_[i].heat; });

  const std::size_t most = std::min<std::size_t>(tenants_.size(), ops::ExpertCache::wave);
  const auto wave_of = [most](std::span<const int> left) {
    return left.first(std::min(most, left.size()));
  };
  std::span<const int> left = missing;
  expect(wave_of(left));
  run(held);
  while (!left.empty()) {
    const std::span next = wave_of(left);
    left = left.subspan(next.size());
    expect(wave_of(left));
    load(next);
    run(next);
  }
}

void ExpertCache::expect(std::span<const int> experts) const {
  context_.pool.run(static_cast<int>(experts.size()), [&](int i, int) {
    for (const PackedMatrix* matrix : experts_[experts[i]].matrices) {
      matrix->deferred->expect(0, matrix->rows);
    }
  });
}

/// If a read fails, the cells are left empty.
void ExpertCache::load(std::span<const int> experts) {
  std::vector<int> cells(tenants_.size());
  std::iota(cells.begin(), cells.end(), 0);
  std::ranges::partial_sort(cells, cells.begin() + std::ssize(experts), {}, [&](int cell) {
    return tenants_[cell] < 0 ? -1 : experts_[tenants_[cell]].heat;
  });
  std::vector<std::pair<const PackedMatrix*, int>> panels;
  for (std::size_t i = 0; i < experts.size(); ++i) {
    if (const int old = std::exchange(tenants_[cells[i]], -1); old >= 0) experts_[old].cell = -1;
    assign(experts_[experts[i]], cells[i]);
    for (const PackedMatrix* matrix : experts_[experts[i]].matrices) {
      for (int panel = 0; panel < matrix->panels(); ++panel) panels.emplace_back(matrix, panel);
    }
  }
  context_.pool.run(static_cast<int>(panels.size()), [&](int task, int thread) {
    const auto [matrix, panel] = panels[task];
    matrix->layout->pack(context_.kernels, *matrix->deferred, panel * panel_rows,
                         matrix->panel(panel), rooms_[thread]);
  });
  for (std::size_t i = 0; i < experts.size(); ++i) {
    tenants_[cells[i]] = experts[i];
    experts_[experts[i]].cell = cells[i];
  }
}

void ExpertCache::assign(const Expert& expert, int cell) const {
  std::byte* next = memory_.get() + cell * cell_bytes_;
  for (const PackedMatrix* matrix : expert.matrices) {
    matrix->lay_out(context_.pool.topology(), [&](std::size_t, std::size_t bytes) {
      return std::shared_ptr<std::byte>(memory_, std::exchange(next, next + bytes));
    });
  }
}

}  // namespace weir::cpu
