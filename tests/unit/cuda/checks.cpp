#include "checks.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numeric>

#include "base/format.h"
#include "base/math.h"
#include "model/decoder.h"
#include "ops/conformance.h"
#include "support/codings.h"

namespace weir::test {
namespace {

using ops::Calls;
using ops::ConformanceCase;
using ops::WeightFormat;
using ops::WeightKind;
using Results = std::vector<std::vector<float>>;

const WeightKind q4{WeightFormat::q4};
const WeightKind q8{WeightFormat::q8};
const WeightKind bf16{WeightFormat::bf16, FloatType::bf16};

WeightKind imported(const Coding& coding, bool shuffled = false) {
  return {.format = WeightFormat::imported, .coding = coding, .shuffled = shuffled};
}

/// Which kernels a long segment's products take.
enum class Prefill { best, wide, library };

cuda::Options planned_for(Prefill prefill, cuda::Options options) {
  options.multiprocessors = 2;  // So that small products are worth the large kernels.
  options.warpgroups = prefill != Prefill::wide;
  options.cublas = prefill == Prefill::library;
  return options;
}

std::string compare_bits(const Results& a, const Results& b, std::string_view what) {
  const auto same = [](const std::vector<float>& x, const std::vector<float>& y) {
    return std::ranges::equal(std::as_bytes(std::span(x)), std::as_bytes(std::span(y)));
  };
  return !a.empty() && std::ranges::equal(a, b, same) ? "" : concat(what, " changes the bits");
}

std::string disagreements(const std::vector<ConformanceCase>& cases, const cuda::Options& options) {
  const auto device = cuda::make_device(options);
  std::string problems;
  for (std::size_t i = 0; i < cases.size(); ++i) {
    const std::string problem = ops::disagreement(cases[i], *device);
    if (!problem.empty()) problems += concat("trial ", i, ": ", problem, ". ");
  }
  return problems;
}

Check agree(std::string name, std::vector<ConformanceCase> cases, Prefill prefill = Prefill::best) {
  return {std::move(name),
          [=, cases = std::move(cases)](const cuda::Options& options) {
            return disagreements(cases, planned_for(prefill, options));
          },
          prefill == Prefill::library};
}

std::vector<ConformanceCase> ragged_products(const std::vector<WeightKind>& kinds) {
  std::vector<ConformanceCase> cases;
  for (const auto [tokens, rows, columns] : {std::array{1, 70, 2368},
                                             {2, 33, 576},
                                             {9, 40, 960},
                                             {16, 150, 128},
                                             {17, 31, 301},
                                             {3, 16, 17}}) {
    cases.push_back(ops::projection_case(kinds, tokens, rows, columns));
  }
  return cases;
}

WeightKind ternary(int rotation, bool shuffled = false) {
  return {.format = WeightFormat::imported,
          .coding = {"PQ2_0", 2, 1, 32, 128},
          .shuffled = shuffled,
          .rotation = rotation};
}

std::vector<ConformanceCase> ternary_products() {
  return {ops::projection_case({ternary(64), ternary(128, true), q8}, 3, 20, 384),
          ops::projection_case({ternary(1024), ternary(512, true)}, 2, 20, 3072),
          ops::projection_case({ternary(2048)}, 1, 20, 2048),
          ops::prompt_case(ternary(256), {1, 70}, 256, 512)};
}

/// Those with decoders of their own that the CPU's tests lack, and then the CPU's.
std::vector<Coding> all_codings() {
  std::vector<Coding> all = {{"GPTQ", 4, 8, 32, 128}, {"INT8", 8, 128, 32, 256}};
  all.insert(all.end(), std::begin(codings), std::end(codings));
  return all;
}

std::vector<ConformanceCase> every_coding(int tokens) {
  std::vector<ConformanceCase> cases;
  for (const Coding& coding : all_codings()) {
    cases.push_back(ops::projection_case({imported(coding)}, tokens, tokens > 3 ? 20 : 35, 368));
  }
  cases.push_back(ops::projection_case(
      {imported(codings[3], true), imported(codings[3]), q8, imported(codings[9], true)}, tokens,
      20, 320));
  return cases;
}

std::vector<ConformanceCase> prefill_products() {
  std::vector<ConformanceCase> cases = {
      ops::projection_case({q4, q8}, 130, 270, 300), ops::projection_case({q4}, 33, 18, 2368),
      ops::projection_case({bf16, imported(codings[9], true)}, 64, 200, 528)};
  for (const WeightKind& kind : {q4, q8, bf16, imported(codings[9], true)}) {
    cases.push_back(ops::prompt_case(kind, {1, 33, 2, 40, 35, 1}, 320, 76));
  }
  return cases;
}

/// A segment's results are the same alone, and among others of any length.
std::string segment_bits(const cuda::Options& options) {
  std::string problems;
  for (const Prefill prefill : {Prefill::best, Prefill::wide}) {
    const auto device = cuda::make_device(planned_for(prefill, options));
    for (const WeightKind& kind : {q4, imported(codings[2])}) {
      for (const int first : {3, 40}) {
        const auto run = [&](const std::vector<int>& lengths) {
          Results results = ops::prompt_case(kind, lengths, 576, 36).run(*device);
          results.resize(2);
          results.push_back(ops::experts_case({kind}, lengths, {64, 3, 2, 32, 32}).run(*device)[0]);
          return results;
        };
        problems += compare_bits(run({first}), run({first, 20, 1, 110}), "batching");
      }
    }
  }
  return problems;
}

/// A lone token's products make their own input, and it is what the encoder would have made.
std::string fused_bits(cuda::Options options) {
  const std::vector<ConformanceCase> cases = {
      ops::projection_case({q4, imported(codings[9], true), bf16}, 1, 40, 2368),
      ops::projection_case({ternary(1024), {WeightFormat::exact}}, 1, 8, 3072),
      ops::feed_forward_case(imported(codings[2]), 1, 64, 8960),
      ops::experts_case({q8, imported(codings[3], true), q4}, {1}, {320, 5, 2, 32, 288}),
      ops::streams_case(q8, 1, 64, 32)};
  Results results[2];
  for (const bool fuses : {false, true}) {
    options.fuses = fuses;
    const auto device = cuda::make_device(options);
    for (const ConformanceCase& test_case : cases)
      std::ranges::move(test_case.run(*device), std::back_inserter(results[fuses]));
  }
  return compare_bits(results[0], results[1], "fusing");
}

/// The same check, with bf16 prefill through cuBLASLt.
Check with_cublas(Check check) {
  return {check.name + "WithCublas",
          [run = std::move(check.run)](const cuda::Options& options) {
            return run(planned_for(Prefill::library, options));
          },
          true};
}

/// The same check, as a GPU runs by default.
Check without_warpgroups(Check check) {
  return {check.name + "WithoutWarpgroups",
          [run = std::move(check.run)](const cuda::Options& options) {
            return run(planned_for(Prefill::wide, options));
          }};
}

/// The wide kernel has the processor's arithmetic, so it gets none of the room that `wgmma` needs.
ConformanceCase exact_prefill() {
  ConformanceCase test_case = ops::projection_case({q4, q8}, 130, 270, 300);
  test_case.tolerance = ops::projection_case({q4, q8}, 1, 270, 300).tolerance;
  return test_case;
}

std::vector<ConformanceCase> mixtures() {
  const std::vector<WeightKind> mixed = {q8, imported(codings[3], true), q4, bf16};
  return {ops::experts_case({q4}, {1}, {320, 40, 8, 64, 64}),
          ops::experts_case({q4}, {2}, {64, 300, 10, 16, 0, false}),
          ops::experts_case({{WeightFormat::exact}}, {19}, {48, 10, 3, 24, 0, false}),
          ops::experts_case(mixed, {6}, {64, 5, 2, 32, 288})};
}

std::vector<ConformanceCase> prefill_mixtures() {
  return {ops::experts_case({q8, q4}, {2, 90, 1}, {64, 3, 2, 32, 96}),
          ops::experts_case({q4}, {270}, {64, 2, 1, 32, 32}),
          ops::experts_case({imported(codings[2]), imported(codings[3], true)}, {70},
                            {64, 4, 2, 32, 288})};
}

/// Experts move in the long segment, between two brief ones.
std::vector<ConformanceCase> offloaded_mixtures() {
  std::vector<ConformanceCase> cases;
  for (const bool streamed : {true, false}) {
    for (const WeightKind& kind : {q8, imported(codings[3], true)}) {
      cases.push_back(ops::experts_case({kind}, {2, 100, 9},
                                        {.hidden = 64,
                                         .experts = 6,
                                         .active = 2,
                                         .width = 32,
                                         .shared_width = 32,
                                         .resident = 2,
                                         .streamed = streamed}));
    }
  }
  return cases;
}

std::vector<ConformanceCase> delta_rules() {
  // Snapshots, rows that are not committed, and both forms in one call.
  const Calls calls = {{{.rows = 2, .state_to = 0}, {.first_row = 2, .rows = 70, .state_to = 1}},
                       {{.first_row = 72, .rows = 33, .state_from = 0, .state_to = 2},
                        {.first_row = 105, .rows = 1, .state_from = 1, .state_to = 1},
                        {.first_row = 106, .rows = 34}},
                       {{.first_row = 140, .rows = 18, .state_from = 2},
                        {.first_row = 158, .rows = 1, .state_from = 0, .state_to = 0}},
                       {{.first_row = 140, .rows = 5, .state_from = 2, .state_to = 2}},
                       {{.first_row = 159, .rows = 3, .state_from = 2, .state_to = 3},
                        {.first_row = 162, .rows = 3, .state_from = 1}}};
  return {
      ops::delta_case({1, 2, 128, 128}, calls, {3}), ops::delta_case({2, 4, 12, 40}, calls, {3}),
      ops::delta_case({2, 4, 24, 8, true, true}, {calls[0]}), ops::repeated_token_case(200, 1000)};
}

std::string delta_bits(const cuda::Options& options) {
  const auto device = cuda::make_device(options);
  const auto rows = [](int first, int count, int to = 0) {
    return std::vector<ops::Segment>{{.first_row = first,
                                      .rows = count,
                                      .state_from = first ? 0 : ops::no_slot,
                                      .state_to = to}};
  };
  const auto last_rows = [&](Calls calls, const std::vector<int>& folds) {
    calls.push_back(rows(19, 2));
    return Results{ops::delta_case({1, 1, 128, 128}, calls, folds).run(*device).back()};
  };
  Calls singly(19);
  for (int i = 0; i < 19; ++i) singly[i] = rows(i, 1);
  return compare_bits(last_rows(singly, {}),
                      last_rows({rows(0, 1), rows(1, 20, ops::no_slot), rows(1, 18)}, {2}),
                      "verifying and folding");
}

std::vector<ConformanceCase> attentions() {
  using enum ops::KvType;
  const Calls calls = {
      {{.rows = 70}, {.first_row = 70, .rows = 3, .first_page = 256}},
      {{.first_row = 73, .rows = 1, .position = 3, .first_page = 256},
       {.first_row = 74, .rows = 55, .position = 70},
       {.first_row = 129, .rows = 40, .first_page = 512, .causal = false}},
      {{.first_row = 169, .rows = 12, .position = 125},
       {.first_row = 181, .rows = 4, .position = 40, .first_page = 512, .causal = false}}};
  std::vector<ConformanceCase> cases;
  for (const ops::AttentionShape shape : {ops::AttentionShape{6, 1, 256, true, f16},
                                          {4, 2, 128, true, ops::KvType::q8},
                                          {2, 2, 72, false, f16},
                                          {3, 1, 24, false, ops::KvType::q8},
                                          {2, 1, 24, true, f32}}) {
    cases.push_back(ops::attention_case({shape}, shape.gated ? 3 : shape.head_size / 2, calls));
  }
  return cases;
}

std::vector<ConformanceCase> partial_attentions() {
  using enum ops::KvType;
  const auto rows = [](int position, int count, int outputs) {
    return std::vector<ops::Segment>{
        {.first_row = position, .rows = count, .position = position, .outputs = outputs}};
  };
  std::vector<ConformanceCase> cases;
  for (const ops::KvType type : {f16, f32}) {
    // Only the last rows, of two segments. Then a window, and a first position that is never
    // stored.
    ops::Attention settings{.shape = {2, 1, 16, true, type}, .outputs_only = true};
    Calls calls = {rows(1, 50, 0), rows(51, 90, 40), rows(141, 130, 2), rows(271, 1, 1)};
    calls[1].push_back({.first_row = 141,
                        .rows = 5,
                        .position = 1,
                        .first_page = 256,
                        .outputs = 2,
                        .first_output = 40});
    settings.first_position = 1;
    cases.push_back(ops::attention_case(settings, 4, calls));
    settings.window = 45;
    cases.push_back(ops::attention_case(settings, 4, calls));
  }
  // Bands of patches, each of which sees those after it too.
  const auto band = [](int position, int count) {
    return std::vector<ops::Segment>{{.first_row = position,
                                      .rows = count,
                                      .position = position,
                                      .causal = false,
                                      .later = 140 - position - count}};
  };
  cases.push_back(ops::attention_case({.shape = {2, 2, 24, false, f16}}, 12,
                                      {band(0, 140), band(0, 12), band(12, 64)}));
  // So many spans that on the stand-in the segments take turns.
  std::vector<ops::Segment> deep(5);
  for (int i = 0; i < 5; ++i) deep[i] = {30 * i, 30, 8000, 128 * i};
  cases.push_back(
      ops::attention_case({.shape = {2, 1, 8, false, f16}, .first_position = 8000}, 2, {deep}));
  // Past 4,096 the spans grow.
  cases.push_back(ops::attention_case({.shape = {1, 1, 8, false, f16}, .outputs_only = true}, 2,
                                      {rows(0, 4400, 2)}));
  return cases;
}

std::vector<ConformanceCase> sparse_attentions() {
  using enum ops::KvType;
  // Dense and sparse segments together, drafts that cross over, and blocks that are reopened.
  const Calls calls = {{{.rows = 70}, {.first_row = 70, .rows = 9, .first_page = 256}},
                       {{.first_row = 79, .rows = 20, .position = 9, .first_page = 256},
                        {.first_row = 99, .rows = 35, .position = 70}},
                       {{.first_row = 134, .rows = 3, .position = 102},
                        {.first_row = 137, .rows = 1, .position = 27, .first_page = 256}}};
  std::vector<ConformanceCase> cases;
  // With one head, half of the scores are 0 and tie.
  for (const ops::AttentionShape shape :
       {ops::AttentionShape{8, 1, 256, true, f16, {4, 128, 4, 5, 8}},
        {4, 2, 128, true, ops::KvType::q8, {3, 16, 2, 35, 8}},
        {18, 1, 24, false, f16, {1, 8, 1, 70, 8}},
        {2, 1, 24, true, f32, {2, 40, 8, 2, 8}}}) {
    cases.push_back(ops::attention_case({shape}, 4, calls));
  }
  // Only the last rows, as an MTP head has them. There are so many blocks that the scores go in
  // waves.
  const ops::Attention last{
      .shape = {1, 1, 8, false, f16, {1, 8, 1, 40, 8}}, .outputs_only = true, .first_position = 1};
  cases.push_back(
      ops::attention_case(last, 4,
                          {{{.rows = 44, .outputs = 6}},
                           {{.first_row = 44, .rows = 8200, .position = 44, .outputs = 34}}}));
  return cases;
}

std::vector<ConformanceCase> streams() {
  // A snapshot, rows that are not committed, and a fold of some of those.
  const Calls calls = {
      {{.rows = 2, .state_to = 0}, {.first_row = 2, .rows = 20, .state_to = 1}},
      {{.first_row = 22, .rows = 4, .position = 2, .state_from = 0, .state_to = 2},
       {.first_row = 26, .rows = 5, .position = 20, .state_from = 1}},
      {{.first_row = 26, .rows = 3, .position = 20, .state_from = 1, .state_to = 1}},
      {{.first_row = 31, .rows = 10, .position = 23, .state_from = 1},
       {.first_row = 41, .rows = 10, .position = 6, .state_from = 2},
       {.first_row = 51, .rows = 4, .position = 2, .state_from = 0}}};
  return {ops::streams_case({WeightFormat::exact}, 3, 300, 24), ops::streams_case(q8, 40, 64, 32),
          ops::streams_case(bf16, 2, 16, 8), ops::ngrams_case(300, calls, {2})};
}

/// A small model on one device. Sequence s has slot s, and three pages.
class Reader {
 public:
  Reader(const char* shape, ops::Device& device, model::Precision precision)
      : checkpoint_(checkpoint::make_random(shape)),
        device_(device),
        decoder_(*checkpoint_, device, precision,
                 {.rows = 128, .outputs = 8, .pages = 9, .slots = 3}) {}

