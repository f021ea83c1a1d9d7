#include "ops/conformance.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/format.h"
#include "base/integers.h"
#include "base/math.h"

namespace weir::ops {
namespace {

using Results = std::vector<std::vector<float>>;

/// One run's inputs on one device. The same calls give the same values on each.
class Bench {
 public:
  explicit Bench(Device& device) : device_(device) {}

  std::uint64_t key() { return math::mix(++keys_); }

  std::vector<float> values(std::size_t count, float size = 1, float centre = 0) {
    std::vector<float> out(count);
    const std::uint64_t own = key();
    for (std::size_t i = 0; i < count; ++i) out[i] = centre + size * noise(own, i);
    return out;
  }

  template <class T>
  T* put(const std::vector<T>& host) {
    const Array<T> array = device_.adopt<T>(host);
    held_.push_back(array.owner);
    return array.data();
  }

  Rows rows(int count, int width, float size = 1) {
    return {put(values(std::size_t{1} * count * width, size)), count, width};
  }

  Norm norm(int width, int groups = 1) { return {put(values(width, 0.5F, 1)), 1e-6F, groups}; }

  Store store(int count, std::size_t bytes) {
    const auto memory = device_.reserve_bytes(count * bytes);
    device_.commit(memory.get(), count * bytes);
    held_.push_back(memory);
    return {memory.get(), bytes};
  }

  /// A processor has no bf16, and rounds the activations of imported weights more than a GPU does.
  /// So it multiplies both exactly. It rounds q4's activations a little more too, and so takes the
  /// same weights as q8.
  const Matrix* matrix(const WeightKind& kind, int rows, int columns, bool deferred = false) {
    const bool is_gpu = device_.host() != nullptr;
    const bool is_q4 = kind.format == WeightFormat::q4;
    const Source source = is_q4 ? random_q4(is_gpu ? 4 : 8, rows, columns, key())
                                : random_matrix(kind, rows, columns, key());
    const WeightFormat format = is_gpu                                     ? kind.format
                                : is_q4 || kind.format == WeightFormat::q8 ? WeightFormat::q8
                                                                           : WeightFormat::exact;
    const std::shared_ptr<const Matrix> matrix =
        deferred ? device_.defer(source, format) : device_.pack(*source, format);
    held_.push_back(matrix);
    return matrix.get();
  }

  std::vector<float> fetch(Rows rows) {
    std::vector<float> out(std::size_t{1} * rows.count * rows.width);
    device_.download(rows.data, std::as_writable_bytes(std::span(out)));
    return out;
  }

