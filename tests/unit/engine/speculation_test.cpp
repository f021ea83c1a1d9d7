// Speculation changes no bit of any reply, and stops where it does not pay.

#include <numeric>

#include "checkpoint/rope.h"
#include "engine/rig.h"
#include "engine/speculation/round.h"
#include "engine/speculation/sliced_drafter.h"
#include "support/random.h"
#include "support/testing.h"

namespace weir::engine {
namespace {

using Tokens = std::vector<Token>;

TEST(Round, KeepsTheLongestPrefixThatTheTargetChose) {
  const Tokens drafts = {1, 2, 3};
  EXPECT_EQ(count_accepted(drafts, Tokens{1, 2, 3, 4}), 3);
  EXPECT_EQ(count_accepted(drafts, Tokens{1, 9, 3}), 1);
  EXPECT_EQ(count_accepted(drafts, Tokens{9, 2, 3}), 0);
  EXPECT_TRUE(may_sample(drafts, {}) && may_sample(drafts, Tokens{1, 2, 3}));
  EXPECT_FALSE(may_sample(drafts, Tokens{1, 9}) || may_sample(drafts, Tokens{1, 2, 3, 4}));
  EXPECT_EQ(count_judged(drafts, Tokens{1, 9}), 2);
  EXPECT_EQ(count_judged(drafts, Tokens{1, 2, 3, 4}), 3);
  EXPECT_EQ(count_judged(drafts, Tokens{1}), 1);
}

// The drafters.

Source noise(const checkpoint::TensorSpec& spec) {
  test::Random random(std::hash<std::string>()(spec.name));
  auto source = std::make_shared<test::MatrixInMemory>(random, spec.rows, spec.columns);
  for (float& value : source->values) value += spec.role == checkpoint::Role::norm ? 1 : 0;
  return source;
}

checkpoint::DraftHead random_dflash(checkpoint::Config config, bool second) {
  config.family = checkpoint::Family::qwen3;
  config.layers.assign(2, {checkpoint::Mixer::attention});
  config.attention = {4, 2, 16, false, true, checkpoint::rope_frequencies(1e4, 16)};
  use_experts(config, {});
  config.ffn_width = 64;
  checkpoint::DflashConfig dflash{{{40, true}, {}}, {0, 1}, 0, 16, 299};
  if (second) dflash = {dflash.layers, {1}, 0, 16, 299, 2, 16, 8, 200};
  return make_dflash(config, dflash, noise);
}

struct Kind {
  const char* name;
  const char* shape;
  const char* drafter;
};

constexpr Kind kinds[] = {{"lookup", "tiny", "lookup"},
                          {"lookup_llama", "tiny-llama", "lookup"},
                          {"mtp", "tiny", "mtp"},
                          {"mtp_moe", "tiny-moe", "mtp"},
                          {"dflash", "tiny", "dflash"},
                          {"dflash2", "tiny-llama", "dflash2"},
                          {"small_hybrid", "tiny-moe", "tiny"},
                          {"small_llama", "tiny", "tiny-llama"}};

/// A `count` of 0 leaves it to the controller.
RigOptions drafted(const Kind& kind, int count, RigOptions options = {}) {
  const std::string_view name = kind.drafter;
  const auto target = checkpoint::make_random(kind.shape);
  options.shape = kind.shape;
  options.drafting = {name == "lookup", count, options.streams * (count > 0 ? count : 4)};
  if (name == "lookup") return options;
  // The slice is too small for the replies, so it turns over, and at times is widened.
  DraftNetwork network{.slice = {.low = 64, .extra = 128}, .special_tokens = {256, 257}};
  if (name == "mtp") {
    network.source = make_mtp(target->config(), noise);
  } else if (name.starts_with("dflash")) {
    network.source = random_dflash(target->config(), name == "dflash2");
  } else {
    network.source = DraftNetwork::SmallModel(checkpoint::make_random(name));
  }
  options.network = network;
  return options;
}

/// Tokens that are not the last one but one, as a grammar might demand.
struct NoEcho final : Guide {
  std::span<const std::uint64_t> allowed() override { return mask; }
  void accept(Token token) override {
    mask.assign(4, ~std::uint64_t{0});
    mask[before / 64] &= ~(std::uint64_t{1} << before % 64);
    before = token;
  }

