#include "cuda/products.h"

#include <algorithm>
#include <array>
#include <bitset>

#include "base/error.h"

namespace weir::cuda {

/// The gate, up and down matrices of every expert, and the most that any of each needs.
struct ExpertTable {
  struct Role {
    const Weights* weights = nullptr;
    std::bitset<arithmetics> arithmetic;
    int rows = 0;
    int columns = 0;
    int row_bytes = 0;
  };

  std::array<Role, 3> roles;
  bool one_input = true;  ///< Each expert's gate and up read their input in the same form.
  std::shared_ptr<std::byte> memory;
};

namespace {

constexpr Kernel<ProductArgs> narrow_kernels[] = {kernel::narrow_int8, kernel::narrow_f16,
                                                  kernel::narrow_bf16, kernel::narrow_split};
constexpr Kernel<ProductArgs> wide_kernels[] = {kernel::wide_int8, kernel::wide_f16,
                                                kernel::wide_bf16};

/// A wide thread block is taken to cost as much as this many panels of a narrow one. That comes
/// from counting instructions and bytes, not from a measurement.
constexpr int wide_cost = 18;
/// For each expert: where the same count makes the wide kernels win.
constexpr int wide_visits = 32;

int panels_of(const Target& target) { return divide_up(target.out.width, panel_rows); }

}  // namespace

void Products::use(Cublas& library, AutotuneCache* autotune) {
  prompts_.emplace(context_, encoded_, library, autotune, [this](const auto& product) {
    project_on_kernels(product.input, {&product.to, 1}, product.gates);
  });
}

void Products::project(const ops::Input& input, std::span<const ops::Projection> projections,
                       const float* gates) {
  const auto overwrites = [&](const ops::Projection& to) { return to.out.data == input.x.data; };
  if (!prompts_ || std::ranges::any_of(projections, overwrites)) {
    return project_on_kernels(input, projections, gates);
  }
  untaken_.clear();
  for (const ops::Projection& to : projections) {
    if (!prompts_->take({input, gates, to})) untaken_.push_back(to);
  }
  project_on_kernels(input, untaken_, gates);
}

void Products::project_on_kernels(const ops::Input& input,
                                  std::span<const ops::Projection> projections,
                                  const float* gates) {
  const int tokens = input.x.count;
  if (tokens == 0) return;
  const auto matrix = [&](std::size_t i) -> auto& { return packed(projections[i].weights); };
  const auto first_reader = [&](std::size_t i) {
    std::size_t first = 0;
    while (!matrix(first).shares_input(matrix(i))) ++first;
    return first;
  };

  // Every form of the input is made before any output, which may overwrite it.
  offsets_.clear();
  std::size_t bytes = 0;
  for (std::size_t i = 0; i < projections.size(); ++i) {
    const std::size_t first = first_reader(i);
    offsets_.push_back(first == i ? bytes : offsets_[first]);
    if (first == i) bytes += std::size_t{1} * tokens * matrix(i).input_row_bytes();
  }
  std::byte* const encoded = encoded_.room(bytes);
  for (std::size_t i = 0; i < projections.size(); ++i) {
    if (first_reader(i) != i) continue;
    encode({.x = input.x,
            .gates = gates,
            .norm = input.norm,
            .reader = matrix(i).weights,
            .out = encoded + offsets_[i],
            .row_bytes = matrix(i).input_row_bytes()},
           tokens, input.x.width);
  }

  for (int kind = 0; kind < arithmetics; ++kind) {
    const auto arithmetic = static_cast<Arithmetic>(kind);
    targets_.clear();
    for (std::size_t i = 0; i < projections.size(); ++i) {
      if (matrix(i).weights.arithmetic != arithmetic) continue;
      targets_.push_back({.weights = matrix(i).weights,
                          .inputs = encoded + offsets_[i],
                          .row_bytes = matrix(i).input_row_bytes(),
                          .out = {projections[i].out.data, tokens, projections[i].out.width},
                          .add = projections[i].add});
    }
    for (std::span<const Target> rest = targets_; !rest.empty();) {
      const auto some = rest.first(std::min<std::size_t>(rest.size(), max_targets));
      const bool wide = prefers_wide(arithmetic, some);
      multiply(arithmetic, some, wide, input.x.width, nullptr,
               divide_up(tokens, wide ? wide_tokens : narrow_tokens));
      rest = rest.subspan(some.size());
    }
  }
}

/// A wide kernel has few thread blocks, so it may leave most of the GPU idle.
bool Products::prefers_wide(Arithmetic arithmetic, std::span<const Target> targets) const {
  const int tokens = targets[0].out.count;
  if (arithmetic == Arithmetic::split || tokens <= narrow_tokens) return false;
  std::int64_t narrow = 0;
  std::int64_t wide = 0;
  for (const Target& target : targets) {
    narrow += std::int64_t{panels_of(target)} * divide_up(tokens, narrow_tokens);
    wide +=
        divide_up<std::int64_t>(panels_of(target), product_warps) * divide_up(tokens, wide_tokens);
  }
  return wide_cost * round_up(wide, multiprocessors_) < narrow;
}

void Products::encode(EncodeArgs args, int rows, int columns) {
  args.parts = encode_parts(columns);
  context_.queue.launch(kernel::encode, std::int64_t{rows} * args.parts, args);
}

void Products::multiply(Arithmetic arithmetic, std::span<const Target> targets, bool wide,
                        int columns, const VisitRun* runs, int run_count) {
  // Short thread blocks end together, so as many warps share a panel as it has work for.
  const int blocks = divide_up(columns, block_columns);
  ProductArgs args{
      .runs = runs,
      .run_count = run_count,
      .panel_warps = wide ? 1 : std::clamp<int>(std::bit_ceil<unsigned>(blocks), 2, 8)};
  for (const Target& target : targets) {
    (args.targets[args.target_count++] = target).first_band = args.bands;
    args.bands += divide_up(panels_of(target), product_warps / args.panel_warps);
  }
  const int kind = static_cast<int>(arithmetic);
  context_.queue.launch(wide ? wide_kernels[kind] : narrow_kernels[kind],
                        std::int64_t{args.bands} * run_count, args);
}

void Products::feed_forward(const ops::Input& input, const ops::FeedForward& weights,
                            ops::Rows residual) {
  const int tokens = residual.count;
  const int width = weights.up->rows;
  const std::size_t size = std::size_t{1} * tokens * width;
  const auto [gates, ups] = scratch_.take<float, float>(size, size);
  project(input, {{{weights.gate, {gates, tokens, width}}, {weights.up, {ups, tokens, width}}}});
  project({{ups, tokens, width}, {}, input.segments}, {{{weights.down, residual, true}}}, gates);
}

const ExpertTable& Products::table_of(const ops::Experts& weights) {
  std::shared_ptr<const ExpertTable>& kept = packed(weights.router).experts;
  if (kept) return *kept;
  if (std::ssize(weights.routed) > max_experts || weights.active > warp_size) {
    fail(ErrorKind::bad_model, "a GPU takes at most ", max_experts, " experts, and ", warp_size,
         " for each token; use --device cpu");
  }
  std::vector experts(weights.routed.begin(), weights.routed.end());
  if (weights.shared_gate) experts.push_back(weights.shared);
  ExpertTable table{.memory = context_.allocate(3 * experts.size() * sizeof(Weights))};
  std::vector<Weights> all;
  auto role = table.roles.begin();
  for (const auto member :
       {&ops::FeedForward::gate, &ops::FeedForward::up, &ops::FeedForward::down}) {
    role->weights = reinterpret_cast<const Weights*>(table.memory.get()) + all.size();
    for (const ops::FeedForward& expert : experts) {
      const PackedMatrix& matrix = packed(expert.*member);
      all.push_back(matrix.weights);
      role->arithmetic.set(static_cast<int>(matrix.weights.arithmetic));
      role->rows = std::max(role->rows, matrix.rows);
      role->columns = std::max(role->columns, matrix.columns);
      role->row_bytes = std::max(role->row_bytes, matrix.input_row_bytes());
      table.one_input &= packed(expert.gate).shares_input(packed(expert.up));
    }
    ++role;
  }
  context_.queue.upload(std::as_bytes(std::span(all)), table.memory.get());
  return *(kept = std::make_shared<ExpertTable>(std::move(table)));
}

/// The host never learns the routing. It launches for the most runs that there could be.
void Products::mix_experts(const ops::Input& input, const ops::Experts& weights,
                           ops::Rows residual) {
  const int tokens = residual.count;
  if (tokens == 0) return;
  const ExpertTable& table = table_of(weights);
  const ExpertTable::Role& gate = table.roles[0];
  const ExpertTable::Role& up = table.roles[1];
  const ExpertTable::Role& down = table.roles[2];
  const int routed = weights.router->rows;
  const int per_token = weights.active + (weights.shared_gate ? 1 : 0);
  const int visit_count = tokens * per_token;
  const bool wide = tokens * weights.active >= wide_visits * routed &&
                    !(gate.arithmetic | up.arithmetic | down.arithmetic)
                         .test(static_cast<int>(Arithmetic::split));
  const int run_length = wide ? wide_tokens : narrow_tokens;
  const int run_count = std::min(visit_count, routed + 1 + visit_count / run_length);

  const std::size_t count = visit_count;
  const auto memory = scratch_.take<float, float, Choice, Visit, VisitRun, float, float, float>(
      std::size_t{1} * tokens * routed, tokens, count, count, run_count, count * up.rows,
      count * up.rows, count * residual.width);
  const ops::Rows logits{std::get<0>(memory), tokens, routed};
  RouteArgs routing{.logits = logits,
                    .shared_gates = weights.shared_gate ? std::get<1>(memory) : nullptr,
                    .active = weights.active,
                    .renormalise = weights.renormalise,
                    .choose = true,
                    .sort = tokens <= route_warps,
                    .choices = std::get<2>(memory),
                    .visits = std::get<3>(memory),
                    .runs = std::get<4>(memory),
                    .run_count = run_count,
                    .run_length = run_length};
  const ops::Rows gates{std::get<5>(memory), visit_count, up.rows};
  const ops::Rows ups{std::get<6>(memory), visit_count, up.rows};
  const ops::Rows outputs{std::get<7>(memory), visit_count, residual.width};

  const ops::Projection steering[] = {{weights.router, logits},
                                      {weights.shared_gate, {std::get<1>(memory), tokens, 1}}};
  project(input, std::span(steering, weights.shared_gate ? 2 : 1));
  context_.queue.launch(kernel::route, divide_up(tokens, route_warps), routing);
  if (!routing.sort) {
    routing.choose = false;
    routing.sort = true;
    context_.queue.launch(kernel::route, 1, routing);
  }

  const std::size_t up_offset = table.one_input ? 0 : count * gate.row_bytes;
  std::byte* const encoded =
      encoded_.room(std::max(up_offset + count * up.row_bytes, count * down.row_bytes));
  const auto prepare = [&](const ExpertTable::Role& role, EncodeArgs args) {
    args.experts = role.weights;
    args.visits = routing.visits;
    args.row_bytes = role.row_bytes;
    encode(args, visit_count, role.columns);
  };
  const auto target = [&](const ExpertTable::Role& role, std::size_t offset, ops::Rows out) {
    return Target{.experts = role.weights,
                  .inputs = encoded + offset,
                  .row_bytes = role.row_bytes,
                  .out = out};
  };
  const auto run = [&](std::bitset<arithmetics> kinds, std::span<const Target> targets,
                       int columns) {
    for (int kind = 0; kind < arithmetics; ++kind) {
      if (!kinds[kind]) continue;
      multiply(static_cast<Arithmetic>(kind), targets, wide, columns, routing.runs, run_count);
    }
  };

  prepare(gate, {.x = input.x, .norm = input.norm, .x_by_token = true, .out = encoded});
  if (!table.one_input) {
    prepare(up, {.x = input.x, .norm = input.norm, .x_by_token = true, .out = encoded + up_offset});
  }
  run(gate.arithmetic | up.arithmetic, {{target(gate, 0, gates), target(up, up_offset, ups)}},
      up.columns);
  prepare(down, {.x = ups, .gates = gates.data, .out = encoded});
  run(down.arithmetic, {{target(down, 0, outputs)}}, down.columns);
  context_.queue.launch(kernel::combine,
                        std::int64_t{tokens} * divide_up(residual.width, row_threads),
                        {outputs, routing.choices, per_token, residual});
}

}  // namespace weir::cuda
