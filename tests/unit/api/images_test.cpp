#include <algorithm>

#include "support/testing.h"
#include "weir/weir.h"

namespace weir {
namespace {

Image flat(std::uint8_t level) { return {96, 64, std::vector(3 * 96 * 64, level)}; }

Conversation about(const Image& image) {
  return {{{.role = "user", .content = "What is this?", .images = {{0, image}}}}};
}

/// Only the vision encoder calls this operation.
std::uint64_t vision_calls(const Engine& engine) {
  const std::vector<OperationTime> times = engine.profile();
  const auto found = std::ranges::find(times, "rowwise", &OperationTime::name);
  return found == times.end() ? 0 : found->calls;
}

TEST(Images, AFollowUpQuestionDoesNotEncodeTheImageAgain) {
  const Model model = Model::open("random:tiny-vision");
  Engine engine(model, {.threads = 1, .profile = true});
  const auto ask = [&](Engine& asked, const Conversation& conversation) {
    return asked.generate({.prompt = model.prompt(conversation),
                           .sampling = {.temperature = 0},
                           .max_tokens = 4,
                           .logprobs = 0});
  };
  ask(engine, {{{"user", "Hello"}}});
  EXPECT_EQ(vision_calls(engine), 0U);

  Conversation chat = about(flat(10));
  const Reply first = ask(engine, chat);
  const std::uint64_t one_image = vision_calls(engine);
  ASSERT_GT(one_image, 0U);

  chat.messages.push_back({"assistant", "A picture."});
  chat.messages.push_back({"user", "Of what?"});
  chat.messages[0].images[0].image = flat(10);
  const Reply cached = ask(engine, chat);
  EXPECT_EQ(vision_calls(engine), one_image);
  Engine fresh(model, {.threads = 2, .chunk = 3});
  EXPECT_EQ(cached.logprobs.back().logprob, ask(fresh, chat).logprobs.back().logprob);

  const Reply other = ask(engine, about(flat(200)));
  EXPECT_EQ(vision_calls(engine), 2 * one_image);
  EXPECT_NE(other.logprobs[0].logprob, first.logprobs[0].logprob);
}

TEST(Images, OneThatHasNoPlaceIsAnErrorAndIsNeverDropped) {
  const Model model = Model::open("random:tiny-vision");
  const auto refuses = [](const Model& asked, const Conversation& chat, std::string_view words) {
    return test::fails_with(ErrorKind::invalid_argument, words, [&] { asked.prompt(chat); });
  };
  Conversation chat = about(flat(0));
  EXPECT_TRUE(refuses(Model::open("random:tiny"), chat, "cannot see images"));
  chat.messages[0].images[0].offset = 99;
  EXPECT_TRUE(refuses(model, chat, "past the end"));
  chat.messages[0].role = "system";
  EXPECT_TRUE(refuses(model, chat, "a user's message"));
  chat.max_image_pixels = -1;
  EXPECT_TRUE(refuses(model, chat, "at least 1024"));
}

TEST(Images, ThePlanCountsTheVisionEncoder) {
  const auto planned = [](const char* mmproj) {
    const EngineInfo info = plan(Model::open("random:qwen3.5-0.8b", {}, {mmproj}),
                                 {.device = DeviceKind::cpu, .context = 1000, .cache_size = ~0ULL});
    return std::pair(info.available_bytes - info.options.cache_size.value_or(0), info);
  };
  const auto [taken, info] = planned("");
  EXPECT_GT(info.vision_bytes + info.vision_activation_bytes, 200U << 20);
  EXPECT_EQ(taken - planned("none").first, info.vision_bytes + info.vision_activation_bytes);
}

}  // namespace
}  // namespace weir