  std::vector<std::uint64_t> mask;
  Token before = 0;
};

/// A random drafter is often right where there are few tokens to choose from, or much noise.
Job varied_job(int seed) {
  test::Random random(seed);
  Job made = job(random.tokens(random.between(1, 70), tokens), random.between(20, 50));
  goal(made).logprobs = 2;
  goal(made).sampling.seed = seed;
  if (seed % 2 == 1) goal(made).sampling.temperature = 4;
  if (seed % 4 != 3) goal(made).vocabulary = 4;
  if (seed % 3 == 0) {
    goal(made).sampling.presence_penalty = 0.5;
    goal(made).sampling.frequency_penalty = 0.2;
    goal(made).sampling.repetition_penalty = 1.1;
    goal(made).sampling.top_p = 0.95;
  }
  if (seed % 5 == 1) goal(made).guide = std::make_unique<NoEcho>();
  if (seed % 5 == 2) {
    goal(made).end_tokens = {3};
    goal(made).min_tokens = 12;
  }
  if (seed % 5 == 3) goal(made).call_token = 2;
  return made;
}

testing::AssertionResult same_reply(const Recorder& a, const Recorder& b) {
  if (a.failure || a.tokens != b.tokens || a.reason != b.reason) {
    return testing::AssertionFailure()
           << testing::PrintToString(a.tokens) << " and " << testing::PrintToString(b.tokens);
  }
  return test::same_bits(a.logprobs, b.logprobs);
}

/// With one stream and no cache, the first slot is the last job's.
std::span<const float> last_state(const Rig& rig) {
  return {reinterpret_cast<const float*>(rig.decoder.slots()[0]), rig.layout.slot_bytes / 4};
}

void PrintTo(const Kind& kind, std::ostream* out) { *out << kind.name; }

class EveryDrafter : public testing::TestWithParam<Kind> {};

INSTANTIATE_TEST_SUITE_P(Speculation, EveryDrafter, testing::ValuesIn(kinds),
                         [](const auto& kind) { return kind.param.name; });

TEST_P(EveryDrafter, LeavesTheBitsOfTheReplyAndOfTheStateAtEveryCount) {
  Rig plain({.shape = GetParam().shape, .streams = 1});
  std::uint64_t rejected = 0;
  for (int count = 1; count <= Drafting::max; ++count) {
    Rig rig(drafted(GetParam(), count, {.streams = 1}));
    for (const int seed : {2 * count, 2 * count + 1}) {
      ASSERT_TRUE(same_reply(*rig.run(varied_job(seed)), *plain.run(varied_job(seed)))) << seed;
      ASSERT_TRUE(test::same_bits(last_state(rig), last_state(plain))) << seed;
    }
    const EngineStats stats = rig.scheduler.stats();
    EXPECT_GT(stats.accepted_tokens, 0U) << count;
    rejected += stats.draft_tokens - stats.accepted_tokens;
  }
  EXPECT_GT(rejected, 100U);
}

TEST_P(EveryDrafter, LeavesThemInBatchesWithCacheHits) {
  Rig plain({.shape = GetParam().shape});
  for (const int count : {0, 5}) {
    Rig rig(drafted(GetParam(), count,
                    {.chunk = 16, .pages = 8, .slots = 8, .cached_pages = 8, .cached_slots = 8}));
    std::vector<Tokens> histories(6);
    for (int turn = 0; turn < 3; ++turn) {
      const auto next = [&](int i) {
        Job made = varied_job(6 * turn + i);
        made.prompt = histories[i] + made.prompt;
        return made;
      };
      std::vector<std::shared_ptr<Recorder>> replies(6);
      for (int i = 0; i < 6; ++i) {
        replies[i] = rig.add(next(i));
        rig.step();
      }
      rig.drain();
      for (int i = 0; i < 6; ++i) {
        ASSERT_TRUE(same_reply(*replies[i], *plain.run(next(i)))) << turn << ' ' << i;
        histories[i] = next(i).prompt + replies[i]->tokens;
      }
    }
    const EngineStats stats = rig.scheduler.stats();
    EXPECT_GT(stats.cache_hits, 0U);
    EXPECT_TRUE(count == 0 || stats.accepted_tokens > 0);
  }
}

TEST_P(EveryDrafter, LeavesThemThroughAPreemption) {
  const auto ask = [](int seed) { return job({seed, 2}, 200, {.temperature = 4, .seed = seed}); };
  Rig plain({.shape = GetParam().shape});
  Rig rig(drafted(GetParam(), 3, {.streams = 2, .pages = 5, .slots = 2, .cached_pages = 5}));
  const std::array replies = {rig.add(ask(0)), rig.add(ask(1))};
  rig.drain();
  EXPECT_GT(rig.scheduler.stats().preemptions, 0U);
  for (const int seed : {0, 1}) EXPECT_TRUE(same_reply(*replies[seed], *plain.run(ask(seed))));
}

/// The logits that a job's drafts are drawn from.
std::vector<float> draft_logits(Rig& rig, Job made, int cached = 0) {
  std::vector<float> all;
  rig.device->on_draw = [&](const ops::SamplingParams& draw, std::span<const float> logits) {
    if (!draw.logprobs) all.insert(all.end(), logits.begin(), logits.end());
  };
  EXPECT_GE(rig.run(std::move(made))->timings.cache_n, cached);
  rig.device->on_draw = nullptr;
  EXPECT_FALSE(all.empty());
  return all;
}

TEST(Speculation, ACacheHitRestoresTheDraftersState) {
  const Sampling noisy{.temperature = 4, .seed = 1};
  for (const Kind& kind : std::span(kinds).subspan(2)) {
    const test::TemporaryFolder folder;
    RigOptions options = drafted(kind, 3);
    options.network->slice = {};
    Rig cold(options);
    options.cached_pages = 64;
    options.cached_slots = 32;
    options.folder = folder.path().string();
    Rig warm(options);
    // The history ends on a page's edge, so the page after it must not reach back.
    const Tokens prompt = test::Random(2).tokens(100, tokens);
    const Tokens reply = warm.run(job(prompt, 29, noisy))->tokens;
    const Tokens next = prompt + Tokens(reply.begin(), reply.end() - 1) + Tokens{5, 6, 7};
    const std::vector<float> expected = draft_logits(cold, job(next, 20, noisy));

    Rig restarted(options);
    EXPECT_TRUE(test::same_bits(draft_logits(restarted, job(next, 20, noisy), 128), expected))
        << kind.name;
    EXPECT_TRUE(test::same_bits(draft_logits(warm, job(next, 20, noisy), 128), expected))
        << kind.name;
  }
}

TEST(Speculation, ASmallModelDoesNotReadAConversationTwice) {
  const test::TemporaryFolder folder;
  const RigOptions options = drafted(
      kinds[6], 1,
      {.chunk = 16, .cached_pages = 64, .cached_slots = 32, .folder = folder.path().string()});
  // It catches up by a chunk a round, and drafts only then.
  const Tokens prompt = test::Random(2).tokens(200, tokens);
  Rig rig(options);
  EXPECT_EQ(rig.run(job(prompt, 6))->timings.draft_n, 0);
  const Tokens next = prompt + rig.run(job(prompt, 30))->tokens + Tokens{1, 2};
  EXPECT_GT(Rig(options).run(job(next, 6))->timings.draft_n, 0);
  EXPECT_GT(rig.run(job(next, 6))->timings.draft_n, 0);
}

TEST(Speculation, ADrafterThatIsTheTargetIsAlwaysRightWithItsNoiseAndPenalties) {
  for (const char* shape : {"tiny", "tiny-llama"}) {
    RigOptions options = drafted({shape, shape, shape}, 7);
    options.network->slice = {.low = 32, .extra = 256};
    options.network->special_tokens.clear();
    Tokens all(tokens);  // So the slice has every token, and most of them in another's column.
    std::iota(all.rbegin(), all.rend(), 0);
    Rig rig(options);
    const Sampling sampling{
        .temperature = 1, .top_k = 40, .presence_penalty = 2, .frequency_penalty = 1, .seed = 3};
    const Timings timings = rig.run(job(all, 65, sampling))->timings;
    EXPECT_EQ(timings.draft_n, 56) << shape;
    EXPECT_EQ(timings.draft_n_accepted, 56) << shape;
  }
}

TEST(Speculation, ADrafterThatIsNeverRightIsReported) {
  for (const char* drafter : {"tiny", "tiny-llama"}) {
    RigOptions options = drafted({"", "tiny", drafter}, 4);
    options.drafting.is_foreign = true;
    Rig rig(options);
    rig.run(job({1, 2, 3}, 60));
    EXPECT_EQ(rig.notices.find("almost never right") != rig.notices.npos,
              drafter != std::string_view("tiny"));
  }
}

TEST(Speculation, TheSliceIsWidenedWhileTheTargetsTokensMissIt) {
  RigOptions options = drafted({"", "tiny", "tiny"}, 1);
  options.network->slice = {.low = 32, .extra = 32};
  Rig rig(options);
  std::vector<std::size_t> widths;
  rig.device->on_draw = [&](const ops::SamplingParams& draw, std::span<const float> logits) {
    if (!draw.logprobs) widths.push_back(logits.size());
  };
  const Timings timings = rig.run(job({1, 2}, 100, {.temperature = 2, .seed = 1}))->timings;
  EXPECT_LE(widths.front(), 64U);
  EXPECT_EQ(widths.back(), 300U);
  EXPECT_GT(timings.draft_n_accepted, 35);
}

struct TokenEncoder final : model::ImageEncoder {
  void begin(const Image& image, ops::Rows out) override {
    checkpoint::make_random("tiny")->matrix("embed_tokens")->read(image.rgb()[0], {out.data, 128});
  }
  bool advance(int) override { return true; }
  std::uint64_t identity() const override { return 1; }
};

TEST(Speculation, MtpReadsAnImagesRowsInPlaceOfItsPads) {
  Rig rig(drafted(kinds[2], 2, {.image_encoder = std::make_shared<TokenEncoder>()}));
  Job pictured = job({1, 2, 7, 4}, 8);
  pictured.images.push_back({2, Image(32, 32, std::vector<std::uint8_t>(32 * 32 * 3, 9))});
  goal(pictured).vocabulary = 64;
  Job written = job({1, 2, 9, 4}, 8);
  goal(written).vocabulary = 64;
  const std::vector<float> expected = draft_logits(rig, std::move(written));
  EXPECT_TRUE(test::same_bits(draft_logits(rig, std::move(pictured)), expected));
}

/// Knows the reply, and spoils the drafts at these places of it.
struct Oracle final : NetworkDrafter {
  Oracle(Tokens known, std::set<int> places) : reply(std::move(known)), wrong(std::move(places)) {}

