// No job holds up another.

#include <future>

#include "engine/rig.h"
#include "support/random.h"
#include "support/testing.h"

namespace weir::engine {
namespace {

using Recorders = std::vector<std::shared_ptr<Recorder>>;

Job sampled(int seed, int max_tokens) {
  return job({1, 2, 3}, max_tokens, {.temperature = 1, .seed = seed});
}

Recorders add_group(Rig& rig, int count, int max_tokens) {
  const std::uint64_t group = new_group();
  Recorders recorders;
  for (int i = 0; i < count; ++i) {
    Job made = sampled(i, max_tokens);
    made.group = group;
    made.stem = std::make_shared<std::vector<Token>>(std::exchange(made.prompt, {3}));
    made.stem_length = 2;
    recorders.push_back(rig.add(std::move(made)));
  }
  return recorders;
}

int count_ended(const Recorders& recorders) {
  return static_cast<int>(
      std::ranges::count_if(recorders, [](const auto& each) { return each->reason.has_value(); }));
}

TEST(Fairness, GroupsTakeTurnsWhateverTheirSize) {
  for (const int streams : {1, 4}) {
    Rig rig({.streams = streams});
    const Recorders many = add_group(rig, 40, 5);
    rig.step();
    EXPECT_EQ(rig.scheduler.stats().waiting, 40 - streams);
    const Recorders few = add_group(rig, 4, 5);
    while (count_ended(few) < 4) rig.step();
    EXPECT_LE(count_ended(many), 4 + streams);
  }
}

TEST(Fairness, AJobDeepInItsGroupIsCancelledWithinAStep) {
  Rig rig({.streams = 1});
  const Recorders many = add_group(rig, 9, 5);
  many[7]->cancelled = true;
  rig.step();
  EXPECT_EQ(many[7]->reason, FinishReason::cancelled);
  EXPECT_EQ(count_ended(many), 1);
  rig.scheduler.cancel_all();
  EXPECT_EQ(count_ended(many), 9);
}

TEST(Fairness, AGroupWithEveryStreamGivesOneUpAndLosesNothing) {
  for (const char* shape : {"tiny", "tiny-llama"}) {
    Rig rig({.shape = shape, .cached_pages = 4, .cached_slots = 2});
    const Recorders many = add_group(rig, 4, 60);
    for (int i = 0; i < 30; ++i) rig.step();
    const auto hello = rig.add(job(test::Random(0).tokens(200, tokens), 20));
    for (int i = 0; i < 28; ++i) rig.step();
    EXPECT_TRUE(hello->reason);
    rig.drain();
    EXPECT_EQ(rig.scheduler.stats().preemptions, 1U);
    EXPECT_LE(many[3]->timings.reread_n, 2) << "only the prompt, which the first had read";
    EXPECT_TRUE(test::same_bits(many[3]->logprobs, Rig({shape}).run(sampled(3, 60))->logprobs));
  }
}

TEST(Fairness, ShortJobsPassOneThatWaitsForMemoryButNotForEver) {
  Rig rig({.shape = "tiny-llama", .pages = 8});
  const auto stream = rig.add(job({1}, 40));
  const auto long_one = rig.add(job(std::vector<Token>(500, 2), 1));
  Recorders passers;
  for (int step = 0; step < 200 && !long_one->reason; ++step) {
    if (step % 4 == 0) passers.push_back(rig.add(job({3}, 7)));  // So that one always runs.
    rig.step();
    if (step == 30) {
      EXPECT_GE(count_ended(passers), 6);
    }
  }
  EXPECT_TRUE(long_one->reason);
}

/// Each of its masks takes until the test lets it go. It allows only token 5.
struct SlowGuide final : Guide {
  bool is_ready() override { return ready; }
  void prepare() override {
    release.get();
    ready = true;
  }
  std::span<const std::uint64_t> allowed() override {
    EXPECT_TRUE(ready);
    return mask;
  }
  void accept(Token) override { ready = false; }

  std::shared_future<void> release;
  bool ready = false;
  const std::array<std::uint64_t, tokens / 64> mask{1 << 5};
};

TEST(Fairness, ASlowMaskHoldsUpOnlyItsOwnJob) {
  Rig rig({.drafting = {.lookup = true, .fixed = 3, .rows = 12}});
  std::promise<void> gate;
  std::promise<void> broken;
  broken.set_exception(std::make_exception_ptr(std::runtime_error("too hard")));
  const auto guided = [&](const std::shared_future<void>& release) {
    Job made = job(std::vector<Token>(9, 5), 6);
    const auto guide = std::make_shared<SlowGuide>();
    guide->release = release;
    goal(made).guide = guide;
    return rig.add(std::move(made));
  };
  const std::shared_future<void> opened = gate.get_future();
  const Recorders slow{guided(opened), guided(opened), guided(broken.get_future())};
  const auto stream = rig.add(job({1}, 30));
  for (int i = 0; i < 31; ++i) rig.step();
  EXPECT_TRUE(stream->reason);
  slow[0]->cancelled = true;
  rig.step();
  EXPECT_EQ(slow[0]->reason, FinishReason::cancelled);
  EXPECT_TRUE(slow[1]->tokens.empty());

  gate.set_value();
  rig.drain();
  EXPECT_EQ(slow[1]->tokens, std::vector<Token>(6, 5));
  EXPECT_TRUE(slow[2]->failure);
}

TEST(Fairness, APromptKeepsItsShareWhenACrowdArrives) {
  PrefillBudget budget(512);
  const auto read = [&](int decoding) {
    PrefillBudget::Claim claim{nullptr, 0, 10'000, 10'000};
    budget.divide({&claim, 1}, decoding);
    budget.record(decoding + claim.count);
    return claim.count;
  };
  for (int i = 0; i < 5; ++i) read(1);
  for (int i = 0; i < 8; ++i) read(64);
  EXPECT_GT(read(64), 3 * 64);
}

}  // namespace
}  // namespace weir::engine
