#include "engine/rig.h"
#include "support/random.h"
#include "support/testing.h"

namespace weir::engine {
namespace {

using Cause = CacheMiss::Cause;
using Tokens = std::vector<Token>;

Job chat(const std::vector<Tokens>& turns, int max_tokens = 4) {
  Job made = job({}, max_tokens);
  for (const Tokens& turn : turns) {
    made.turns.push_back(static_cast<int>(made.prompt.size()));
    made.prompt = made.prompt + turn;
  }
  return made;
}

/// Over a recurrent model and a plain one.
class Cache : public testing::TestWithParam<const char*> {
 protected:
  static RigOptions options(int cached_pages = 128, int cached_slots = 32) {
    return {.shape = GetParam(), .cached_pages = cached_pages, .cached_slots = cached_slots};
  }
  static bool recurrent() { return std::string_view(GetParam()) == "tiny"; }

  /// No two begin alike.
  Tokens text(int count) { return Tokens{first++ % tokens} + random.tokens(count - 1, tokens); }

  test::Random random{0};
  Token first = 0;
  const Tokens opening = {250, 251, 252};
};

INSTANTIATE_TEST_SUITE_P(, Cache, testing::Values("tiny", "tiny-llama"));

TEST_P(Cache, AConversationReadsOnlyWhatIsNew) {
  Rig rig(options());
  std::vector turns{text(100), text(30), opening};
  auto reply = rig.run(chat(turns, 20));
  EXPECT_EQ(reply->miss->cause, Cause::unseen);
  for (int round = 0; round < 4; ++round) {
    turns.back() = opening + reply->tokens;
    turns.insert(turns.end(), {text(40), opening});
    reply = rig.run(chat(turns, 20));
    EXPECT_EQ(reply->timings.prompt_n, 1 + 40 + 3);  // A reply's last token has not been read.
    EXPECT_FALSE(reply->miss);
  }
  const EngineStats stats = rig.scheduler.stats();
  EXPECT_EQ(stats.generated_tokens, 100U);
  EXPECT_EQ(stats.cache_queries - stats.cache_hits, 133U + 4 * 44);
}

TEST_P(Cache, SpillIsRoomForSnapshotsAlone) {
  for (const int spilled : {0, 40}) {
    RigOptions small = options(24, 0);
    small.pages = 24;
    small.slots = 2;
    small.spilled_slots = spilled;
    Rig rig(small);
    std::vector<Tokens> prompts(60);
    for (Tokens& prompt : prompts) prompt = text(40);
    // Short prompts that need many snapshots, and then enough to run out of pages.
    for (int i = 0; i < 16; ++i) rig.run(chat({prompts[i], opening}));
    int hits = 0;
    for (int i = 15; i >= 12; --i)
      hits += rig.run(chat({prompts[i], opening}))->timings.cache_n > 0;
    const std::uint64_t held = rig.scheduler.stats().cache_bytes;
    EXPECT_EQ(held > rig.settings.memory_bytes, recurrent() && spilled > 0);
    EXPECT_TRUE(hits == 4 || spilled == 0);
    for (const Tokens& prompt : prompts) EXPECT_FALSE(rig.run(chat({prompt + text(130)}))->failure);
  }
}

TEST_P(Cache, ResumesWherePromptsPart) {
  Rig rig(options());
  const Tokens system = text(5);
  const Tokens earlier = text(40);
  const Tokens question = text(60);
  const auto reply = rig.run(chat({system, earlier, question, opening}));
  const auto reused = [&](const std::vector<Tokens>& turns) {
    return rig.run(chat(turns))->timings.cache_n;
  };
  EXPECT_EQ(reused({system, text(20), opening}), 5);
  EXPECT_GE(reused({system, earlier, question, opening}), 105);
  EXPECT_GE(reused({system, earlier, question, opening + Tokens{reply->tokens[0] + 1}, opening}),
            105);

  const Tokens half(question.begin(), question.begin() + 30);
  const auto edited = rig.run(chat({system, earlier, half + Tokens(9, question[30] + 1), opening}));
  EXPECT_EQ(edited->timings.cache_n, recurrent() ? 45 : 75);
  EXPECT_EQ(to_string(*edited->miss), "the prompt changed at token 75, in turn 2");
  EXPECT_EQ(reused({system, earlier, half + Tokens(9, question[30] + 2), opening}), 75);
}

TEST_P(Cache, ALongPromptCanBeResumedAlongTheWay) {
  Rig rig(options());
  Tokens prompt = text(2400);
  rig.run(job(prompt, 1));
  ++prompt[2300];
  EXPECT_EQ(rig.run(job(prompt, 1))->timings.cache_n, recurrent() ? 2048 : 2300);
}

TEST_P(Cache, ReasoningIsKeptWhenACallIsWrittenDifferently) {
  Rig rig(options());
  const Tokens prompt = text(20);
  const auto sampled = [&] { return job(prompt, 60, {.temperature = 1e6F, .seed = 1}); };
  Tokens reply = Rig({.shape = GetParam()}).run(sampled())->tokens;
  Job calls = sampled();
  goal(calls).call_token = reply[40];
  rig.run(std::move(calls));
  ++reply[45];
  EXPECT_GE(rig.run(job(prompt + reply, 1))->timings.cache_n, 60);
}

TEST_P(Cache, RequestsThatArriveTogetherComputeTheirPrefixOnce) {
  RigOptions few_at_once = options();
  few_at_once.chunk = 64;
  Rig rig(few_at_once);
  const Tokens shared = text(300);
  std::vector<std::shared_ptr<Recorder>> replies;
  replies.reserve(3);
  for (int i = 0; i < 3; ++i) replies.push_back(rig.add(job(shared + text(50), 5)));
  const Tokens prompt = text(200);
  for (int i = 0; i < 6; ++i) replies.push_back(rig.add(job(prompt, 5)));
  rig.drain();
  int computed = 0;
  for (const auto& reply : replies) computed += reply->timings.prompt_n;
  // Without recurrent state, two start when the last chunk is all that they would wait for.
  EXPECT_LE(computed, 300 + 3 * 50 + 200 + 5 + (recurrent() ? 0 : 2 * 7));
}

TEST_P(Cache, ACancelledRequestKeepsItsChunksAndAFailedOneNothing) {
  Rig rig(options());
  const Tokens prompt = text(600);
  const auto failing = rig.add(chat({prompt, text(30), opening}));
  failing->after_token = [](Recorder&) { throw Error(ErrorKind::internal, "from the sink"); };
  rig.drain();
  EXPECT_EQ(rig.scheduler.stats().cache_bytes, 0U);

  const auto cancelled = rig.add(job(prompt, 1));
  rig.step();
  rig.step();
  cancelled->cancelled = true;
  rig.drain();
  EXPECT_EQ(cancelled->miss->cause, Cause::unseen);
  EXPECT_EQ(rig.run(job(prompt, 1))->timings.cache_n, 512);
}

TEST_P(Cache, APreemptedRequestResumesFromWhatIsLeftAndSaysWhatItLost) {
  const Tokens system = text(320);
  const auto run = [&](int cached_pages, int older_tokens) {
    // Each fits alone, but not with the other's last pages.
    Rig rig({.shape = GetParam(),
             .pages = 12,
             .slots = recurrent() ? 3 : 0,
             .cached_pages = cached_pages});
    rig.add(job({1}, older_tokens));
    const auto paused = rig.run(chat({system, {2}, opening}, 420));
    EXPECT_GT(rig.scheduler.stats().preemptions, 0U);
    EXPECT_EQ(paused->tokens.size(), 420U);
    EXPECT_EQ(paused->timings.prompt_n, 324);
    return paused;
  };
  const auto uncached = run(0, 400);
  EXPECT_EQ(uncached->miss->cause, Cause::preempted);
  EXPECT_EQ(uncached->timings.reread_n, uncached->miss->parted_at);
  EXPECT_GT(uncached->timings.reread_n, 500);
  // Pages go one at a time. A snapshot is whole or lost, so it is made while there is still room.
  EXPECT_LE(run(64, recurrent() ? 300 : 250)->timings.reread_n, recurrent() ? 0 : 64);
}

TEST_P(Cache, AReplyThatAStopStringCutIsNotReadAgain) {
  for (const int drafts : {0, 4}) {
    RigOptions drafting = options();
    drafting.drafting = {.lookup = drafts > 0, .fixed = drafts, .rows = 4 * drafts};
    Rig rig(drafting);
    Tokens prompt = text(40);
    Job repetitive = job(prompt, 90, {.logit_bias = {{9, 100}}});
    const auto reply = rig.add(std::move(repetitive));
    reply->held = {10, 11, 58, 59};
    reply->stops_at = 60;
    rig.drain();
    prompt = prompt + Tokens(57, 9) + text(5);
    const auto next = rig.run(job(prompt, 4));
    EXPECT_EQ(next->timings.prompt_n, 5) << drafts;
    EXPECT_TRUE(test::same_bits(next->logprobs, Rig({GetParam()}).run(job(prompt, 4))->logprobs));
  }
}

TEST_P(Cache, OneConversationMayFillTheMemory) {
  for (const bool stretches : {true, false}) {
    Rig rig({.shape = GetParam(),
             .streams = 1,
             .pages = 16,
             .slots = 1,
             .cached_pages = 8,
             .stretches = stretches});
    Tokens prompt;
    std::shared_ptr<Recorder> reply;
    for (int turn = 0; turn < 10; ++turn) {
      prompt = prompt + text(98);
      reply = rig.run(job(prompt, 4));
      prompt = prompt + reply->tokens;
      EXPECT_TRUE(!stretches || reply->timings.reread_n == 0) << turn;
    }
    if (stretches) {
      EXPECT_EQ(reply->timings.prompt_n, 99);
      prompt.resize(prompt.size() - 4);
      EXPECT_TRUE(
          test::same_bits(reply->logprobs, Rig({GetParam()}).run(job(prompt, 4))->logprobs));
    } else {
      EXPECT_EQ(reply->miss->cause, Cause::evicted);
      EXPECT_EQ(reply->timings.reread_n, reply->timings.prompt_n - 99);
    }
  }
}

TEST_P(Cache, SaltsAndScoringAndAZeroBudgetBypassIt) {
  const Tokens prompt = text(100);
  Rig rig(options());
  const auto run = [&](const char* salt, std::optional<int> score_from = {}) {
    Job made = job(prompt, 1);
    made.salt = salt;
    goal(made).score_from = score_from;
    return rig.run(std::move(made));
  };
  run("a");
  EXPECT_EQ(run("b")->miss->cause, Cause::unseen);
  EXPECT_EQ(run("")->timings.cache_n, 0);
  EXPECT_EQ(run("a")->timings.cache_n, 99);
  EXPECT_EQ(run("a", 1)->prompt_logprobs.size(), 99U);

  Rig off(options(0, 0));
  off.run(job(prompt, 1));
  const auto again = off.run(job(prompt, 1));
  EXPECT_EQ(again->timings.cache_n, 0);
  EXPECT_FALSE(again->miss);
}

TEST_P(Cache, SideRequestsCannotPushOutALongChat) {
  for (const bool same_system : {false, true}) {
    Rig rig(options(24, 7));
    const Tokens system = text(200);
    std::vector turns{system, text(100), opening};
    for (int round = 0; round < 8; ++round) {
      turns.back() = opening + rig.run(chat(turns))->tokens;
      turns.insert(turns.end(), {text(100), opening});
    }
    const Tokens side = same_system ? system : text(30);
    for (int i = 0; i < 80; ++i) rig.run(chat({side, text(20 + i % 40), opening}));
    EXPECT_EQ(rig.run(chat(turns))->timings.prompt_n, 104) << same_system;
  }
}

TEST_P(Cache, ReuseGoesOnWhenItIsFull) {
  Rig rig(options(16, 6));
  const Tokens oldest = text(300);
  rig.run(job(oldest, 1));
  for (int i = 0; i < 8; ++i) rig.run(job(text(300), 1));
  const auto evicted = rig.run(job(oldest, 1));
  EXPECT_EQ(evicted->miss->cause, Cause::evicted);
  EXPECT_EQ(evicted->miss->parted_at, 300);

  // Two short chats take turns, and are each worth less than what is there.
  std::array chats{text(80), text(80)};
  for (int round = 0; round < 6; ++round) {
    for (Tokens& prompt : chats) {
      const auto reply = rig.run(job(prompt, 2));
      if (round >= 3) {
        EXPECT_EQ(reply->timings.prompt_n, 21) << round;
      }
      prompt = prompt + reply->tokens + text(20);
    }
  }
}

/// Requests that extend, edit and repeat earlier ones, and come and go at any step.
class Crowd {
 public:
  Crowd(const char* shape, int seed) : random_(seed), cold_({.shape = shape}) {
    const bool tight = seed % 2;
    options_ = {.shape = shape,
                .chunk = random_.pick(std::array{7, 40, 256}),
                .streams = random_.between(2, 5),
                .pages = tight ? 8 : 64,
                .slots = tight ? random_.between(1, 2) : 24,
                .cached_pages = random_.between(3, 24),
                .cached_slots = random_.between(1, 8),
                .stretches = seed % 5 == 0,
                .folder = seed % 3 ? folder_.path().string() : "",
                .folder_bytes = std::uint64_t{1} << random_.between(19, 24)};
    rig_.emplace(options_);
  }