  /// Puts the sequence's next tokens in the step. The last `outputs` of them get logits.
  void add(int sequence, int count, int outputs, bool commit = true) {
    int& position = positions_[sequence];
    std::vector<Token> tokens(count);
    for (int i = 0; i < count; ++i) tokens[i] = math::random_bits(sequence, position + i) % 300;
    step_.add(tokens,
              {.position = position,
               .state_from = position > 0 ? sequence : ops::no_slot,
               .state_to = commit ? sequence : ops::no_slot,
               .outputs = outputs},
              std::array{6 + sequence, sequence, 3 + sequence});
    if (commit) position += count;
  }

  /// Runs the step, and keeps each output's logits.
  void run() {
    decoder_.forward(step_);
    std::vector<std::int32_t> outputs(step_.outputs.size());
    std::iota(outputs.begin(), outputs.end(), 0);
    step_.clear();
    if (outputs.empty()) return;
    const ops::Rows rows = decoder_.logits(outputs);
    for (int row = 0; row < rows.count; ++row) {
      device_.download(rows[row],
                       std::as_writable_bytes(std::span(logits.emplace_back(rows.width))));
    }
  }

  Results logits;

 private:
  std::unique_ptr<checkpoint::Checkpoint> checkpoint_;
  ops::Device& device_;
  model::Decoder decoder_;
  model::Step step_;
  std::array<int, 3> positions_{};
};

/// Kernels that give q4's activations the whole range of a byte, as a GPU does.
const cpu::Kernels& with_full_range() {
  static const cpu::Kernels& plain = cpu::kernels_for(Isa::automatic, false);
  static const cpu::Kernels changed = [] {
    cpu::Kernels kernels = plain;
    kernels.encode = [](const cpu::InputCoding& coding, const float* x, cpu::InputBlock& out) {
      cpu::InputCoding full = coding;
      full.limit = 127;
      plain.encode(full, x, out);
    };
    return kernels;
  }();
  return changed;
}

/// Half of the experts, or of the dense layers, are away from the GPU.
model::Precision offloaded(const char* shape, model::Precision precision, bool streamed) {
  const bool has_experts = checkpoint::make_random(shape)->config().experts.count > 0;
  (has_experts ? precision.resident_experts : precision.host_layers) = has_experts ? 4 : 2;
  precision.streamed = streamed;
  return precision;
}

/// A prompt, and then steps of decode that a second sequence joins.
Check whole_model(const char* shape, model::Precision precision, double tolerance) {
  const Quant quant = precision.quant;
  const Kv kv = precision.kv;
  const bool rounds_alike = quant == Quant::q8 || quant == Quant::q4;
  const bool is_split = precision.resident_experts + precision.host_layers > 0;
  const auto read = [=](ops::Device& device) {
    Reader reader(
        shape, device,
        device.host() ? precision : model::Precision(rounds_alike ? quant : Quant::none, kv));
    reader.add(0, 62, 2);
    reader.run();
    if (is_split) {
      reader.add(0, 1, 1);
      reader.add(2, 34, 1);
      reader.run();
    }
    for (int i = 0; i < 3; ++i) {
      reader.add(0, 1, 1);
      if (i > 0) reader.add(1, 3 - i, 1);
      reader.run();
    }
    return reader.logits;
  };
  std::string name = concat("Model_", shape, '_', to_string(quant), "_kv_", to_string(kv),
                            !is_split            ? ""
                            : precision.streamed ? "_streamed"
                                                 : "_split");
  std::ranges::replace(name, '-', '_');
  return {name, [=](cuda::Options options) {
            options.exact = quant == Quant::none;
            options.host_kernels = &with_full_range();
            return ops::disagreement({"the logits", tolerance, read}, *cuda::make_device(options));
          }};
}

/// Four tokens: one at a time, as a draft, and one at a time among others.
std::string reply_bits(const char* shape, model::Precision precision,
                       const cuda::Options& options) {
  const auto device = cuda::make_device(options);
  const auto reply = [&](const std::function<void(Reader&)>& decode) {
    Reader reader(shape, *device, precision);
    reader.add(0, 62, 0);
    reader.run();
    decode(reader);
    return reader.logits;
  };
  const Results alone = reply([](Reader& reader) {
    for (int i = 0; i < 4; ++i) {
      reader.add(0, 1, 1);
      reader.run();
    }
  });
  const Results other = reply([](Reader& reader) {
    reader.add(0, 4, 4, false);
    reader.run();
    for (int i = 0; i < 4; ++i) {
      reader.add(1, i == 1 ? 35 : 1, 0);
      reader.add(0, 1, 1);
      reader.run();
    }
  });
  return compare_bits(alone, {other.begin(), other.begin() + 4}, "speculation") +
         compare_bits(alone, {other.begin() + 4, other.end()}, "batching");
}

/// A draft's rows cross a page, a tile and a span, and each sees what it would see alone.
std::string attention_bits(const cuda::Options& options) {
  const auto device = cuda::make_device(options);
  const auto draft = [&](int step, ops::IndexerShape indexer = {}) {
    Calls calls = {{{.rows = 250}}};
    for (int at = 250; at < 262; at += step) {
      calls.push_back({{.first_row = at, .rows = step, .position = at}});
    }
    Results joined(1);
    for (const auto& part :
         ops::attention_case({{6, 1, 32, true, ops::KvType::f16, indexer}}, 4, calls)
             .run(*device)) {
      joined[0].insert(joined[0].end(), part.begin(), part.end());
    }
    return joined;
  };
  const ops::IndexerShape indexer{4, 16, 4, 63, 8};  // Its dense positions end inside the draft.
  return compare_bits(draft(1), draft(12), "speculation") +
         compare_bits(draft(1, indexer), draft(12, indexer), "sparse speculation");
}

}  // namespace

std::vector<Check> gpu_checks() {
  const auto exact = [](FloatType type) { return WeightKind{WeightFormat::exact, type}; };
  // Once one 8-bit code differs between the devices, their later roundings are independent.
  constexpr double rounded = 0.06;
  const model::Precision f32(Quant::none), bits_16(Quant::bf16), bits_8(Quant::q8, Kv::q8),
      bits_4(Quant::q4);
  const auto reply = [&](const char* shape, bool is_split = false) {
    // A prompt beside a reply may move its experts, but not its dense layers.
    const auto precision =
        is_split ? offloaded(shape, bits_4, shape == std::string_view("tiny")) : bits_4;
    return [=](const cuda::Options& options) { return reply_bits(shape, precision, options); };
  };
  const auto split_model = [](const char* shape, model::Precision precision, bool streamed,
                              double tolerance) {
    return whole_model(shape, offloaded(shape, precision, streamed), tolerance);
  };
  return {
      agree("RotatedProducts", ragged_products({q4, q8})),
      // Each warp goes round its ring, which has two slots for these and one for q8.
      agree("LongRows", {ops::projection_case({q4}, 3, 20, 6600),
                         ops::projection_case({imported(codings[2])}, 9, 20, 6656),
                         ops::projection_case({q8}, 1, 20, 6600)}),
      agree("FloatProducts", ragged_products({bf16, exact(FloatType::bf16), exact(FloatType::f16),
                                              exact(FloatType::f32)})),
      agree("ImportedProducts", every_coding(3)),
      agree("ImportedPrefill", every_coding(33)),
      agree("ImportedWidePrefill", every_coding(33), Prefill::wide),
      agree("TernaryProducts", ternary_products()),
      agree("Prefill", prefill_products()),
      agree("WidePrefill", prefill_products(), Prefill::wide),
      agree("WidePrefillRoundsAsTheProcessor", {exact_prefill()}, Prefill::wide),
      {"SegmentsKeepTheirBits", segment_bits},
      {"FusingKeepsTheBits", fused_bits},
      agree("FeedForward",
            {ops::feed_forward_case(q8, 3, 320, 2100), ops::feed_forward_case(bf16, 20, 40, 100),
             ops::feed_forward_case(imported(codings[3], true), 2, 64, 96)}),
      agree("Experts", mixtures()),
      agree("PrefillExperts", prefill_mixtures()),
      agree("WidePrefillExperts", prefill_mixtures(), Prefill::wide),
      agree("OffloadedExperts", offloaded_mixtures()),
      agree("WideOffloadedExperts", offloaded_mixtures(), Prefill::wide),
      agree("DeltaRule", delta_rules()),
      {"DeltaRuleFoldsAsItDecodes", delta_bits},
      agree("Attention", attentions()),
      agree("PartialAttention", partial_attentions()),
      agree("AttentionWithoutWarpgroups", attentions(), Prefill::wide),
      agree("PartialAttentionWithoutWarpgroups", partial_attentions(), Prefill::wide),
      agree("SparseAttention", sparse_attentions()),
      {"AttentionVerifiesAsItDecodes", attention_bits},
      agree("Streams", streams()),
      agree("Sampling",
            {ops::sample_case(70, 20), ops::sample_case(5000, 60), ops::sample_case(151'936, 5)}),
      agree("Rows", {ops::rows_case(2, 6), ops::rows_case(9, 1152)}),
      whole_model("tiny", f32, 1e-4),
      whole_model("tiny-moe", f32, 1e-4),
      whole_model("tiny", bits_16, 0.02),
      whole_model("tiny", bits_4, 0.1),
      whole_model("tiny-llama", bits_8, rounded),
      whole_model("tiny-qwen4", f32, 1e-4),
      whole_model("tiny-bonsai", Quant::automatic, 0.01),
      split_model("tiny-moe", f32, true, 1e-4),
      split_model("tiny-moe", f32, false, 1e-4),
      split_model("tiny", f32, true, 1e-4),
      split_model("tiny-bonsai", Quant::automatic, true, rounded),
      split_model("tiny", bits_16, false, 0.02),
      {"ReplyBitsOfQwen4", reply("tiny-qwen4")},
      {"ReplyBitsWithExpertsAway", reply("tiny-moe", true)},
      {"ReplyBitsWithLayersAway", reply("tiny", true)},
      {"ReplyBits", reply("tiny")},
      {"ReplyBitsWithExperts", reply("tiny-moe")},
      without_warpgroups(whole_model("tiny", bits_4, rounded)),
      without_warpgroups(whole_model("tiny-llama", bits_8, rounded)),
      without_warpgroups({"ReplyBits", reply("tiny")}),
      without_warpgroups({"ReplyBitsWithExperts", reply("tiny-moe")}),
      agree("PrefillWithCublas", {ops::prompt_case(bf16, {1, 33, 2, 40, 35, 1}, 320, 76)},
            Prefill::library),
      with_cublas(whole_model("tiny", bits_16, 0.02)),
  };
}

std::vector<Check> large_gpu_checks() {
  const auto large = [](std::string name, const std::vector<ConformanceCase>& cases,
                        bool warpgroups = true) {
    return Check{std::move(name), [=](cuda::Options options) {
                   options.warpgroups = warpgroups;
                   return disagreements(cases, options);
                 }};
  };
  const WeightKind q4_k = imported(codings[2]);
  const std::vector<ConformanceCase> products = {
      ops::prompt_case(q4, {1, 8, 700, 20}, 5120, 17408),
      ops::prompt_case(q8, {5, 300}, 2048, 6144), ops::prompt_case(q4_k, {5, 300}, 2048, 6144),
      ops::prompt_case(bf16, {5, 300}, 2048, 6144),
      ops::experts_case({q4}, {1, 1000, 8}, {2048, 64, 8, 512, 512})};
  const Calls delta = {{{.rows = 1000, .state_to = 0}},
                       {{.first_row = 1000, .rows = 20, .state_from = 0}}};
  const Calls attention = {{{.rows = 1500}},
                           {{.first_row = 1500, .rows = 700, .position = 1500}},
                           {{.first_row = 2200, .rows = 8, .position = 2200}}};
  return {large("LargeProducts", products), large("LargeWideProducts", products, false),
          large("LargeMixers", {ops::delta_case({16, 48, 128, 128}, delta),
                                ops::attention_case({{24, 4, 256, true}}, 32, attention)}),
          large("LargeQwen4",
                {ops::streams_case(q8, 300, 2048, 256),
                 ops::attention_case({{16, 2, 256, true, ops::KvType::f16, {4, 128, 4, 512, 64}}},
                                     32, attention)}),
          large("LargeOffload",
                {ops::experts_case({q4}, {1, 1000, 8}, {2048, 64, 8, 512, 512, true, 40, true})})};
}

}  // namespace weir::test
