#include "planner/plan.h"

#include "planner/explain.h"
#include "support/testing.h"

namespace weir::planner {
namespace {

constexpr std::uint64_t mib = 1 << 20;
constexpr std::uint64_t gib = 1 << 30;
constexpr int model_context = 262144;

/// Sizes at every precision, with `at(bits)` as the target's.
Sizes sizes_by_bits(const auto& at) {
  Sizes sizes{.context = model_context};
  for (const auto& [quant, bits] :
       {std::pair{Quant::none, 16U}, {Quant::q8, 8U}, {Quant::automatic, 6U}, {Quant::q4, 4U}}) {
    sizes.at[quant].target = at(bits);
  }
  return sizes;
}

/// About a 9B: 8 GiB at q8, 2 MiB a page, so 8 GiB of KV for its whole context.
const Sizes dense = sizes_by_bits([](std::uint64_t bits) {
  return model::Footprint{.weight_bytes = bits * gib,
                          .slot_bytes = 50 * mib,
                          .page_bytes = 2 * mib,
                          .row_bytes = mib / 8,
                          .log_bytes = mib / 2,
                          .output_bytes = mib};
});

/// 40 layers, each with half a GiB of experts at q4, and 2 GiB of other weights.
const Sizes mixture = sizes_by_bits([](std::uint64_t bits) {
  const std::uint64_t unit = bits * gib / 8;
  return model::Footprint{.experts = 256,
                          .active_experts = 8,
                          .routed_bytes = 40 * unit,
                          .cell_bytes = 40 * unit / 256,
                          .host_cell_bytes = 40 * unit / 256,
                          .expert_bytes = unit / 256,
                          .weight_bytes = 44 * unit,
                          .slot_bytes = 50 * mib,
                          .page_bytes = 2 * mib};
});

struct Explained : Plan {
  std::vector<std::string> notices;
};

Explained planned(const Asked& asked, const Room& room, const Sizes& sizes = dense) {
  const std::optional<Plan> plan = fit(sizes, asked, room);
  if (!plan) throw std::runtime_error(refusal(sizes, asked, room));
  return {*plan, notices(*plan, sizes, asked, room)};
}

testing::AssertionResult refused(const Asked& asked, const Room& room, std::string_view words,
                                 const Sizes& sizes = dense) {
  const std::string why = fit(sizes, asked, room) ? "it fits" : refusal(sizes, asked, room);
  return testing::AssertionResult(why.find(words) != why.npos) << why;
}

Room gpu(std::uint64_t bytes, std::uint64_t host = 64 * gib) { return {bytes, bytes, host}; }

TEST(Plan, IsSilentWhenEverythingFits) {
  const Explained roomy = planned({}, {32 * gib});
  EXPECT_EQ(roomy.choice.quant, Quant::q8);
  EXPECT_EQ(roomy.choice.context, model_context);
  EXPECT_EQ(roomy.choice.streams, 16);
  EXPECT_TRUE(roomy.notices.empty());
  EXPECT_TRUE(
      planned({.quant = Quant::q4, .streams = 1, .context = 1000}, {5 * gib}).notices.empty());
}

TEST(Plan, KeepsAsFewExpertsOnTheHostAsItCan) {
  const Choice whole = planned({}, gpu(23 * gib), mixture).choice;
  EXPECT_TRUE(whole.resident_experts == 0 && !whole.streamed);
  // A GiB is left for the context, and 558 MiB for one layer's experts to pass through.
  const Explained split = planned({}, gpu(16 * gib), mixture);
  EXPECT_EQ(split.choice.quant, Quant::q4);
  EXPECT_EQ(split.choice.resident_experts, 156);
  EXPECT_GT(split.choice.context, 32768);
  EXPECT_TRUE(split.choice.streamed);
  EXPECT_EQ(Needs(mixture, split.choice).host, 2 * 100 * 80 * mib);
  EXPECT_TRUE(
      split.notices.back().starts_with("100 of each layer's 256 experts do not fit on the GPU"));

  const Explained one_copy = planned({}, gpu(16 * gib, 12 * gib), mixture);
  EXPECT_TRUE(!one_copy.choice.streamed && one_copy.choice.resident_experts > 156);
  EXPECT_TRUE(one_copy.notices.back().ends_with("the GPU would read prompts alone"));
  EXPECT_TRUE(refused({}, gpu(12 * gib, 8 * gib), "nor in the 8.0 GiB of host memory", mixture));
  EXPECT_TRUE(refused({}, gpu(2 * gib), "the model needs", mixture));
}

TEST(Plan, SplitsADenseModelByLayers) {
  const Sizes layered = sizes_by_bits([](std::uint64_t bits) {
    const std::uint64_t unit = bits * gib / 8;
    return model::Footprint{.movable = std::vector(40, model::Footprint::Movable{unit, unit}),
                            .weight_bytes = 44 * unit,
                            .slot_bytes = 50 * mib,
                            .page_bytes = 2 * mib};
  });
  EXPECT_EQ(planned({}, gpu(23 * gib), layered).choice.host_layers, 0);
  // Beside the weights, one stream of 4,096 tokens needs 274 MiB, and a layer that streams 576.
  EXPECT_EQ(planned({}, gpu(12 * gib + 850 * mib), layered).choice.host_layers, 20);
  const Explained tight = planned({}, gpu(12 * gib + 849 * mib), layered);
  EXPECT_EQ(tight.choice.host_layers, 21);
  EXPECT_TRUE(tight.notices.back().starts_with("the feed-forward weights of 21 of the 40 layers"));
  EXPECT_EQ(planned({}, gpu(12 * gib + 849 * mib, 11 * gib), layered).choice.host_layers, 19);
}

TEST(Plan, SpillsOnlyACacheThatIsAskedToBeLarger) {
  EXPECT_EQ(planned({}, gpu(48 * gib), mixture).spill_bytes, 0U);
  const Explained asked = planned({.cache_size = 10 * gib}, gpu(48 * gib), mixture);
  EXPECT_EQ(asked.cache_bytes + asked.spill_bytes, 10 * gib);
  EXPECT_LT(asked.cache_bytes, 4 * gib);
  EXPECT_EQ(planned({.cache_size = 99 * gib}, gpu(48 * gib), mixture).spill_bytes, 32 * gib);
}

TEST(Plan, SaysWhatMemoryCost) {
  const Explained shorter = planned({}, {12 * gib});
  EXPECT_EQ(shorter.choice.quant, Quant::q8);
  ASSERT_EQ(shorter.notices.size(), 1U);
  EXPECT_NE(shorter.notices[0].find(std::to_string(shorter.choice.context)), std::string::npos);

  const Explained coarser = planned({}, {4600 * mib});
  EXPECT_EQ(coarser.choice.quant, Quant::q4);
  EXPECT_LT(coarser.choice.streams, 16);
  EXPECT_EQ(coarser.notices.size(), 3U);
}

TEST(Plan, ThePrecisionDoesNotDependOnWhatIsFree) {
  EXPECT_EQ(planned({}, {9 * gib, 7 * gib}).choice.quant, Quant::q4);
  EXPECT_TRUE(refused({}, {7 * gib, 12 * gib}, "would fit with --quant q4"));
}

TEST(Plan, KeepsAQuantisedFileAsItIsAndSaysWhenThatCostsSomething) {
  const auto file = [](int widened) {
    return sizes_by_bits([=](std::uint64_t bits) {
      return model::Footprint{.weight_bytes = std::min<std::uint64_t>(bits, 6) * gib,
                              .quantised_weights = 110,
                              .converted_weights = 100,
                              .widened_weights = widened};
    });
  };
  EXPECT_EQ(planned({}, {8 * gib}, file(0)).choice.quant, Quant::automatic);
  EXPECT_TRUE(planned({}, {8 * gib}, file(0)).notices.empty());
  EXPECT_TRUE(planned({Quant::none}, {8 * gib}, file(7)).notices.empty());
  EXPECT_TRUE(planned({}, {8 * gib}, file(7)).notices.at(0).starts_with("7 weights"));
  EXPECT_TRUE(
      planned({Quant::q4}, {8 * gib}, file(0)).notices.at(0).starts_with("--quant q4 rounds 100"));
  EXPECT_TRUE(refused({}, {5 * gib}, "would fit with --quant q4", file(0)));
}

TEST(Plan, KeepsAsFewLayersCompactAsWillFit) {
  const Sizes lattice = sizes_by_bits([](std::uint64_t bits) {
    return model::Footprint{.widening = std::vector<std::uint64_t>(bits == 6 ? 11 : 0, 100 * mib),
                            .weight_bytes = std::min<std::uint64_t>(bits, 4) * gib,
                            .quantised_weights = 100,
                            .widened_weights = 100};
  });
  EXPECT_EQ(planned({}, {5 * gib}, lattice).choice.compact_layers, 0);
  const Explained tight = planned({}, {4 * gib - 250 * mib}, lattice);
  EXPECT_EQ(tight.choice.compact_layers, 4);
  EXPECT_NE(tight.notices.at(0).find("of 4 of 10 layers"), std::string::npos);
  EXPECT_TRUE(refused({}, {3 * gib}, "weights 2.9 GiB", lattice));
}

TEST(Plan, StaysWithinWhatIsAvailableAndHoldsOneWholeContext) {
  for (std::uint64_t available = 4400 * mib; available < 40 * gib; available += available / 7) {
    const Explained plan = planned({}, {available});
    const Needs needs(dense, plan.choice);
    EXPECT_LE(needs.fixed() + plan.paged_bytes, available);
    EXPECT_GE(plan.paged_bytes, (plan.choice.streams * 50 + plan.choice.context / 64 * 2) * mib);
  }
}

TEST(Plan, RequestsGetAnEighthOfWhatIsSpare) {
  const auto spare = [](const Room& room) {
    return planned({}, room).request_bytes - Needs::least_for_requests;
  };
  const std::uint64_t least = Needs(dense, modest(ideal(dense, {}), {})).total();
  EXPECT_EQ(spare({least}), 0U);
  EXPECT_EQ(spare({least + 8 * gib}), gib);
  EXPECT_EQ(spare({900 * gib}), 2 * gib);
  EXPECT_EQ(spare(gpu(least, Needs::program + 4 * gib)), gib / 2);
}

TEST(Plan, PagesAndSlotsBothFitInTheAddressSpace) {
  const Explained plan = planned({}, within_address_space(dense, {}, {32 * gib}, 16 * gib));
  const std::uint64_t reserved = Needs(dense, plan.choice).fixed() + 2 * plan.paged_bytes;
  EXPECT_LE(reserved, 16 * gib);
  EXPECT_GT(reserved, 15 * gib);
  EXPECT_EQ(within_address_space(dense, {}, {32 * gib}, 99 * gib).available, 32 * gib);
  EXPECT_TRUE(refused({}, within_address_space(dense, {}, {6 * gib, 32 * gib}, 6 * gib), "ulimit"));
}

TEST(Plan, TheCacheCostsNoContextAndSaysWhenItIsCutDown) {
  const Explained without = planned({.cache_size = 0}, {12 * gib});
  const Explained greedy = planned({.cache_size = 100 * gib}, {12 * gib});
  EXPECT_EQ(without.cache_bytes, 0U);
  EXPECT_EQ(greedy.choice.context, without.choice.context);
  EXPECT_LT(greedy.paged_bytes, 4 * gib);
  EXPECT_NE(greedy.notices.back().find("the cache holds"), std::string::npos);
  EXPECT_EQ(planned({}, {12 * gib}).cache_bytes, greedy.cache_bytes / 2);
  EXPECT_EQ(planned({.cache_size = gib}, {32 * gib}).cache_bytes, gib);
}

TEST(Plan, CountsTheRowsThatVerifyDrafts) {
  const Choice plain = planned({}, {32 * gib}).choice;
  const Choice drafted =
      planned({.draft_tokens = 4, .lookup = Asked::Part::yes}, {32 * gib}).choice;
  EXPECT_EQ(Needs(dense, drafted).activations - Needs(dense, plain).activations,
            64 * (mib / 8 + mib) + 80 * mib / 2);
}

TEST(Plan, IncludesEachOptionalPartThatThereIsRoomFor) {
  // The vision encoder may cost any of the context, and the drafter half.
  const auto included = [](std::uint64_t vision, std::uint64_t drafter) {
    Sizes sizes = dense;
    sizes.vision_bytes = vision;
    for (auto& [quant, networks] : sizes.at) networks.drafter.weight_bytes = drafter;
    const Choice choice = planned({.network = Asked::Part::if_room}, {13 * gib}, sizes).choice;
    EXPECT_EQ(choice.quant, Quant::q8);
    return std::pair(choice.vision, choice.network);
  };
  EXPECT_EQ(included(gib, gib), std::pair(true, true));
  EXPECT_EQ(included(3 * gib, gib / 4), std::pair(true, true));
  EXPECT_EQ(included(gib, 2 * gib), std::pair(true, false)) << "most of the context";
  EXPECT_EQ(included(6 * gib, gib), std::pair(false, true)) << "q4";
  EXPECT_EQ(included(12 * gib, 12 * gib), std::pair(false, false)) << "a refusal";
}

TEST(Plan, RefusesWithTheSizesAndOptionsThatFit) {
  EXPECT_TRUE(refused({Quant::q8}, {6 * gib}, "(weights 8.0 GiB"));
  EXPECT_TRUE(
      refused({Quant::q8}, {6 * gib}, "6.0 GiB of memory is free; it would fit with --quant q4"));
  EXPECT_TRUE(refused({.quant = Quant::q8, .context = 200000}, {11 * gib},
                      "with --context 91008, or --quant q4"));
  EXPECT_EQ(planned({.quant = Quant::q8, .context = 91008}, {11 * gib}).choice.context, 91008);
  EXPECT_TRUE(refused({.quant = Quant::q4, .streams = 500}, {6 * gib}, "with --streams 1"));
  EXPECT_TRUE(refused({}, {2 * gib}, "choose a smaller model"));
}

}  // namespace
}  // namespace weir::planner
