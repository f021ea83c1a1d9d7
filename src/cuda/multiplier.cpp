#include "cuda/multiplier.h"

#include <algorithm>
#include <bit>

#include "cuda/encoder.h"

namespace weir::cuda {
namespace {

/// For each expert: from here on the wide kernel should win, by a count of instructions.
constexpr int wide_visits = 32;

/// Shared memory for a narrow thread block's rings, so that three fit an H100's multiprocessor.
constexpr int narrow_ring_bytes = 75 << 10;

/// Gives each target its bands, of this many panels.
void cut_bands(ProductArgs& args, int panels) {
  Schedule& schedule = args.schedule;
  schedule.bands = 0;
  for (Target& target : std::span(args.targets, schedule.target_count)) {
    target.first_band = schedule.bands;
    schedule.bands += divide_up(target.out.width, panels * panel_rows);
  }
}

/// Without experts, the tokens are cut into runs of this length. Returns the number of tasks.
std::int64_t cut_runs(ProductArgs& args, int length) {
  Schedule& schedule = args.schedule;
  if (!schedule.runs) {
    schedule.run_length = length;
    schedule.run_count = divide_up(args.targets[0].out.count, length);
  }
  return std::int64_t{schedule.bands} * schedule.run_count;
}

/// Likewise, for a narrow kernel, whose rings may take about `room`. The team decides the order of
/// the sums, so it depends on the columns alone.
std::int64_t cut_narrow(ProductArgs& args, int tokens, int blocks, int staged_bytes, int room) {
  Schedule& schedule = args.schedule;
  schedule.panel_warps = std::clamp<int>(std::bit_floor<unsigned>(blocks), 1, product_warps);
  const bool two_slots = blocks > schedule.panel_warps && 2 * staged_bytes * product_warps <= room;
  schedule.slot_bytes = staged_bytes;
  schedule.ring_bytes =
      std::max<int>((two_slots ? 2 : 1) * staged_bytes, tokens * sizeof(NarrowResults));
  cut_bands(args, product_warps / schedule.panel_warps);
  return cut_runs(args, tokens);
}

int fused_row_start(bool turns) { return round_up(encode_shared_bytes(turns), 32); }

bool overlap(const ops::Rows& a, const ops::Rows& b) {
  return std::less()(a.data, b[b.count]) && std::less()(b.data, a[a.count]);
}

bool is_aligned(const ops::Rows& rows, std::size_t bytes) {
  return (reinterpret_cast<std::uintptr_t>(rows.data) | rows.width * sizeof(float)) % bytes == 0;
}

Cublas::Shape library_shape(const Product& product, int tokens) {
  return {product.out.width, product.matrices.blocks * block_columns, tokens};
}

}  // namespace

bool Multiplier::suits_warpgroups(const Matrices& matrices) const {
  return warpgroups_ && is_quantised(matrices.last) && !matrices.is_turned &&
         lines_shared_bytes(matrices.blocks) <= sm90_shared_bytes;
}

Route Multiplier::route(const Product& product, int length) const {
  const Matrices& matrices = product.matrices;
  if (length <= ops::brief_rows || matrices.last == Arithmetic::split) return Route::narrow;
  if (suits_warpgroups(matrices) && is_aligned(product.out, sizeof(Floats<2>)))
    return Route::warpgroup;
  if (matrices.last == Arithmetic::bf16 && library_ &&
      is_aligned(product.out, Cublas::out_alignment) &&
      library_->has_kernel(library_shape(product, length))) {
    return Route::library;
  }
  // The wide kernel has few thread blocks, so it may leave most of the GPU idle.
  const std::int64_t bands = divide_up(product.out.width, product_warps * panel_rows);
  return 2 * bands * divide_up(length, wide_tokens) >= multiprocessors_ ? Route::wide
                                                                        : Route::narrow;
}

Route Multiplier::route_experts(std::span<const Matrices, 3> roles, int length,
                                int visits_each) const {
  const auto all = [&](const auto& holds) { return std::ranges::all_of(roles, holds); };
  if (length <= ops::brief_rows) return Route::narrow;
  if (all([&](const Matrices& role) {
        return suits_warpgroups(role) && role.rows % combine_columns == 0;
      })) {
    return Route::warpgroup;
  }
  const bool has_wide = all([](const Matrices& role) { return role.last != Arithmetic::split; });
  return has_wide && visits_each >= wide_visits ? Route::wide : Route::narrow;
}

int Multiplier::run_length(Route route, int visits_each) {
  if (route == Route::wide) return wide_tokens;
  const auto& sizes = route == Route::narrow ? narrow_tokens : warpgroup_tokens;
  const int size = sizes[4 * visits_each > 3 * sizes[0] ? 1 : 0];
  return route == Route::narrow ? size : size - 8;  // A run's lines may start up to 7 early.
}

/// One thread block may write its results while another still reads the rows.
bool Multiplier::fuses(const Activations& from, std::span<const Product> products,
                       const Routing& routing) const {
  if (!fuses_ || (routing.runs ? routing.run_length : from.count) != 1) return false;
  Matrices most;
  for (const Product& product : products) {
    if (product.route != Route::narrow || overlap(product.out, from.x)) return false;
    most.is_turned |= product.matrices.is_turned;
    most.row_bytes = std::max(most.row_bytes, product.matrices.row_bytes);
    most.staged_bytes = std::max(most.staged_bytes, product.matrices.staged_bytes);
  }
  const int least_ring = std::max<int>(most.staged_bytes, narrow_tokens[0] * sizeof(NarrowResults));
  return fused_row_start(most.is_turned) + most.row_bytes + product_warps * least_ring <=
         portable_shared_bytes;
}

/// Small matrices go first. Each of their few thread blocks takes long.
void Multiplier::multiply(std::span<const Product> products, const Routing& routing,
                          const Activations* fused) {
  order_.clear();
  for (const Product& product : products) order_.push_back(&product);
  std::ranges::sort(order_, {},
                    [](const Product* it) { return std::tuple(it->route, it->out.width, it); });
  for (std::span<const Product* const> rest = order_; !rest.empty();) {
    const Product& first = *rest[0];
    std::size_t count = 1;
    if (first.route == Route::library) {
      library_->multiply(library_shape(first, first.out.count), first.matrices.first->weights.data,
                         first.inputs, first.out.data, first.add);
    } else {
      const std::size_t most = std::min<std::size_t>(rest.size(), max_targets);
      while (count < most && rest[count]->route == first.route) ++count;
      launch(rest.first(count), routing, fused);
    }
    rest = rest.subspan(count);
  }
}

void Multiplier::launch(std::span<const Product* const> products, const Routing& routing,
                        const Activations* fused) {
  ProductArgs args{{.runs = routing.runs,
                    .visits = routing.visits,
                    .routed_earlier = routing.settled,
                    .run_count = routing.run_count,
                    .run_length = routing.run_length}};
  int blocks = 0;
  int staged_bytes = 0;
  for (const Product* product : products) {
    const Matrices& matrices = product->matrices;
    blocks = std::max(blocks, matrices.blocks);
    staged_bytes = std::max(staged_bytes, matrices.staged_bytes);
    args.targets[args.schedule.target_count++] = {.weights = matrices.first->weights,
                                                  .experts = matrices.table,
                                                  .inputs = product->inputs,
                                                  .input_scales = product->input_scales,
                                                  .row_bytes = matrices.row_bytes,
                                                  .out = product->out,
                                                  .add = product->add,
                                                  .halved = product->halved};
  }
  if (fused) return launch_fused({args, *fused}, products, blocks, staged_bytes);
  const Route route = products[0]->route;
  if (route == Route::narrow) return launch_narrow(args, blocks, staged_bytes);
  if (route == Route::warpgroup) return launch_warpgroups(args, staged_bytes);
  cut_bands(args, product_warps);
  const std::int64_t tasks = cut_runs(args, wide_tokens);
  context_.queue.launch(kernel::wide, tasks, args);
}

void Multiplier::launch_narrow(ProductArgs args, int blocks, int staged_bytes) {
  const Schedule& schedule = args.schedule;
  const int longest = schedule.runs ? schedule.run_length : args.targets[0].out.count;
  const bool few = longest <= narrow_tokens[0];
  const std::int64_t tasks =
      cut_narrow(args, narrow_tokens[few ? 0 : 1], blocks, staged_bytes, narrow_ring_bytes);
  context_.queue.launch(few ? kernel::narrow_8 : kernel::narrow_32, tasks, args,
                        product_warps * schedule.ring_bytes);
}

void Multiplier::launch_fused(FusedArgs args, std::span<const Product* const> products, int blocks,
                              int staged_bytes) {
  int row_bytes = 0;
  for (Encoding* form = args.forms; const Product* product : products) {
    *form++ = encoding_of(*product);
    args.row_start = std::max(args.row_start, fused_row_start(product->matrices.is_turned));
    row_bytes = std::max(row_bytes, product->matrices.row_bytes);
  }
  args.ring_start = args.row_start + row_bytes;
  const std::int64_t tasks =
      cut_narrow(args.product, narrow_tokens[0], blocks, staged_bytes,
                 std::min(narrow_ring_bytes, portable_shared_bytes - args.ring_start));
  context_.queue.launch(kernel::narrow_fused, tasks, args,
                        args.ring_start + product_warps * args.product.schedule.ring_bytes);
}

/// Both sizes give the same bits. The larger is faster for each token, but its last round of tasks
/// may leave more of the GPU idle.
void Multiplier::launch_warpgroups(ProductArgs args, int staged_bytes) {
  Schedule& schedule = args.schedule;
  cut_bands(args, warpgroup_panels);
  constexpr int small_cost = 70;  // Per cent of a large task's. It is an estimate.
  const auto rounds = [&](int size) {
    return divide_up<std::int64_t>(cut_runs(args, warpgroup_tokens[size]), multiprocessors_);
  };
  const bool few = schedule.runs ? schedule.run_length <= warpgroup_tokens[0]
                                 : small_cost * rounds(0) < 100 * rounds(1);
  const std::int64_t tasks = cut_runs(args, warpgroup_tokens[few ? 0 : 1]);
  const int fixed = few ? sizeof(WarpgroupShared<warpgroup_tokens[0]>)
                        : sizeof(WarpgroupShared<warpgroup_tokens[1]>);
  schedule.slot_bytes = warpgroup_panels * staged_bytes;
  schedule.ring_bytes =
      std::min(max_slots, (sm90_shared_bytes - fixed) / schedule.slot_bytes) * schedule.slot_bytes;
  context_.queue.launch(few ? kernel::warpgroup_128 : kernel::warpgroup_256,
                        std::min<std::int64_t>(tasks, multiprocessors_), args,
                        fixed + schedule.ring_bytes);
}

}  // namespace weir::cuda
