#include "api/images.h"

#include <algorithm>

#include "api/devices.h"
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

TEST(Images, TheVisionEncoderHasAShareOfMemoryUnlessTextWouldPayForIt) {
  const Model model = Model::open("random:qwen3.5-0.8b");
  const auto device = api::open_device(api::choose_hardware({.device = DeviceKind::cpu})).device;
  api::VisionPlan encoder(model, *device, Quant::automatic);
  std::vector<engine::OptionalPart> parts;
  encoder.offer(parts);
  constexpr std::uint64_t gib = 1 << 30;
  // Text needs 1 GiB at q4, and 2 GiB at q8.
  const auto share = [&](std::uint64_t available) {
    engine::plan_with_parts(parts, [&] {
      const std::uint64_t bytes = available - encoder.share();
      if (bytes < gib) throw Error(ErrorKind::resources, std::to_string(bytes));
      return engine::MemoryPlan{.options = {.quant = bytes < 2 * gib ? Quant::q4 : Quant::q8}};
    });
    return encoder.share();
  };
  for (const std::uint64_t roomy : {3 * gib / 2, 3 * gib}) EXPECT_GT(share(roomy), 200U << 20);
  for (const std::uint64_t tight : {gib, 2 * gib}) EXPECT_EQ(share(tight), 0U);
  EXPECT_TRUE(test::fails_with(ErrorKind::resources, "1073741823", [&] { share(gib - 1); }));
}

}  // namespace
}  // namespace weir