  void act() {
    const int action = random_.between(0, 39);
    if (action < 9) {
      submit();
    } else if (action < 11 && !requests_.empty()) {
      requests_[requests_.size() - 1 - random_.between(0, 1) % requests_.size()].sink->cancelled =
          true;
    } else if (action == 11) {
      restart();
    } else {
      for (int steps = random_.between(1, 16); steps > 0; --steps) rig_->step();
    }
  }

  void compare_with_cold_runs() {
    rig_->drain();
    restart();
    for (const auto& [plan, sink] : requests_) {
      ASSERT_TRUE(sink->reason || (plan.fails && sink->failure));
      const auto cold = cold_.run(to_job(plan));
      const auto same = [&, &warm = *sink](std::vector<float> Recorder::*field) {
        const std::span whole((*cold).*field);
        const bool complete = warm.reason == FinishReason::length;
        return test::same_bits(warm.*field, complete ? whole : whole.first((warm.*field).size()));
      };
      ASSERT_TRUE(same(&Recorder::logits));
      ASSERT_TRUE(same(&Recorder::prompt_logprobs));
      ASSERT_TRUE(same(&Recorder::logprobs));
    }
  }

  EngineStats totals;

 private:
  struct Plan {
    Tokens prompt;
    std::vector<int> turns;
    std::string salt;
    int max_tokens;
    int scored;  ///< The prompt's last tokens, whose scores or whole logits are compared.
    bool fails;
  };
  struct Request {
    Plan plan;
    std::shared_ptr<Recorder> sink;
  };

