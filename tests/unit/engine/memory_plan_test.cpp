#include "engine/memory_plan.h"

#include "support/testing.h"

namespace weir::engine {
namespace {

constexpr std::uint64_t mib = 1 << 20;
constexpr std::uint64_t gib = 1 << 30;
constexpr int model_context = 262144;

/// About a 9B: 8 GiB at q8, 2 MiB a page, so 8 GiB of KV for its whole context.
MemoryPlan plan(EngineOptions options, std::uint64_t available, std::uint64_t dependable = 0) {
  if (options.draft_tokens == 0) options.draft = Draft::none;
  const Room room{available, dependable > 0 ? dependable : available};
  return plan_memory(options, model_context, room, [](Quant quant) {
    const std::uint64_t bits = quant == Quant::none ? 16 : quant == Quant::q8 ? 8 : 4;
    return model::Footprint{.weight_bytes = bits * gib,
                            .slot_bytes = 50 * mib,
                            .page_bytes = 2 * mib,
                            .row_bytes = mib / 8,
                            .log_bytes = mib / 2,
                            .output_bytes = mib};
  });
}

TEST(MemoryPlan, IsSilentWhenEverythingFits) {
  const MemoryPlan roomy = plan({}, 32 * gib);
  EXPECT_EQ(roomy.options.quant, Quant::q8);
  EXPECT_EQ(roomy.options.context, model_context);
  EXPECT_EQ(roomy.options.streams, 16);
  EXPECT_TRUE(roomy.notices.empty());
  EXPECT_TRUE(plan({.quant = Quant::q4, .context = 1000, .streams = 1}, 5 * gib).notices.empty());
}

/// 40 layers, each with half a GiB of experts at q4, and 2 GiB of other weights.
MemoryPlan plan_on_gpu(EngineOptions options, std::uint64_t available, std::uint64_t host) {
  options.draft = Draft::none;
  return plan_with_host(options, model_context, {available}, {host, 40},
                        [](Quant quant, int layers) {
                          const std::uint64_t unit = quant == Quant::q4 ? gib / 2 : gib;
                          return model::Footprint{.weight_bytes = (44 - layers) * unit,
                                                  .host_bytes = layers * unit,
                                                  .slot_bytes = 50 * mib,
                                                  .page_bytes = 2 * mib};
                        });
}

TEST(MemoryPlan, KeepsAsFewExpertsOnTheHostAsItCan) {
  EXPECT_EQ(plan_on_gpu({}, 23 * gib, 64 * gib).host_layers, 0);
  // Beside the weights, one stream of 4,096 tokens needs 274 MiB.
  EXPECT_EQ(plan_on_gpu({}, 12 * gib + 274 * mib, 64 * gib).host_layers, 20);
  const MemoryPlan tight = plan_on_gpu({}, 12 * gib + 273 * mib, 64 * gib);
  EXPECT_EQ(tight.host_layers, 21);
  EXPECT_EQ(tight.options.quant, Quant::q4);
  EXPECT_TRUE(tight.notices.back().starts_with("the experts of 21 of the 40 layers (10.5 GiB)"));
  EXPECT_TRUE(test::fails_with(ErrorKind::resources, "nor in the 8.0 GiB of host memory",
                               [] { plan_on_gpu({}, 12 * gib, 8 * gib); }));
  EXPECT_TRUE(test::fails_with(ErrorKind::resources, "the model needs",
                               [] { plan_on_gpu({}, 2 * gib, 64 * gib); }));
}

TEST(MemoryPlan, SpillsOnlyACacheThatIsAskedToBeLarger) {
  EXPECT_EQ(plan_on_gpu({}, 48 * gib, 64 * gib).settings.spill_bytes, 0U);
  const MemoryPlan asked = plan_on_gpu({.cache_size = 10 * gib}, 48 * gib, 64 * gib);
  EXPECT_EQ(asked.settings.cache_bytes + asked.settings.spill_bytes, 10 * gib);
  EXPECT_LT(asked.settings.cache_bytes, 4 * gib);
  EXPECT_EQ(plan_on_gpu({.cache_size = 99 * gib}, 48 * gib, 64 * gib).settings.spill_bytes,
            32 * gib);
}

TEST(MemoryPlan, SaysWhatMemoryCost) {
  const MemoryPlan shorter = plan({}, 12 * gib);
  EXPECT_EQ(shorter.options.quant, Quant::q8);
  ASSERT_EQ(shorter.notices.size(), 1U);
  EXPECT_NE(shorter.notices[0].find(std::to_string(shorter.options.context)), std::string::npos);

  const MemoryPlan coarser = plan({}, 4600 * mib);
  EXPECT_EQ(coarser.options.quant, Quant::q4);
  EXPECT_LT(coarser.options.streams, 16);
  EXPECT_EQ(coarser.notices.size(), 3U);
}

TEST(MemoryPlan, ThePrecisionDoesNotDependOnWhatIsFree) {
  EXPECT_EQ(plan({}, 9 * gib, 7 * gib).options.quant, Quant::q4);
  EXPECT_TRUE(test::fails_with(ErrorKind::resources, "would fit with --quant q4",
                               [] { plan({}, 7 * gib, 12 * gib); }));
}

TEST(MemoryPlan, KeepsAQuantisedFileAsItIsAndSaysWhenThatCostsSomething) {
  const auto plan_file = [](Quant asked, int widened, std::uint64_t available) {
    return plan_memory({.quant = asked}, model_context, {available}, [=](Quant quant) {
      return model::Footprint{.weight_bytes = (quant == Quant::q4 ? 4 : 6) * gib,
                              .quantised_weights = 110,
                              .converted_weights = 100,
                              .widened_weights = widened};
    });
  };
  EXPECT_EQ(plan_file(Quant::automatic, 0, 8 * gib).options.quant, Quant::automatic);
  EXPECT_TRUE(plan_file(Quant::automatic, 0, 8 * gib).notices.empty());
  EXPECT_TRUE(plan_file(Quant::none, 7, 8 * gib).notices.empty());
  EXPECT_TRUE(plan_file(Quant::automatic, 7, 8 * gib).notices.at(0).starts_with("7 weights"));
  EXPECT_TRUE(plan_file(Quant::q4, 0, 8 * gib).notices.at(0).starts_with("--quant q4 rounds 100"));
  EXPECT_TRUE(test::fails_with(ErrorKind::resources, "would fit with --quant q4",
                               [&] { plan_file(Quant::automatic, 0, 5 * gib); }));
}

TEST(MemoryPlan, StaysWithinWhatIsAvailableAndHoldsOneWholeContext) {
  for (std::uint64_t available = 4400 * mib; available < 40 * gib; available += available / 7) {
    const MemoryPlan made = plan({}, available);
    EXPECT_LT(made.footprint.weight_bytes + made.activation_bytes + made.settings.memory_bytes,
              available);
    EXPECT_GE(made.settings.memory_bytes,
              made.options.streams * made.footprint.slot_bytes +
                  made.options.context / ops::page_size * made.footprint.page_bytes);
  }
}

TEST(MemoryPlan, TheCacheCostsNoContextAndSaysWhenItIsCutDown) {
  const MemoryPlan without = plan({.cache_size = 0}, 12 * gib);
  const MemoryPlan greedy = plan({.cache_size = 100 * gib}, 12 * gib);
  EXPECT_EQ(without.settings.cache_bytes, 0U);
  EXPECT_EQ(greedy.options.context, without.options.context);
  EXPECT_LT(greedy.footprint.weight_bytes + greedy.settings.memory_bytes, 12 * gib);
  EXPECT_NE(greedy.notices.back().find("the cache holds"), std::string::npos);
  EXPECT_EQ(plan({}, 12 * gib).options.cache_size, greedy.settings.cache_bytes / 2);
  EXPECT_EQ(plan({.cache_size = gib}, 32 * gib).settings.cache_bytes, gib);
}

TEST(MemoryPlan, CountsTheRowsThatVerifyDrafts) {
  const MemoryPlan plain = plan({.streams = 16}, 32 * gib);
  const MemoryPlan drafted = plan({.streams = 16, .draft_tokens = 4}, 32 * gib);
  EXPECT_EQ(drafted.capacity.rows - plain.capacity.rows, 64);
  EXPECT_EQ(drafted.capacity.logged_rows, 80);
  EXPECT_EQ(drafted.activation_bytes - plain.activation_bytes, 64 * (mib / 8 + mib) + 40 * mib);
}

TEST(MemoryPlan, IncludesEachOptionalPartThatThereIsRoomFor) {
  // A part that may cost any of the context, and then one that may cost half.
  const auto included = [](std::uint64_t available, std::uint64_t first, std::uint64_t second) {
    std::pair<bool, bool> in;
    const MemoryPlan chosen = plan_with_parts({{{&in.first}, {&in.second, true}}}, [&] {
      return plan({}, available - (in.first ? first : 0) - (in.second ? second : 0));
    });
    EXPECT_EQ(chosen.options.quant, Quant::q8);
    return in;
  };
  EXPECT_EQ(included(13 * gib, gib, gib), std::pair(true, true));
  EXPECT_EQ(included(13 * gib, 3 * gib, gib / 4), std::pair(true, true));
  EXPECT_EQ(included(13 * gib, gib, 2 * gib), std::pair(true, false)) << "most of the context";
  EXPECT_EQ(included(13 * gib, 6 * gib, gib), std::pair(false, true)) << "q4";
  EXPECT_EQ(included(13 * gib, 12 * gib, 12 * gib), std::pair(false, false)) << "a refusal";
}

TEST(MemoryPlan, RefusesWithTheSizesAndOptionsThatFit) {
  const auto refusal = [](const EngineOptions& options, std::uint64_t available,
                          std::string_view words) {
    return test::fails_with(ErrorKind::resources, words, [&] { plan(options, available); });
  };
  EXPECT_TRUE(refusal({.quant = Quant::q8}, 6 * gib, "(weights 8.0 GiB"));
  EXPECT_TRUE(refusal({.quant = Quant::q8}, 6 * gib,
                      "6.0 GiB of memory is free; it would fit with --quant q4"));
  EXPECT_TRUE(refusal({.quant = Quant::q8, .context = 200000}, 11 * gib,
                      "with --context 91008, or --quant q4"));
  EXPECT_EQ(plan({.quant = Quant::q8, .context = 91008}, 11 * gib).options.context, 91008);
  EXPECT_TRUE(refusal({.quant = Quant::q4, .streams = 500}, 6 * gib, "with --streams 1"));
  EXPECT_TRUE(refusal({}, 2 * gib, "choose a smaller model"));
}

}  // namespace
}  // namespace weir::engine