  Offer offer(const Sequence&, int max) override { return {std::vector<float>(max, 1)}; }
  void propose(std::span<Proposal> proposals) override {
    for (Proposal& proposal : proposals) {
      for (int at = proposal.sequence->replied(); std::ssize(proposal.drafts) < proposal.count;
           ++at) {
        proposal.drafts.push_back(reply[at] ^ (wrong.contains(at) ? 1 : 0));
      }
    }
  }
  void release(const Sequence&) override {}
  NetworkTraits traits() const override { return {}; }

  Tokens reply;
  std::set<int> wrong;
};

struct Scripted : testing::Test {
  RigOptions options(const std::set<int>& wrong, RigOptions made = {.streams = 1}) const {
    made.drafting = {.fixed = 8, .rows = 8 * made.streams};
    made.drafter = [=, this] { return std::make_unique<Oracle>(reply, wrong); };
    return made;
  }
  static Job ask(int length = 20) { return job({1, 2, 3}, length, {.temperature = 1, .seed = 1}); }

  Rig plain{{.streams = 1}};
  Tokens reply = plain.run(ask())->tokens;
};

TEST_F(Scripted, AMatchAfterAMissDoesNotCount) {
  Rig rig(options({3}));
  const auto drafted = rig.run(ask());
  EXPECT_EQ(drafted->tokens, reply);
  // Rounds of 8, 8 and 6 drafts, of which the first keeps 2.
  EXPECT_EQ(drafted->timings.draft_n, 22);
  EXPECT_EQ(drafted->timings.draft_n_accepted, 16);
  EXPECT_EQ(rig.scheduler.stats().accepted_tokens, 16U);
}

TEST_F(Scripted, AStopInsideAnAcceptedBlockLeavesTheStateAtTheStop) {
  Rig rig(options({}));
  for (int stop = 1; stop < 12; ++stop) {
    plain.run(ask(stop));
    const auto stopped = rig.add(ask());
    stopped->after_token = [&](Recorder& own) { own.cancelled = std::ssize(own.tokens) == stop; };
    rig.drain();
    EXPECT_EQ(stopped->tokens, Tokens(reply.begin(), reply.begin() + stop));
    EXPECT_TRUE(test::same_bits(last_state(rig), last_state(plain))) << stop;
  }
}

TEST_F(Scripted, AFailureInsideABlockEndsThatRequestAlone) {
  Rig rig(options({}, {.streams = 2, .cached_pages = 8, .cached_slots = 8}));
  const auto failing = rig.add(ask());
  const auto sound = rig.add(ask());
  failing->after_token = [](Recorder& own) {
    if (own.tokens.size() == 4) throw std::runtime_error("the listener failed");
  };
  rig.drain();
  EXPECT_TRUE(failing->failure);
  EXPECT_EQ(failing->tokens.size(), 4U);
  EXPECT_EQ(sound->tokens, reply);
}

TEST_F(Scripted, ARoundEndsWhereAToolCallOpensSoThatItsSnapshotIsLeft) {
  Rig rig(options({}, {.streams = 1, .cached_pages = 8, .cached_slots = 8}));
  Job calling = ask();
  goal(calling).call_token = reply[14];
  rig.run(std::move(calling));
  const Tokens rewritten = ask().prompt + Tokens(reply.begin(), reply.begin() + 15) + Tokens{0, 0};
  EXPECT_EQ(rig.run(job(rewritten, 1))->timings.cache_n, 3 + 14);
}

// Look-up.

Tokens echo(const Tokens& text, const Tokens& context) {
  Corpus corpus;
  for (const Token token : text) corpus.append(token);
  const auto rest = corpus.find(context).rest;
  return {rest.begin(), rest.end()};
}

TEST(Lookup, FindsTheLongestEchoAndThenTheLatest) {
  EXPECT_EQ(echo({7, 1, 2, 3, 8, 1, 2, 4}, {1, 2}), Tokens{4});
  EXPECT_EQ(echo({7, 1, 2, 3, 8, 1, 2, 4}, {7, 1, 2}), (Tokens{3, 8, 1, 2, 4}));
  EXPECT_EQ(echo({7, 1, 2, 3, 8, 1, 2, 4}, {9, 2}), Tokens{});
  // However often the last few tokens have been seen since.
  const Tokens passage = test::Random(1).tokens(20, 1000);
  Tokens text = passage + Tokens{5};
  for (int i = 0; i < 100; ++i) text = text + Tokens(passage.end() - 5, passage.end()) + Tokens{6};
  EXPECT_EQ(echo(text, passage).at(0), 5);
}

TEST(Lookup, DraftsFromEarlierRepliesOfTheSameSaltOnlyWhileReuseIsOn) {
  const auto accepted = [](Rig& rig, const char* salt) {
    Job made = job({1, 2, 3}, 40, {.temperature = 2, .seed = 1});
    made.salt = salt;
    return rig.run(std::move(made))->timings.draft_n_accepted;
  };
  Rig rig(drafted(kinds[0], 8, {.cached_pages = 8, .cached_slots = 8}));
  EXPECT_EQ(accepted(rig, "a"), 0);
  EXPECT_GT(accepted(rig, "a"), 30);
  EXPECT_EQ(accepted(rig, "b"), 0);
  Rig forgetful(drafted(kinds[0], 8));
  EXPECT_EQ(accepted(forgetful, "a") + accepted(forgetful, "a"), 0);
}

// The controller, on machines whose costs are known.

Offer at_rate(double acceptance, int max = Drafting::max) {
  Offer offer;
  for (double chance = acceptance; std::ssize(offer.chances) < max; chance *= acceptance) {
    offer.chances.push_back(static_cast<float>(chance));
  }
  return offer;
}

struct Machine {
  int streams = 1;
  int free_rows = 4;  ///< Those that the reading of the weights hides.
  double pass = 0.05;