 private:
  Device& device_;
  std::uint64_t keys_ = 0;
  std::vector<std::shared_ptr<const void>> held_;
};

/// Of one product. Both devices round to the same 8-bit codes, but for a value in thousands that
/// the last bit of a norm tips over. Tensor cores cut their sums short, where a processor rounds.
/// In prefill, a GPU may round q4's weights and activations to bytes with one scale for each row,
/// and give q8 finer activations than the processor does.
double tolerance_of(const std::vector<WeightKind>& kinds, int tokens) {
  const bool prefill = tokens > brief_rows;
  double max = 0;
  for (const WeightKind& kind : kinds) {
    max = std::max(max, kind.format == WeightFormat::exact           ? 3e-5
                        : kind.format == WeightFormat::bf16          ? 4e-3
                        : prefill && kind.format == WeightFormat::q4 ? 1.5e-2
                        : prefill && kind.format == WeightFormat::q8 ? 9e-3
                                                                     : 1.5e-3);
  }
  return max;
}

std::vector<Segment> segments_of(const std::vector<int>& lengths) {
  std::vector<Segment> segments;
  segments.reserve(lengths.size());
  int tokens = 0;
  for (const int rows : lengths) segments.push_back({std::exchange(tokens, tokens + rows), rows});
  return segments;
}

constexpr int ffn_products = 4;  // The errors of its three, and the gate's slope.

int end_of(const Calls& calls) {
  int end = 0;
  for (const auto& call : calls) {
    for (const Segment& segment : call) end = std::max(end, segment.first_row + segment.rows);
  }
  return end;
}

/// Leaves only the call's own rows, which its segments then count from.
void narrow(std::vector<Segment>& call, std::initializer_list<Rows*> all) {
  const int start = call[0].first_row;
  for (Rows* own : all) *own = {(*own)[start], end_of({call}) - start, own->width};
  for (Segment& segment : call) segment.first_row -= start;
}

}  // namespace

std::string disagreement(const ConformanceCase& test_case, Device& device) {
  const Results got = test_case.run(device);
  const Results wanted = test_case.run(*device.host());
  for (std::size_t part = 0; part < wanted.size(); ++part) {
    if (got[part].size() != wanted[part].size())
      return concat(test_case.name, " gives other results");
    double error = 0;
    double size = 0;
    for (std::size_t i = 0; i < wanted[part].size(); ++i) {
      const double difference = double{got[part][i]} - wanted[part][i];
      error += difference * difference;
      size += double{wanted[part][i]} * wanted[part][i];
    }
    if (!(error <= size * test_case.tolerance * test_case.tolerance)) {
      return concat("result ", part, " of ", test_case.name, " is off by ",
                    static_cast<float>(std::sqrt(error / size)), " of its size");
    }
  }
  return {};
}

ConformanceCase projection_case(const std::vector<WeightKind>& kinds, int tokens, int rows,
                                int columns) {
  return {concat("a product of ", tokens, " x ", rows, " x ", columns), tolerance_of(kinds, tokens),
          [=](Device& device) {
            Bench bench(device);
            const Segment whole{.rows = tokens};
            const Input input{bench.rows(tokens, columns, 3), bench.norm(columns), {&whole, 1}};
            std::vector<Projection> all;
            for (const WeightKind& kind : kinds) {
              const Matrix* matrix = bench.matrix(kind, rows, columns);
              all.push_back({matrix, bench.rows(tokens, rows)});
              all.push_back({matrix, bench.rows(tokens, rows - 2, 0.01F), true});
            }
            if (all.size() == 2) device.project(input, {all[0], all[1]});
            for (std::size_t i = 0; i + 2 < all.size(); i += 2) {
              device.project(input, {all[i], all[i + 1], all[i + 2], all[i + 3]});
            }
            Results results;
            for (const Projection& projection : all) {
              results.push_back(bench.fetch(projection.out));
            }
            return results;
          }};
}

ConformanceCase prompt_case(const WeightKind& kind, const std::vector<int>& lengths, int hidden,
                            int width) {
  const auto run = [=](Device& device) {
    Bench bench(device);
    const std::vector<Segment> segments = segments_of(lengths);
    const int tokens = end_of({segments});
    const Input input{bench.rows(tokens, hidden, 0.01F), bench.norm(hidden), segments};
    const FeedForward weights{bench.matrix(kind, width, hidden), bench.matrix(kind, width, hidden),
                              bench.matrix(kind, hidden, width)};
    const Rows out = bench.rows(tokens, width - 4);
    const Rows sums = bench.rows(tokens, hidden, 0.1F);
    device.project(input, {{weights.up, out}});
    device.feed_forward(input, weights, sums);
    Results results;
    for (const Segment& segment : segments) {
      for (const Rows& rows : {out, sums}) {
        results.push_back(bench.fetch({rows[segment.first_row], segment.rows, rows.width}));
      }
    }
    return results;
  };
  return {"a prompt's products", ffn_products * tolerance_of({kind}, std::ranges::max(lengths)),
          run};
}

ConformanceCase feed_forward_case(const WeightKind& kind, int tokens, int hidden, int width) {
  return {"a feed-forward layer", ffn_products * tolerance_of({kind}, tokens), [=](Device& device) {
            Bench bench(device);
            const Rows x = bench.rows(tokens, hidden, 0.01F);
            const Segment whole{.rows = tokens};
            device.feed_forward(
                {x, bench.norm(hidden), {&whole, 1}},
                {bench.matrix(kind, width, hidden), bench.matrix(kind, width, hidden),
                 bench.matrix(kind, hidden, width)},
                x);
            return Results{bench.fetch(x)};
          }};
}

ConformanceCase experts_case(std::vector<WeightKind> kinds, const std::vector<int>& lengths,
                             MixtureShape shape) {
  const std::vector<Segment> segments = segments_of(lengths);
  const int tokens = end_of({segments});
  const auto run = [=](Device& device) {
    Bench bench(device);
    std::size_t turn = 0;
    const bool is_split = shape.resident > 0 && device.host();
    const auto expert = [&](int width, bool deferred = false) {
      const auto matrix = [&](int rows, int columns) {
        return bench.matrix(kinds[turn++ % kinds.size()], rows, columns, deferred);
      };
      return FeedForward{matrix(width, shape.hidden), matrix(width, shape.hidden),
                         matrix(shape.hidden, width)};
    };
    std::vector<FeedForward> routed(shape.experts);
    for (FeedForward& one : routed) one = expert(shape.width, is_split);
    const WeightKind steering{WeightFormat::exact, FloatType::bf16};
    Experts experts{bench.matrix(steering, shape.experts, shape.hidden), routed, shape.active,
                    shape.renormalise};
    if (shape.shared_width > 0) {
      experts.shared_gate = bench.matrix(steering, 1, shape.hidden);
      experts.shared = expert(shape.shared_width);
    }
    const auto cache =
        is_split ? device.cache_experts(routed, shape.resident, shape.streamed) : nullptr;
    experts.cache = cache.get();
    const Rows x = bench.rows(tokens, shape.hidden, 0.01F);
    device.mix_experts({x, bench.norm(shape.hidden), segments}, experts, x);
    Results results;
    for (const Segment& segment : segments)
      results.push_back(bench.fetch({x[segment.first_row], segment.rows, x.width}));
    return results;
  };
  // The experts that the processor runs get 8-bit activations.
  const double tolerance =
      std::max(tolerance_of(kinds, std::ranges::max(lengths)), shape.resident > 0 ? 6e-3 : 0);
  return {concat("a mixture of experts for ", tokens, " tokens"), ffn_products * tolerance, run};
}

namespace {

/// `change` is given the convolution's inputs.
ConformanceCase delta_case(DeltaShape shape, const Calls& calls, const std::vector<int>& folds,
                           float decay, const std::function<void(std::span<float>)>& change) {
  const auto run = [=](Device& device) {
    Bench bench(device);
    const int rows = end_of(calls);
    const int heads = shape.value_heads;
    std::vector<float> qkv = bench.values(std::size_t{1} * rows * shape.channels(), 2);
    change(qkv);
    const GatedDelta op{.shape = shape,
                        .qkv = {bench.put(qkv), rows, shape.channels()},
                        .z = bench.rows(rows, shape.value_width(), 2),
                        .a = bench.rows(rows, heads, 3),
                        .b = bench.rows(rows, heads, 3),
                        .conv = bench.rows(conv_taps, shape.channels()).data,
                        .decay = bench.put(bench.values(heads, 0.8F * decay, -decay)),
                        .dt_bias = bench.put(bench.values(heads)),
                        .norm = bench.norm(shape.value_size),
                        .states = bench.store(4, device.state_bytes(shape)),
                        .out = bench.rows(rows, shape.value_width())};
    Results results;
    for (int i = 0; i < std::ssize(calls); ++i) {
      GatedDelta call = op;
      if (std::ranges::count(folds, i)) call.z = call.out = {};
      device.gated_delta({calls[i], bench.put(calls[i])}, call);
      for (const Segment& segment : calls[i]) {
        results.push_back(bench.fetch({op.out[segment.first_row], segment.rows, op.out.width}));
      }
    }
    return results;
  };
  return {"the delta rule", 3e-3, run};  // The chunked form has several products of f16s in a row.
}

}  // namespace

ConformanceCase delta_case(DeltaShape shape, const Calls& calls, const std::vector<int>& folds) {
  return delta_case(shape, calls, folds, 0.05F, [](std::span<float>) {});
}

ConformanceCase repeated_token_case(int tokens, float outlier) {
  const DeltaShape shape{1, 2, 128, 128};
  const std::size_t width = shape.channels();
  const Calls calls = {{{.rows = tokens, .state_to = 0}},
                       {{.first_row = tokens, .rows = 2, .state_from = 0}}};
  ConformanceCase test_case = delta_case(shape, calls, {}, 0.001F, [=](std::span<float> qkv) {
    for (std::size_t i = qkv.size(); i-- > 0;) {
      const std::size_t channel = i % width;
      if (channel >= width - shape.value_width()) {
        qkv[i] *= channel % 64 == 5 ? outlier : 1;
      } else if (i >= width) {
        qkv[i] = qkv[channel] + qkv[i] / 50;
      }
    }
  });
  test_case.tolerance = 1e-2;  // Each update nearly undoes the last, and both were rounded to f16.
  return test_case;
}

ConformanceCase attention_case(const Attention& settings, int angles, const Calls& calls) {
  const auto run = [=](Device& device) {
    Bench bench(device);
    const int rows = end_of(calls);
    Attention op = settings;
    // On 8-bit pages a processor rounds the queries and the weights too, so it takes finer pages.
    if (!device.host() && op.shape.kv_type == KvType::q8)
      op.shape.kv_type = op.shape.indexer.heads > 0 ? KvType::f16 : KvType::f32;
    const AttentionShape& shape = op.shape;
    op.q = bench.rows(rows, shape.heads * shape.head_size * (shape.gated ? 2 : 1), 3);
    op.k = bench.rows(rows, shape.kv_heads * shape.head_size, 2);
    op.v = bench.rows(rows, op.k.width);
    if (shape.gated) op.q_norm = bench.norm(shape.head_size);
    if (shape.gated) op.k_norm = bench.norm(shape.head_size);
    op.rotations = bench.rows(rows, 2 * angles);
    op.out = bench.rows(rows, shape.heads * shape.head_size);
    if (const IndexerShape& indexer = shape.indexer; indexer.heads > 0) {
      op.index_q = bench.rows(rows, indexer.heads * indexer.head_size);
      op.index_k = bench.rows(rows, indexer.head_size);
      op.index_q_norm = bench.norm(indexer.head_size);
      op.index_k_norm = bench.norm(indexer.head_size);
    }
    std::vector<std::int32_t> pages(1024);
    std::iota(pages.rbegin(), pages.rend(), 0);
    op.pages = bench.store(pages.size(), device.page_bytes(shape));
    const std::int32_t* device_pages = bench.put(pages);

    Results results;
    for (std::vector<Segment> call : calls) {
      Attention part = op;
      narrow(call,
             {&part.q, &part.k, &part.v, &part.rotations, &part.out, &part.index_q, &part.index_k});
      device.attend({call, bench.put(call), device_pages, pages}, part);
      for (const Segment& segment : call) {
        const int first = op.outputs_only ? segment.first_output : segment.first_row;
        const int count = op.outputs_only ? segment.outputs : segment.rows;
        results.push_back(bench.fetch({part.out[first], count, op.out.width}));
      }
    }
    return results;
  };
  // A GPU rounds the queries and the softmax's weights to f16, unless the pages are f32.
  const KvType type = settings.shape.kv_type;
  return {"attention", type == KvType::f32 ? 1e-5 : type == KvType::f16 ? 3e-3 : 2e-2, run};
}

ConformanceCase streams_case(const WeightKind& kind, int tokens, int size, int rank) {
  const auto run = [=](Device& device) {
    constexpr int streams = 4;
    const int width = streams * size;
    Bench bench(device);
    const Segment whole{.rows = tokens};
    StreamRead op{bench.rows(tokens, width, 2),
                  {bench.norm(width, streams), bench.matrix(kind, rank, width),
                   bench.matrix(kind, width, rank), bench.rows(streams, width, 0.2F).data},
                  bench.rows(tokens, size),
                  bench.rows(tokens, streams),
                  bench.rows(tokens, size),
                  {&whole, 1}};
    device.read_streams(op);
    Results results = {bench.fetch(op.out), bench.fetch(op.gains), bench.fetch(op.sums)};
    device.write_streams({op.out, op.gains, op.streams});
    op.connection.inject = nullptr;
    device.read_streams(op);
    results.insert(results.end(), {bench.fetch(op.streams), bench.fetch(op.out)});
    return results;
  };
  return {"a hyper-connection", tolerance_of({kind}, tokens), run};
}

ConformanceCase ngrams_case(int size, const Calls& calls, const std::vector<int>& folds) {
  const auto run = [=](Device& device) {
    constexpr int streams = 4;
    const int width = streams * size;
    const int rows = end_of(calls);
    Bench bench(device);
    NgramInjection op{.streams = bench.rows(rows, width),
                      .keys = bench.rows(rows, width),
                      .values = bench.rows(rows, size),
                      .key_norm = bench.norm(width, streams),
                      .query_norm = bench.norm(width, streams),
                      .conv_norm = bench.norm(width, streams),
                      .conv = bench.rows(4, width).data,
                      .taps = 4,
                      .dilation = 3,
                      .z = bench.rows(rows, width)};
    op.states = bench.store(4, op.state_bytes());
    Results results;
    for (int i = 0; std::vector<Segment> call : calls) {
      NgramInjection part = op;
      narrow(call, {&part.streams, &part.keys, &part.values, &part.z});
      if (std::ranges::count(folds, i++)) part.streams = {};
      device.inject_ngrams({call, bench.put(call)}, part);
      if (part.streams.data) results.push_back(bench.fetch(part.streams));
    }
    return results;
  };
  return {"an n-gram embedding", 3e-5, run};
}

ConformanceCase sample_case(int vocabulary, int count) {
  const auto run = [=](Device& device) {
    Bench bench(device);
    std::vector<float> values = bench.values(3 * vocabulary, 2);
    for (int i = 0; i < 3 * vocabulary; ++i) {
      const float peaked = values[i] * values[i] * values[i];
      values[i] = i < vocabulary ? std::round(peaked) : peaked;  // The first row is full of ties.
    }
    std::vector<Token> ids(vocabulary);
    std::iota(ids.rbegin(), ids.rend(), 7);
    const Token* device_ids = bench.put(ids);
    std::vector<std::uint64_t> mask(divide_up(vocabulary, 64) - 1);
    for (std::uint64_t& word : mask) word = bench.key();
    std::vector<Adjustment> changes;
    for (Token token = 1; token < vocabulary; token += 3) {
      changes.push_back({token, token % 2 ? -INFINITY : 1.F, 1.25F, token % 5 - 3.F});
    }

    std::vector<SamplingParams> draws;
    for (int i = 0; i < count; ++i) {
      const auto pick = [&]<class T>(std::initializer_list<T> options) {
        return options.begin()[bench.key() % options.size()];
      };
      SamplingParams& draw =
          draws.emplace_back(SamplingParams{.row = i % 3,
                                            .temperature = pick({0.F, 0.6F, 1.F, 2.5F}),
                                            .top_k = pick({0, 0, 1, 20, 700}),
                                            .top_p = pick({1.F, 0.9513F, 0.3137F}),
                                            .min_p = pick({0.F, 0.F, 0.1F}),
                                            .noise = bench.key(),
                                            .tokens = vocabulary - i % 4});
      if (i % 2 == 1) draw.adjustments = changes;
      if (i % 4 == 2) draw.allowed = mask;
      if (i % 5 < 2) draw.logprobs = i % 5 * 7;
      if (i % 7 == 6) draw.forced = i;
      if (i % 8 == 3) draw.ids = device_ids;
    }
    std::vector<Sample> drawn(count);
    device.sample({bench.put(values), 3, vocabulary}, draws, drawn);

    Results results;
    for (const auto& [choice, fault] : drawn) {
      // Each token as noise of its own, so that a neighbour is as wrong as any other.
      std::vector<float>& out = results.emplace_back(
          std::vector{noise(0, choice.token), choice.logprob, static_cast<float>(fault)});
      for (const auto& other : choice.top)
        out.insert(out.end(), {noise(0, other.token), other.logprob});
    }
    return results;
  };
  return {"sampling", 1e-5, run};
}

ConformanceCase rows_case(int rows, int width) {
  const auto run = [=](Device& device) {
    Bench bench(device);
    const Rows x = bench.rows(rows, width, 3);
    const Rows out = bench.rows(rows, width);
    Results results;
    const auto keep = [&] { results.push_back(bench.fetch(out)); };

    std::vector<std::int32_t> indices(rows);
    std::iota(indices.rbegin(), indices.rend(), 0);
    device.gather(x, bench.put(indices), out);
    keep();
    device.copy(x.data, out.data, (rows - 1) * width * sizeof(float));
    device.copy(x.data + 1, out[rows - 1], width * sizeof(float));
    keep();
    for (const int groups : {1, 2}) {
      device.normalise({out, bench.norm(width, groups)}, out);
      keep();
    }
    const float* bias = bench.rows(1, width).data;
    device.rowwise({x, bench.norm(width), bias, Activation::none, out});
    keep();
    for (const auto activation : {Activation::gelu_tanh, Activation::gelu_erf}) {
      device.rowwise({out, {}, bias, activation, out});
      keep();
    }
    for (const bool add : {false, true}) {
      constexpr int taps = 3;
      constexpr int group = 2;
      device.convolve({x, 4, taps, group, bench.rows(taps, width).data,
                       bench.rows(rows, 5 + taps * width / group), 5, out, add});
      keep();
    }
    return results;
  };
  return {"the operations on rows", 1e-5, run};
}

std::vector<ConformanceCase> self_check_cases() {
  using enum KvType;
  using Sub = Coding::SubScale;
  const WeightKind rotated_4{WeightFormat::q4};
  const WeightKind rotated_8{WeightFormat::q8};
  const WeightKind bf16{WeightFormat::bf16, FloatType::bf16};
  const auto imported = [](const Coding& coding) {
    return WeightKind{.format = WeightFormat::imported, .coding = coding};
  };
  const WeightKind planes = imported({"", 5, 0, 32, 256, Sub::int8, Coding::Offset::minimum});
  const WeightKind tabled =
      imported({.group = 16,
                .span = 256,
                .sub_scale = Sub::e4m3,
                .scale_type = FloatType::f32,
                .levels = Coding::Levels::table,
                .table = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8}});
  const WeightKind fp8 = imported({.bits = 8, .span = 128, .levels = Coding::Levels::e4m3});