  static Job to_job(const Plan& plan) {
    Job made = job(plan.prompt, plan.max_tokens, {.temperature = 1, .seed = plan.max_tokens});
    made.turns = plan.turns;
    made.salt = plan.salt;
    goal(made).call_token = 7;
    const int first = std::max<int>(1, std::ssize(plan.prompt) - plan.scored);
    goal(made).score_from = first;
    if (plan.max_tokens == 0) made.goal = Logits{first};
    return made;
  }

  void submit() {
    Plan plan{.salt = random_.between(0, 3) ? "" : "tenant"};
    if (!requests_.empty() && random_.between(0, 7) > 0) {
      const Request& earlier = random_.pick(requests_);
      plan = earlier.plan;
      if (random_.between(0, 2) > 0) plan.prompt = plan.prompt + earlier.sink->tokens;
      if (random_.between(0, 2) == 0 || plan.prompt.size() > 250) {
        plan.prompt.resize(random_.between(1, std::min<int>(250, std::ssize(plan.prompt))));
      }
    }
    if (plan.prompt.empty() || random_.between(0, 3) > 0) {
      if (random_.between(0, 2) > 0) plan.turns.push_back(static_cast<int>(plan.prompt.size()));
      plan.prompt = plan.prompt + random_.tokens(random_.between(1, 80), tokens);
    }
    // The edge of a page is where mistakes hide.
    if (random_.between(0, 3) == 0 && plan.prompt.size() > 66) {
      plan.prompt.resize((plan.prompt.size() - 2) / 64 * 64 + random_.between(-1, 2));
    }
    plan.max_tokens = random_.between(0, random_.between(0, 2) ? 20 : 180);
    plan.scored = random_.between(0, 2);
    plan.fails = random_.between(0, 7) == 0;
    Job made = to_job(plan);
    made.group = random_.between(1, 3);
    requests_.push_back({plan, rig_->add(std::move(made))});
    const int stop = random_.between(1, 30);
    requests_.back().sink->held = {stop - 2, stop - 1, random_.between(1, 30)};
    if (random_.between(0, 2) == 0) requests_.back().sink->stops_at = stop;
    if (!plan.fails) return;
    requests_.back().sink->after_token = [](Recorder& self) {
      if (self.tokens.size() == 3) throw Error(ErrorKind::internal, "from the sink");
    };
  }