  double step(int rows) const { return std::max(1 + 0.02 * rows, 1.0 * rows / free_rows); }

  /// The speed with no drafts is 1, and this is the best that any fixed count gives.
  double best_speed(double acceptance) const {
    double best = 1;
    double gained = 1;
    for (int count = 1; count <= 3 * (streams == 1 ? 5 : 1); ++count) {
      gained += at_rate(acceptance).chances[count - 1];
      best = std::max(best, gained * step(streams) / (step(streams * (1 + count)) + count * pass));
    }
    return best;
  }

  /// The speed that the controller gets, with timings that are noisy, drift, and at times stall.
  double run(Controller& controller, double acceptance, int rounds) {
    double gained = 0;
    double spent = 0;
    const std::vector<Stream> all(streams, {.network = at_rate(acceptance), .horizon = 100});
    for (int round = 0; round < rounds; ++round) {
      RoundTimes times{.streams = streams};
      for (const Choice& choice : controller.choose(all, true)) {
        times.drafts += choice.count;
        times.passes = std::max(times.passes, choice.count);
        gained += 1;
        for (int i = 0; i < choice.count; ++i) gained += all[0].network.chances[i];
      }
      network_rounds += times.passes > 0;
      spent += step(streams + times.drafts) + times.passes * pass;
      const double pace = (1 + round / 300.0) * (1 + random.normal(0.03F));
      times.step_seconds =
          step(streams + times.drafts) * pace * (random.between(0, 19) == 0 ? 3 : 1);
      times.pass_seconds = times.passes * pass * pace;
      controller.record(times);
    }
    return gained / streams * step(streams) / spent;
  }

