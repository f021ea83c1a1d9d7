// Prompts that are more than causal text: images, questions, and prompts that are read whole.

#include "engine/rig.h"
#include "support/random.h"

namespace weir::engine {
namespace {

/// The tiny model, with three position axes, and with attention before its last layer too.
class Adapted final : public checkpoint::Checkpoint {
 public:
  explicit Adapted(bool causal = true) {
    config_.attention.rope_axes = {0, 1, 2, 0};
    config_.layers[1].mixer = checkpoint::Mixer::attention;
    config_.causal = causal;
  }

  const checkpoint::Config& config() const override { return config_; }
  checkpoint::TextAssets text() const override { return {}; }
  std::shared_ptr<const MatrixSource> matrix(std::string_view name) const override {
    return inner_->matrix(stored(name));
  }

 private:
  static std::string stored(std::string_view name) {
    return name.starts_with("layers.1.self_attn") ? "layers.3" + std::string(name.substr(8))
                                                  : std::string(name);
  }

  std::unique_ptr<Checkpoint> inner_ = checkpoint::make_random("tiny");
  checkpoint::Config config_ = inner_->config();
};

/// Noise that depends on the image's first byte, after some slices. It fails on a black image.
struct NoiseEncoder final : model::ImageEncoder {
  void begin(const Image& image, ops::Rows out) override {
    shade = image.rgb()[0];
    rows = out;
    left = slices;
    calls += shade > 0;
    std::fill_n(out.data, out.count * out.width, std::numeric_limits<float>::quiet_NaN());
  }
  bool advance(int) override {
    if (--left > 0) return false;
    if (shade == 0) throw std::runtime_error("too dark");
    std::ranges::copy(test::Random(shade).normals(rows.count * rows.width), rows.data);
    return true;
  }
  void abandon() override { left = 0; }
  std::uint64_t identity() const override { return known.value(); }

