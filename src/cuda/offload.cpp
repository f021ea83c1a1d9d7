#include "cuda/offload.h"

#include <algorithm>
#include <climits>
#include <utility>

#include "cpu/ops/expert_cache.h"
#include "cuda/norm.h"

namespace weir::cuda {
namespace {

constexpr float heat_tokens = 4096;  // About how long a use counts.

/// A move has the processor pack an expert from its file, so a step makes only a few, and only
/// where they clearly pay.
constexpr int most_moves(int tokens) { return 4 + tokens / 256; }
constexpr float least_gain = 1.5;

std::size_t share_of(const PackedMatrix* matrix) {
  return round_up(matrix->panel_bytes(), alignment);
}

void visit(ops::ExpertCache& cells, std::span<const int> uses, int tokens,
           const cpu::ExpertCache::Run& run) {
  static_cast<cpu::ExpertCache&>(cells).visit(uses, tokens, run);
}

}  // namespace

Offload::Offload(Link& link, std::span<const ops::FeedForward> routed, int cells, bool streamed)
    : link_(link), context_(link.context.shared_from_this()), cell_count_(cells) {
  for (const ops::FeedForward& expert : routed) {
    const auto [gate, up, down] = matrices_of(expert);
    cell_bytes_ = std::max(cell_bytes_, share_of(gate) + share_of(up) + share_of(down));
    experts_.push_back({expert, static_cast<int>(experts_.size())});
    on_cpu_.push_back({gate->twin.get(), up->twin.get(), down->twin.get()});
    up->offload = this;
  }
  const int away = static_cast<int>(routed.size()) - cells;
  if (cells > 0) cells_ = context_->allocate_in_heap(cells * cell_bytes_);
  if (streamed) {
    copies_ = allocate_pinned(context_->gpu, away * cell_bytes_);
    link.stage.room(away * cell_bytes_);
  }
  for (const Expert& expert : experts_) {
    if (!is_away(expert)) bind(expert, cells_.get() + offset(expert));
    std::size_t at = offset(expert);
    for (const PackedMatrix* matrix : matrices_of(expert.on_gpu)) {
      if (!is_away(expert)) link.packer.write(*matrix->deferred, *matrix, 0);
      if (is_away(expert) && streamed) link.packer.write_to_host(*matrix, copies_.get() + at);
      at += share_of(matrix);
    }
  }
  cpu_cells_ = link.cpu.cache_experts(on_cpu_, away, false);
  hold_away();
}

Offload::~Offload() { context_->queue.drain(); }

std::size_t Offload::offset(const Expert& expert) const {
  return (expert.place - (is_away(expert) ? cell_count_ : 0)) * cell_bytes_;
}

/// `memory` is null if it is not on the GPU.
void Offload::bind(const Expert& expert, std::byte* memory) {
  for (const PackedMatrix* matrix : matrices_of(expert.on_gpu)) {
    matrix->weights.data = memory;
    if (memory) memory += share_of(matrix);
  }
}

void Offload::bring(const Expert& expert) {
  std::byte* const to = link_.stage.room(0) + offset(expert);
  context_->queue.upload_pinned(copies_.get() + offset(expert), to, cell_bytes_);
  bind(expert, to);
}

/// Starts the rows, after their norm, and the choices on their way to the host.
void Offload::fetch(const Activations& from, std::span<const Choice> choices) {
  Queue& queue = context_->queue;
  ops::Rows x = from.x;
  const std::size_t bytes = sizeof(float) * x.count * x.width;
  if (const std::size_t all = bytes + choices.size_bytes(); all > link_.mail_bytes) {
    queue.finish();
    link_.mail = allocate_pinned(context_->gpu, 2 * all);
    link_.mail_bytes = 2 * all;
  }
  if (from.norm.weights) {
    x.data = reinterpret_cast<float*>(link_.normed.room(bytes));
    normalise(queue, {from.x, from.norm}, x);
  }
  std::byte* const mail = link_.mail.get();
  if (bytes > 0) queue.download_pinned(reinterpret_cast<const std::byte*>(x.data), mail, bytes);
  if (!choices.empty())
    queue.download_pinned(std::as_bytes(choices).data(), mail + bytes, choices.size_bytes());
  queue.mark();
  rows_ = {reinterpret_cast<float*>(mail), x.count, x.width};
  choices_ = {reinterpret_cast<const Choice*>(mail + bytes), choices.size()};
}

void Offload::run_dense(const Activations& from, ops::Rows residual) {
  fetch(from, {});
  std::vector<float> sums(std::size_t{1} * residual.count * residual.width);
  auto* const on_gpu = reinterpret_cast<std::byte*>(residual.data);
  context_->queue.download(on_gpu, std::as_writable_bytes(std::span(sums)));
  link_.cpu.feed_forward({rows_}, on_cpu_[0], {sums.data(), residual.count, residual.width});
  context_->queue.upload(std::as_bytes(std::span(sums)), on_gpu);
}

void Offload::begin(const Activations& from, std::span<const Choice> choices, int length,
                    const ExpertTable& table) {
  is_staged_ = streams(length);
  is_table_stale_ |= is_staged_;
  fetch(is_staged_ ? Activations{.x = {.count = from.count}} : from, choices);
  if (!is_table_stale_) return;
  if (is_staged_) count_uses();
  for (std::size_t i = 0; i < experts_.size(); ++i) {
    const Expert& expert = experts_[i];
    bind(expert, is_away(expert) ? nullptr : cells_.get() + offset(expert));
    if (is_staged_ && away_uses_[i] > 0) bring(expert);
  }
  table.upload(context_->queue);
  is_table_stale_ = is_staged_;
}

void Offload::end(ops::Rows outputs) {
  if (is_staged_) return promote();
  count_uses();
  run_away(outputs);
}

void Offload::count_uses() {
  context_->queue.await_mark();
  const float kept = heat_tokens / (heat_tokens + static_cast<float>(rows_.count));
  for (Expert& expert : experts_) expert.heat = expert.heat < 1e-6F ? 0 : expert.heat * kept;
  away_uses_.assign(experts_.size(), 0);
  for (const Choice& choice : choices_) {
    if (choice.expert >= std::ssize(experts_)) continue;  // The shared one.
    ++experts_[choice.expert].heat;
    away_uses_[choice.expert] += is_away(experts_[choice.expert]);
  }
}

/// An expert's visits are consecutive, so its results go back in one copy.
void Offload::run_away(ops::Rows outputs) {
  const std::size_t per_token = choices_.size() / rows_.count;
  std::vector<int> first_visits(experts_.size() + 1, INT_MAX);
  std::vector<int> tokens(choices_.size());
  for (std::size_t i = 0; i < choices_.size(); ++i) {
    const Choice& choice = choices_[i];
    first_visits[choice.expert] = std::min(first_visits[choice.expert], choice.visit);
    tokens[choice.visit] = static_cast<int>(i / per_token);
  }
  std::vector<float> inputs, sums;
  visit(*cpu_cells_, away_uses_, rows_.count, [&](std::span<const int> experts) {
    for (const int expert : experts) {
      const int count = away_uses_[expert];
      inputs.clear();
      for (const int token : std::span(tokens).subspan(first_visits[expert], count))
        inputs.insert(inputs.end(), rows_[token], rows_[token + 1]);
      sums.assign(std::size_t{1} * count * outputs.width, 0);
      link_.cpu.feed_forward({{inputs.data(), count, rows_.width}}, on_cpu_[expert],
                             {sums.data(), count, outputs.width});
      context_->queue.upload(std::as_bytes(std::span(sums)),
                             reinterpret_cast<std::byte*>(outputs[first_visits[expert]]));
    }
  });
}

/// The hottest experts on the stage change places with the coldest in the cells. The next `begin`
/// tells the table.
void Offload::promote() {
  std::vector<Expert*> rising, falling;
  for (std::size_t i = 0; i < experts_.size(); ++i) {
    if (away_uses_[i] > 0) rising.push_back(&experts_[i]);
    if (!is_away(experts_[i])) falling.push_back(&experts_[i]);
  }
  std::ranges::stable_sort(rising, std::greater(), &Expert::heat);
  std::ranges::stable_sort(falling, {}, &Expert::heat);
  const auto most = std::min<std::ptrdiff_t>(std::min(std::ssize(rising), std::ssize(falling)),
                                             most_moves(rows_.count));
  int moves = 0;
  for (; moves < most && rising[moves]->heat > least_gain * falling[moves]->heat + 1; ++moves) {
    std::byte* const cell = cells_.get() + offset(*falling[moves]);
    const std::size_t away = offset(*rising[moves]);
    context_->queue.download_pinned(cell, copies_.get() + away, cell_bytes_);
    context_->queue.launch(kernel::copy, divide_up(cell_bytes_, copy_piece),
                           {link_.stage.room(0) + away, cell, cell_bytes_});
    std::swap(rising[moves]->place, falling[moves]->place);
  }
  if (moves > 0) hold_away();
}

/// A step of endless length makes the processor's cells forget all other experts.
void Offload::hold_away() {
  std::vector<int> uses(experts_.size());
  for (std::size_t i = 0; i < uses.size(); ++i) uses[i] = is_away(experts_[i]);
  visit(*cpu_cells_, uses, INT_MAX, [](std::span<const int>) {});
}

}  // namespace weir::cuda