  test::Random random{1};
  int network_rounds = 0;
};

TEST(Controller, FindsEachMachinesOwnBreakEven) {
  for (const int streams : {1, 16}) {
    for (const int free_rows : {1, 4, 100}) {
      for (const double pass : {0.05, 0.5}) {
        for (const double acceptance : {0.05, 0.3, 0.6, 0.9}) {
          Machine machine{streams, free_rows, pass};
          Controller controller({.weight = 0.2}, std::max(15, 3 * streams));
          const double speed = machine.run(controller, acceptance, 1500);
          EXPECT_GT(speed, std::max(0.97, 0.9 * machine.best_speed(acceptance)))
              << streams << " streams, " << free_rows << " rows, " << pass << ", " << acceptance;
        }
      }
    }
  }
}

TEST(Controller, ProbesOnlyRarelyBelowBreakEven) {
  Machine machine;
  Controller controller({.weight = 0.05}, 15);
  machine.run(controller, 0.01, 1000);
  EXPECT_GT(machine.network_rounds, 5);
  EXPECT_LE(machine.network_rounds, 1000 / Controller::probe_rounds);
}

TEST(Controller, GivesRowsToTheLikeliestDraftsAndPricesABacklog) {
  const Prices prices{{1, 1.05, 1.1, 1.15, 1.2}, {}, 0.05, 0.1};
  const std::vector<Stream> streams = {{at_rate(0.9), at_rate(0.5)}, {{}, at_rate(0.01)}};
  EXPECT_EQ(best_choices(streams, prices), (std::vector<Choice>{{false, 4}, {}}));

  Stream behind{at_rate(0.05), at_rate(0.7), 100};
  EXPECT_TRUE(best_choices({&behind, 1}, prices)[0].network);
  behind.network.backlog = 4000;
  EXPECT_EQ(best_choices({&behind, 1}, prices)[0], Choice{});
}

TEST(Controller, ABarIsTheTokensThatADraftsTimeWouldGive) {
  // Two drafts give 1.75 tokens in 1.4 steps. A fourth row would be much dearer.
  const Prices prices{{1, 1.1, 1.2, 1.3, 2, 2.1}, {}, 0.1, 0};
  const Stream stream{.network = at_rate(0.5)};
  const std::vector<Bar> bars = set_bars({&stream, 1}, {{{true, 2}}}, prices, 0);
  ASSERT_EQ(bars.size(), 4);
  EXPECT_FLOAT_EQ(bars[1].verify, 0.125);
  EXPECT_FLOAT_EQ(bars[2].draft, 0.25);
  EXPECT_FLOAT_EQ(bars[3].verify, 0.5);
}

/// It is sure of its drafts, or not, as a script says.
class ScriptedNetwork final : public SlicedDrafter {
 public:
  ScriptedNetwork(const checkpoint::Checkpoint& checkpoint, model::Decoder& decoder)
      : SlicedDrafter({checkpoint, decoder, Quant::q8, {}, {}}, decoder.device(), {}) {}