  int slices = 1;
  int left = 0;
  int shade = 0;
  ops::Rows rows;
  int calls = 0;
  std::optional<std::uint64_t> known = 1;
};

const std::vector<Token> pads(5 * 6, 7);

/// Three tokens, an image of 5 by 6, a closing token, and the question.
Job about(std::uint8_t shade, const std::vector<Token>& question) {
  Job made = job(std::vector{1, 2, 3} + pads + std::vector{4} + question, 8);
  made.images.push_back({3, Image(192, 160, std::vector<std::uint8_t>(192 * 160 * 3, shade))});
  return made;
}

Job question(std::vector<Token> prompt, std::vector<Token> labels) {
  Job made = job(std::move(prompt), 0);
  made.goal = Labels{std::move(labels)};
  made.is_conversation = false;
  return made;
}

TEST(Step, AnImageHoldsTimeStillAndTextGoesOnFromItsLongerSide) {
  const model::ImageSpan images[] = {{1, 2, 3}, {8, 2, 1}};
  model::Step step;
  step.add(std::vector<Token>(4), {}, {}, images);
  step.add(std::vector<Token>(7), {.position = 4}, {}, images);
  const std::vector<model::RopePosition> expected{{0, 0, 0}, {1, 1, 1}, {1, 1, 2}, {1, 1, 3},
                                                  {1, 2, 1}, {1, 2, 2}, {1, 2, 3}, {4, 4, 4},
                                                  {5, 5, 5}, {5, 6, 5}, {7, 7, 7}};
  EXPECT_EQ(step.rope_positions, expected);
}

TEST(Images, AreEncodedOnceAndKeptApartInTheCache) {
  const Adapted model;
  const auto eyes = std::make_shared<NoiseEncoder>();
  Rig cold({.image_encoder = std::make_shared<NoiseEncoder>()}, model);
  Rig rig({.chunk = 7, .cached_pages = 64, .cached_slots = 32, .image_encoder = eyes}, model);
  const auto ask = [&](std::uint8_t shade, const std::vector<Token>& words) {
    const auto reply = rig.run(about(shade, words));
    EXPECT_TRUE(test::same_bits(reply->logprobs, cold.run(about(shade, words))->logprobs));
    return reply;
  };
  const auto first = ask(10, {20, 21, 22});
  EXPECT_EQ(ask(10, {30, 31})->timings.cache_n, 34);
  EXPECT_EQ(eyes->calls, 1);

  const auto other = ask(11, {20, 21, 22});
  EXPECT_EQ(other->timings.cache_n, 0);
  EXPECT_NE(other->logprobs, first->logprobs);
}

TEST(Images, AreSharedByThoseWhoReadThemTogetherAndFailAlone) {
  const auto eyes = std::make_shared<NoiseEncoder>();
  eyes->slices = 150;  // More than one step takes.
  Rig rig({.chunk = 16, .streams = 2, .image_encoder = eyes}, Adapted());
  const auto dark = rig.add(about(0, {9}));
  const std::vector others{rig.add(about(5, {10})), rig.add(about(5, {11})),
                           rig.add(about(5, {12}))};
  rig.drain();
  EXPECT_TRUE(dark->failure);
  for (const auto& other : others) EXPECT_EQ(other->tokens.size(), 8);
  EXPECT_EQ(eyes->calls, 1);
}

TEST(Images, AreEncodedBetweenTheStepsOfAStream) {
  const Adapted model;
  const auto eyes = std::make_shared<NoiseEncoder>();
  const auto alone = Rig({.image_encoder = eyes}, model).run(about(5, {10}));
  eyes->slices = 100;
  Rig rig({.image_encoder = eyes}, model);
  const auto stream = rig.add(job({1, 2}, 200));
  const auto step = [&] {
    const std::size_t before = stream->tokens.size();
    rig.step();
    EXPECT_EQ(stream->tokens.size(), before + 1);
  };
  for (int i = 0; i < 3; ++i) step();

  // One that leaves takes its unfinished image along.
  const auto impatient = rig.add(about(6, {10}));
  step();
  EXPECT_GT(eyes->left, 90) << "a slice takes as long as a step here";
  impatient->cancelled = true;
  step();
  EXPECT_EQ(eyes->left, 0);

  const auto asker = rig.add(about(5, {10}));
  while (!asker->reason && !HasFailure()) step();
  EXPECT_TRUE(test::same_bits(asker->logprobs, alone->logprobs));
}

TEST(Images, AJobThatFailsOnArrivalFailsAlone) {
  const auto encoder = std::make_shared<NoiseEncoder>();
  encoder->known.reset();
  Rig rig({.image_encoder = encoder}, Adapted());
  const auto text = rig.add(job({1, 2, 3}, 4));
  EXPECT_TRUE(rig.run(about(9, {5}))->failure);
  EXPECT_EQ(text->reason, FinishReason::length);
}

TEST(Questions, GetTheirLabelsRowsOfTheHead) {
  Rig rig({.quant = Quant::none});
  const std::vector<Token> prompt = test::Random(1).tokens(70, tokens);
  Job whole = job(prompt + std::vector{0}, 0);
  whole.goal = Logits{70};
  const std::vector<float> all = rig.run(std::move(whole))->logits;
  EXPECT_EQ(rig.run(question(prompt, {200, 3}))->logits, (std::vector{all[200], all[3]}));
  EXPECT_EQ(rig.run(question(prompt, {3, 41, 200}))->logits,
            (std::vector{all[3], all[41], all[200]}));
}

TEST(Questions, ReadTheirCommonStateOnce) {
  for (const char* shape : {"tiny", "tiny-llama"}) {
    Rig alone({.shape = shape});
    Rig rig({.shape = shape, .cached_pages = 64, .cached_slots = 8});
    const std::vector<Token> state = test::Random(2).tokens(300, tokens);
    const auto make = [&](Token t) { return question(state + std::vector<Token>(9, t), {1, 2}); };
    std::vector<std::shared_ptr<Recorder>> answers(6);
    for (Token t = 0; t < 6; ++t) answers[t] = rig.add(make(t));
    rig.drain();
    int computed = 0;
    for (Token t = 0; t < 6; ++t) {
      computed += answers[t]->timings.prompt_n;
      EXPECT_TRUE(test::same_bits(answers[t]->logits, alone.run(make(t))->logits)) << shape;
    }
    EXPECT_EQ(computed, 300 + 6 * 9) << shape;
  }
}

TEST(Questions, ToANoncausalModelAreReadWholeWhateverTheirCompany) {
  const Adapted model(false);
  Rig alone({}, model);
  Rig causal({}, Adapted());
  Rig rig({.chunk = 150}, model);
  const auto make = [](int i) { return question(test::Random(i).tokens(30 * i, tokens), {1, 2}); };
  std::vector<std::shared_ptr<Recorder>> answers(5);
  for (int i = 0; i < 5; ++i) answers[i] = rig.add(make(i + 1));
  rig.drain();
  for (int i = 0; i < 5; ++i) {
    EXPECT_TRUE(test::same_bits(answers[i]->logits, alone.run(make(i + 1))->logits));
    EXPECT_NE(answers[i]->logits, causal.run(make(i + 1))->logits);
  }
}

}  // namespace
}  // namespace weir::engine