  void restart() {
    rig_->scheduler.cancel_all();
    rig_->scheduler.check();
    const EngineStats stats = rig_->scheduler.stats();
    totals.cache_hits += stats.cache_hits;
    totals.cache_queries += stats.cache_queries;
    totals.preemptions += stats.preemptions;
    EXPECT_EQ(stats.kv_usage, 0);
    EXPECT_EQ(rig_->notices.find("skipped"), std::string::npos) << rig_->notices;
    rig_.emplace(options_);
  }

  test::Random random_;
  test::TemporaryFolder folder_;
  RigOptions options_;
  Rig cold_;
  std::optional<Rig> rig_;
  std::vector<Request> requests_;
};

TEST_P(Cache, AnyInterleavingGivesTheLogitsOfAColdRun) {
  const char* more = std::getenv("WEIR_CACHE_SEEDS");
  EngineStats totals;
  for (int seed = 0; seed < (more ? std::stoi(more) : 12); ++seed) {
    SCOPED_TRACE(seed);
    Crowd crowd(GetParam(), seed);
    for (int i = 0; i < 100; ++i) crowd.act();
    ASSERT_NO_FATAL_FAILURE(crowd.compare_with_cold_runs());
    totals.cache_hits += crowd.totals.cache_hits;
    totals.cache_queries += crowd.totals.cache_queries;
    totals.preemptions += crowd.totals.preemptions;
  }
  EXPECT_GT(totals.cache_hits, totals.cache_queries / 5);
  EXPECT_GT(totals.preemptions, 0U);
}

}  // namespace
}  // namespace weir::engine
