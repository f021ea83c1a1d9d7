// A token's logits depend on the weights and the tokens before it, and on nothing else.

#include <array>
#include <cmath>
#include <numeric>

#include "cpu/device.h"
#include "model/decoder.h"
#include "support/instruction_sets.h"
#include "support/random.h"

namespace weir::model {
namespace {

constexpr int max_sequences = 4;
constexpr int sequence_pages = 3;
constexpr int longest = 140;
constexpr Capacity capacity{.rows = max_sequences * longest,
                            .outputs = longest,
                            .pages = max_sequences * sequence_pages,
                            .slots = max_sequences};

/// Reads the sequences together, in segments of random sizes up to `chunk` and in changing order.
/// Returns the logits at every position of the first.
std::vector<float> read_together(Decoder& decoder, const std::vector<std::vector<Token>>& sequences,
                                 int chunk, test::Random& random) {
  const int count = static_cast<int>(sequences.size());
  const int first_slot = random.between(0, max_sequences - 1);
  std::vector<int> positions(count);
  std::vector<float> logits;
  while (positions[0] < std::ssize(sequences[0])) {
    Step step;
    std::vector<std::int32_t> wanted;
    const int start = random.between(0, count - 1);
    for (int i = 0; i < count; ++i) {
      const int s = (start + i) % count;
      const int left = static_cast<int>(sequences[s].size()) - positions[s];
      const int rows = std::min(left, chunk == longest ? chunk : random.between(1, chunk));
      if (rows == 0) continue;
      const int slot = (first_slot + s) % max_sequences;
      const std::array pages = {slot + 2 * max_sequences, slot, slot + max_sequences};
      if (s == 0) {
        wanted.resize(rows);
        std::iota(wanted.begin(), wanted.end(), step.tokens.size());
      }
      step.add(std::span(sequences[s]).subspan(positions[s], rows),
               {.position = positions[s],
                .state_from = positions[s] ? slot : ops::no_slot,
                .state_to = slot},
               pages);
      positions[s] += rows;
    }
    decoder.forward(step);
    const ops::Rows out = decoder.logits(wanted);
    logits.insert(logits.end(), out[0], out[out.count]);
  }
  return logits;
}

class OneAnswer : public testing::TestWithParam<std::tuple<const char*, Quant, Kv>> {};

INSTANTIATE_TEST_SUITE_P(Random, OneAnswer,
                         testing::Combine(testing::Values("tiny", "tiny-moe", "tiny-llama",
                                                          "tiny-qwen4"),
                                          testing::Values(Quant::none, Quant::q8, Quant::q4),
                                          testing::Values(Kv::automatic)));
INSTANTIATE_TEST_SUITE_P(CodedKv, OneAnswer,
                         testing::Combine(testing::Values("tiny", "tiny-llama", "tiny-qwen4"),
                                          testing::Values(Quant::q8), testing::Values(Kv::q8)));
INSTANTIATE_TEST_SUITE_P(Ternary, OneAnswer,
                         testing::Combine(testing::Values("tiny-bonsai"),
                                          testing::Values(Quant::automatic),
                                          testing::Values(Kv::q8)));

TEST_P(OneAnswer, AcrossInstructionSetsThreadsChunksAndCompanions) {
  const auto [shape, quant, kv] = GetParam();
  const auto checkpoint = checkpoint::make_random(shape);
  const int vocabulary = checkpoint->config().vocabulary;
  test::Random random(std::strlen(shape) * 10 + static_cast<int>(quant));
  const std::vector<Token> tokens = random.tokens(random.between(66, longest), vocabulary);

  const auto scalar = cpu::make_device(cpu::kernels_for(Isa::scalar), 1);
  Decoder alone(*checkpoint, *scalar, {quant, kv}, capacity);
  const std::vector<float> definition = read_together(alone, {tokens}, longest, random);
  ASSERT_TRUE(std::ranges::all_of(definition, [](float x) { return std::isfinite(x); }));
  ASSERT_LT(std::ranges::count(definition, 0.F), std::ssize(definition) / 100);

  // tests/python/test_processors.py compares this between x86 and Arm.
  std::uint64_t digest = 0;
  for (const float x : definition)
    digest = math::random_bits(digest, std::bit_cast<std::uint32_t>(x));
  RecordProperty("logits", std::to_string(digest));

  for (const test::InstructionSet& set : test::instruction_sets()) {
    const int threads = random.between(2, 5);
    const auto device = cpu::make_device(*set.kernels, threads);
    Decoder decoder(*checkpoint, *device, {quant, kv}, capacity);
    const bool is_slow = set.is_slow;
    for (const int chunk : is_slow ? std::vector{20} : std::vector{1, 3, 8, 30, 100, longest}) {
      std::vector<std::vector<Token>> sequences = {tokens};
      for (int i = random.between(0, max_sequences - 1); i > 0; --i) {
        sequences.push_back(random.tokens(random.between(1, is_slow ? 20 : longest), vocabulary));
      }
      EXPECT_TRUE(test::same_bits(read_together(decoder, sequences, chunk, random), definition))
          << set.name << ", " << threads << " threads, chunks up to " << chunk << ", "
          << sequences.size() << " sequences";
    }
  }

  for (int resident = 1; resident < checkpoint->config().experts.count; resident += 3) {
    const auto device = cpu::make_device(cpu::kernels_for(Isa::automatic), random.between(1, 3));
    Precision precision{quant, kv};
    precision.resident_experts = resident;
    Decoder decoder(*checkpoint, *device, precision, capacity);
    EXPECT_TRUE(test::same_bits(read_together(decoder, {tokens}, 2 * resident, random), definition))
        << resident << " experts in memory";
  }

  const std::vector<system::CacheGroup> nodes = {{0, 32}, {1, 16}, {2, 16}};
  const auto large = cpu::make_device(cpu::kernels_for(Isa::automatic), cpu::Topology(64, nodes));
  Decoder crowded(*checkpoint, *large, {quant, kv}, capacity);
  EXPECT_TRUE(test::same_bits(read_together(crowded, {tokens}, 60, random), definition));
}

}  // namespace
}  // namespace weir::model