  void propose(std::span<Proposal> proposals) override {
    for (int depth = 0; !(proposals = worth_a_pass(proposals, depth)).empty(); ++depth) {
      std::vector<float> logits(tokens);
      logits[0] = depth < sure ? 20 : 1;
      sample({logits.data(), 1, tokens}, 0, proposals);
    }
  }

  int sure = 0;  ///< Of its first few.
};

TEST(Speculation, ANetworkStopsWhereItsDoubtsHaveProvedRight) {
  const auto checkpoint = checkpoint::make_random("tiny");
  const auto device = cpu::make_device(cpu::kernels_for(Isa::automatic), 1);
  model::Decoder decoder(*checkpoint, *device, Quant::q8, {1, 1, 1, 1});
  for (const bool doubts_matter : {true, false}) {
    ScriptedNetwork network(*checkpoint, decoder);
    Job endless = job({1, 2}, 1 << 14);
    endless.sink = std::make_shared<Recorder>();
    Sequence sequence(std::move(endless), {1, 2});
    Proposal proposal;
    for (int round = 0; round < 200; ++round) {
      network.sure = round % 4;
      network.offer(sequence, 6);
      proposal = {.sequence = &sequence, .count = 6, .bars = std::vector<Bar>(6, {0.1F, 0.2F})};
      network.propose({&proposal, 1});
      const int kept = static_cast<int>(proposal.drafts.size()) - proposal.doubtful;
      sequence.open_round(std::span(proposal.drafts).first(kept));
      const int right = doubts_matter ? network.sure : kept;
      for (int i = 0; i <= std::min(right, kept); ++i)
        sequence.take(ops::Sample{{i < right ? 0 : 1}});
      network.learn(sequence);
    }
    EXPECT_EQ(proposal.drafts.size(), doubts_matter ? 4 : 6);
    EXPECT_EQ(proposal.doubtful, doubts_matter ? 1 : 0);
  }
}

TEST(Speculation, ADrafterThatIsWrongIsDroppedAndTakenUpAgainWhenItIsRight) {
  Rig rig(drafted(kinds[2], 0, {.streams = 1}));
  rig.device->on_delta = [&](int rows) { rig.now += std::chrono::milliseconds(10 + rows); };
  EXPECT_LT(rig.run(job({1, 2}, 600, {.frequency_penalty = 2}))->timings.draft_n, 100);
  Job easy = job({1, 2}, 600);
  goal(easy).vocabulary = 1;  // So every draft is right.
  EXPECT_GT(rig.run(std::move(easy))->timings.draft_n_accepted, 200);
}

}  // namespace
}  // namespace weir::engine
