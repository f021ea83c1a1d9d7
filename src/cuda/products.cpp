#include "cuda/products.h"

#include <algorithm>
#include <array>
#include <climits>

#include "cuda/offload.h"

namespace weir::cuda {

namespace {

/// The warpgroup kernels write rows in pairs.
constexpr int shared_gate_width = 2;

Offload* offload_of(const ops::Experts& weights) { return static_cast<Offload*>(weights.cache); }

/// Whether the GPU does all the work for a segment of this length.
bool is_whole(const Offload* offload, int length) { return !offload || offload->streams(length); }

}  // namespace

template <class Alike, class Take>
void Products::for_parts(const ops::Input& input, const Alike& alike, const Take& take) {
  Part part{0, 0, 1};
  const auto extend = [&](int end, int length) {
    const int next = part.first + part.count;
    if (end <= next) return;
    const bool joins = part.count > 0 && (std::max(length, part.length) <= ops::brief_rows ||
                                          alike(part.length, length));
    if (!joins && part.count > 0) take(part);
    part = joins ? Part{part.first, end - part.first, part.length} : Part{next, end - next, length};
  };
  for (const ops::Segment& segment : input.segments) {
    extend(segment.first_row, 1);
    extend(segment.first_row + segment.rows, segment.rows);
  }
  extend(input.x.count, 1);
  if (part.count > 0) take(part);
}

/// The library's bits depend on the number of rows, so it takes each segment by itself.
bool Products::are_alike(std::span<const Product> products, int length, int other) const {
  return std::ranges::all_of(products, [&](const Product& product) {
    const Route route = multiplier_.route(product, length);
    return route != Route::library && route == multiplier_.route(product, other);
  });
}

void Products::choose_routes(std::span<Product> products, int length) const {
  for (Product& product : products) product.route = multiplier_.route(product, length);
}

/// The encoder makes every form of the input before any output, which may overwrite it.
void Products::run(const Activations& from, std::span<Product> products, const Routing& routing) {
  const bool fuses = multiplier_.fuses(from, products, routing);
  if (!fuses) encoder_.encode(from, products);
  multiplier_.multiply(products, routing, fuses ? &from : nullptr);
}

void Products::project(const ops::Input& input, std::span<const ops::Projection> projections,
                       Before before) {
  products_.clear();
  ops::Input whole = input;
  for (const ops::Projection& to : projections) {
    products_.emplace_back(packed(to.weights), to.out, to.add);
    // One part's results would land on another's input.
    if (to.out.data == input.x.data && to.out.width != input.x.width) whole.segments = {};
  }
  for_parts(
      whole, [&](int a, int b) { return are_alike(products_, a, b); },
      [&](const Part& part) {
        for (std::size_t i = 0; i < projections.size(); ++i)
          products_[i].out = part.of(projections[i].out);
        choose_routes(products_, part.length);
        Activations from = part.of(input);
        from.bare_gates = before == Before::silu;
        if (from.bare_gates) from.gates = from.x.data;
        run(from, products_);
      });
}

void Products::feed_forward(const ops::Input& input, const ops::FeedForward& weights,
                            ops::Rows residual) {
  const int width = weights.up->rows;
  const std::size_t size = std::size_t{1} * residual.count * width;
  const auto memory = scratch_.take<float, float>(size, size);
  std::array<Product, 3> all = {{{packed(weights.gate), {std::get<0>(memory), 0, width}},
                                 {packed(weights.up), {std::get<1>(memory), 0, width}},
                                 {packed(weights.down), residual, true}}};
  Offload* const offload = packed(weights.up).offload;
  for_parts(
      input,
      [&](int a, int b) {
        return is_whole(offload, a) == is_whole(offload, b) && are_alike(all, a, b);
      },
      [&](const Part& part) {
        if (!is_whole(offload, part.length))
          return offload->run_dense(part.of(input), part.of(residual));
        if (offload) offload->bring_dense();
        all[0].out.count = all[1].out.count = part.count;
        all[2].out = part.of(residual);
        choose_routes(all, part.length);
        all[0].halved = all[1].halved =
            std::ranges::count(all, Route::warpgroup, &Product::route) == 3;
        run(part.of(input), std::span(all).first(2));
        run({.x = all[1].out,
             .gates = all[0].out.data,
             .count = part.count,
             .halved = all[1].halved},
            std::span(all).last(1));
      });
}

const ExpertTable& Products::table_of(const ops::Experts& weights) {
  std::shared_ptr<const ExpertTable>& kept = packed(weights.router).experts;
  if (!kept) kept = std::make_shared<ExpertTable>(context_, weights);
  return *kept;
}

/// The processor's results are f32s, and the warpgroup kernels' are not.
Route Products::route_experts(const ops::Experts& weights, int length) {
  const Route route = multiplier_.route_experts(table_of(weights).roles, length,
                                                length * weights.active / weights.router->rows);
  const bool is_shared = !is_whole(offload_of(weights), length);
  return is_shared && route == Route::warpgroup ? Route::wide : route;
}

void Products::mix_experts(const ops::Input& input, const ops::Experts& weights,
                           ops::Rows residual) {
  products_.clear();
  products_.emplace_back(packed(weights.router), ops::Rows{nullptr, 0, weights.router->rows});
  if (weights.shared_gate)
    products_.emplace_back(packed(weights.shared_gate), ops::Rows{nullptr, 0, shared_gate_width});
  for_parts(
      input,
      [&](int a, int b) {
        return is_whole(offload_of(weights), a) == is_whole(offload_of(weights), b) &&
               route_experts(weights, a) == route_experts(weights, b) && are_alike(products_, a, b);
      },
      [&](const Part& part) { mix_part(part.of(input), weights, part.of(residual), part.length); });
}

/// Only an Offload learns the routing. The host launches for the most runs that there could be.
void Products::mix_part(const Activations& from, const ops::Experts& weights, ops::Rows residual,
                        int length) {
  const ExpertTable& table = table_of(weights);
  const int tokens = from.count;
  const int routed = weights.router->rows;
  const int per_token = weights.active + (weights.shared_gate ? 1 : 0);
  const int visit_count = tokens * per_token;
  const Route route = route_experts(weights, length);
  const int run_length =
      tokens == 1 ? 1 : Multiplier::run_length(route, tokens * weights.active / routed);
  const int run_count = std::min(visit_count, routed + 1 + visit_count / run_length);

  const std::size_t count = visit_count;
  const int width = table.roles[1].rows;
  const auto [logits, shared_gates, choices, visits, runs, gates, ups, outputs] =
      scratch_.take<float, float, Choice, Visit, VisitRun, float, float, float>(
          std::size_t{1} * tokens * routed, tokens * shared_gate_width, count, count, run_count,
          count * width, count * width, count * residual.width);
  // Down, gate and up, and then those that steer.
  std::vector<Product> all = {{table.roles[2], {outputs, visit_count, residual.width}},
                              {table.roles[0], {gates, visit_count, width}},
                              {table.roles[1], {ups, visit_count, width}}};
  for (Product& product : all) {
    product.route = route;
    product.halved = route == Route::warpgroup;
  }
  all.insert(all.end(), products_.begin(), products_.end());
  const auto first_two = std::span(all).subspan(1, 2);
  const auto steering = std::span(all).subspan(3);
  steering[0].out = {logits, tokens, routed};
  if (weights.shared_gate) steering[1].out = {shared_gates, tokens, shared_gate_width};
  choose_routes(steering, length);

  // Where every expert reads the same blocks, they are made once for each token, with the router's.
  const bool by_token =
      !(tokens == 1 && multiplier_.fuses()) && route != Route::warpgroup &&
      table.roles[0].one_input && table.roles[1].one_input &&
      std::size_t{1} * tokens * std::max(table.roles[0].row_bytes, table.roles[1].row_bytes) <=
          UINT_MAX;
  if (by_token) {
    encoder_.encode(from, std::span(all).subspan(1));
    multiplier_.multiply(steering);
  } else {
    run(from, steering);
  }
  RouteArgs sorting{.logits = steering[0].out,
                    .shared_gates = weights.shared_gate ? steering[1].out : ops::Rows(),
                    .active = weights.active,
                    .renormalise = weights.renormalise,
                    .choose = true,
                    .sort = tokens <= route_warps,
                    .choices = choices,
                    .visits = visits,
                    .runs = runs,
                    .run_count = run_count,
                    .run_length = run_length,
                    .table = table.roles[0].table,
                    .table_bytes = table.bytes};
  context_.queue.launch(kernel::route, divide_up(tokens, route_warps), sorting);
  if (!sorting.sort) {
    sorting.choose = false;
    sorting.sort = true;
    context_.queue.launch(kernel::route, 1, sorting);
  }

  Offload* const offload = offload_of(weights);
  if (offload) offload->begin(from, {choices, count}, length, table);
  Routing routing{runs, run_count, run_length};
  if (by_token) {
    routing.visits = visits;
    multiplier_.multiply(first_two, routing);
  } else {
    run({.x = from.x,
         .norm = from.norm,
         .visits = visits,
         .count = visit_count,
         .x_by_token = true},
        first_two, routing);
  }
  const Product& up = first_two[1];
  run({.x = up.out, .gates = gates, .visits = visits, .count = visit_count, .halved = up.halved},
      std::span(all).first(1), {runs, run_count, run_length, nullptr, true});
  if (offload) offload->end(all[0].out);
  context_.queue.launch(
      kernel::combine,
      std::int64_t{tokens} * divide_up(residual.width, combine_columns * row_threads),
      {all[0].out, all[0].halved, choices, per_token, residual});
}

}  // namespace weir::cuda