  const WeightKind ternary{
      .format = WeightFormat::imported, .coding = {"", 2, 1, 32, 128}, .rotation = 512};

  const Segment prompt{.rows = 40, .state_to = 0};
  const Segment next{.first_row = 40, .rows = 2, .position = 40, .state_from = 0};
  std::vector<ConformanceCase> cases = {
      rows_case(5, 264),
      projection_case({rotated_4, rotated_8}, 3, 40, 832),
      projection_case({planes, tabled, fp8}, 9, 40, 320),
      projection_case({rotated_4, planes}, 1, 40, 320),
      projection_case({ternary}, 2, 16, 512),
      projection_case({bf16}, 9, 40, 320),
      projection_case({{WeightFormat::exact}}, 9, 40, 320),
      projection_case({rotated_4, rotated_8}, 49, 40, 320),
      projection_case({planes}, 130, 16, 256),
      projection_case({bf16}, 49, 40, 320),
      experts_case({rotated_8}, {5}, {64, 4, 2, 32, 32}),
      delta_case({1, 1, 128, 128}, {{{.rows = 3, .state_to = 0}}}),
      delta_case({1, 1, 128, 128}, {{prompt}, {next}}),
      streams_case({WeightFormat::exact}, 2, 16, 8),
      ngrams_case(16, {{{.rows = 3, .state_to = 0}},
                       {{.first_row = 3, .rows = 2, .position = 3, .state_from = 0}}}),
      sample_case(600, 6),
  };
  for (const AttentionShape shape : {AttentionShape{2, 1, 64, false, q8},
                                     {1, 1, 128, false, f16},
                                     {2, 1, 256, true, f16},
                                     {1, 1, 64, true, f32}}) {
    cases.push_back(attention_case({shape}, 16, {{{.rows = 2}}}));
    cases.push_back(attention_case({shape}, 16, {{prompt}, {next}}));
  }
  for (const int size : {64, 128, 256}) {
    const AttentionShape sparse{2, 1, size, true, f16, {4, 16, 4, 3, 8}};
    cases.push_back(attention_case(
        {sparse}, 4, {{{.rows = 14}}, {{.first_row = 14, .rows = 7, .position = 14}}}));
  }
  return cases;
}

}  // namespace weir::ops
