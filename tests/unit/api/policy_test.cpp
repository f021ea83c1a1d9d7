#include <gtest/gtest.h>

#include "api/readiness.h"
#include "checkpoint/sampling_defaults.h"

namespace weir::api {
namespace {

using checkpoint::SamplingDefaults;

const Prompt thinking{.opening = Prompt::Opening::reasoning};
const Prompt answering{.opening = Prompt::Opening::answer};

auto settings(const Sampling& s) {
  return std::tuple(s.temperature, s.top_p, s.top_k, s.presence_penalty);
}

TEST(SamplingDefaults, ComeFromTheRequestThenTheCheckpointThenTheFamily) {
  const auto small = checkpoint::make_random("qwen3.5-0.8b");
  const auto large = checkpoint::make_random("qwen3.5-27b");
  const SamplingDefaults plain(large->config(), {});
  EXPECT_EQ(settings(plain.complete({}, thinking)), std::tuple(1.F, 0.95F, 20, 1.5F));
  EXPECT_EQ(settings(plain.complete({}, answering)), std::tuple(0.7F, 0.8F, 20, 1.5F));
  EXPECT_EQ(settings(SamplingDefaults(small->config(), {}).complete({}, answering)),
            std::tuple(1.F, 1.F, 20, 2.F));

  const SamplingDefaults later(large->config(), {.chat_template = "preserve_thinking",
                                                 .sampling = {.temperature = 0.6F, .top_k = 5}});
  EXPECT_EQ(settings(later.complete({.top_k = 0}, thinking)), std::tuple(0.6F, 0.95F, 0, 0.F));
}

TEST(SamplingDefaults, OneModesValuesInTheFilesDoNotServeAnother) {
  const auto with = [](const char* shape, float temperature, float top_p, const Prompt& prompt) {
    const Sampling files{.temperature = temperature, .top_k = 20, .top_p = top_p};
    const SamplingDefaults defaults(checkpoint::make_random(shape)->config(), {.sampling = files});
    return settings(defaults.complete({}, prompt));
  };
  const std::tuple usual(0.7F, 0.8F, 20, 1.5F);
  EXPECT_EQ(with("qwen3.5-27b", 1, 0.95F, answering), usual);
  EXPECT_EQ(with("qwen3.5-27b", 0.6F, 0.95F, answering), usual);
  EXPECT_EQ(with("qwen3.5-27b", 0.6F, 0.95F, thinking), std::tuple(0.6F, 0.95F, 20, 1.5F));
  EXPECT_EQ(with("qwen3.5-27b", 0.7F, 0.8F, thinking), std::tuple(1.F, 0.95F, 20, 1.5F));
  EXPECT_EQ(with("qwen3.5-27b", 0.3F, 0.95F, answering), std::tuple(0.3F, 0.95F, 20, 1.5F));
  // Qwen3's instruct models never think, though their tokenizer could.
  EXPECT_EQ(with("qwen3-0.6b", 0.7F, 0.8F, {.opening = Prompt::Opening::maybe_reasoning}),
            std::tuple(0.7F, 0.8F, 20, 0.F));

  Prompt seeing = answering;
  seeing.images.push_back({1, Image(1, 1, std::vector<std::uint8_t>(3))});
  EXPECT_EQ(with("qwen3.5-0.8b", 1, 1, answering), std::tuple(1.F, 1.F, 20, 2.F));
  EXPECT_EQ(with("qwen3.5-0.8b", 1, 1, seeing), usual);
}

TEST(SamplingDefaults, GreedyHasNoPenaltyUnlessAsked) {
  const SamplingDefaults defaults(checkpoint::make_random("qwen3.5-0.8b")->config(), {});
  EXPECT_FALSE(defaults.complete({.temperature = 0}, answering).presence_penalty);
  EXPECT_EQ(
      defaults.complete({.temperature = 0, .presence_penalty = 1}, answering).presence_penalty, 1);
}

EngineInfo info(Isa isa, bool body_tuned, bool head_tuned) {
  const WeightInfo body{.stored_type = "Q4_K", .type = "q4", .tuned = body_tuned};
  return {.options = {.device = DeviceKind::cpu, .isa = isa, .threads = 2, .context = 512},
          .weights = {body, body, {.stored_type = "FP8", .type = "fp8", .tuned = head_tuned}}};
}

TEST(Readiness, AHealthyStartIsOneLineAndNoWarning) {
  const EngineInfo healthy = info(Isa::avx2, true, true);
  EXPECT_EQ(
      ready_line(healthy),
      "ready device=cpu isa=avx2 weights=fp8:1,q4:2 threads=2 context=512 tuned=3/3 draft=none");
  EngineInfo chosen = healthy;
  chosen.gpu = "no-driver";
  EXPECT_EQ(ready_line(chosen), ready_line(healthy) + " gpu=no-driver");
  EXPECT_FALSE(slow_route_notice(healthy, Isa::automatic));
  EXPECT_FALSE(slow_route_notice(healthy, Isa::avx2));
}

TEST(Readiness, ASlowRouteHasACountACauseAndARemedy) {
  const auto says = [](const EngineInfo& plan, Isa asked, std::string_view words) {
    return slow_route_notice(plan, asked).value_or("").find(words) != std::string::npos;
  };
  const EngineInfo scalar = info(Isa::scalar, false, false);
  EXPECT_TRUE(
      says(scalar, Isa::scalar, "3 of 3 weights run on a slow route, because --isa scalar"));
  EXPECT_TRUE(says(scalar, Isa::automatic, "because this processor"));
  EXPECT_TRUE(says(info(Isa::avx2, true, false), Isa::automatic, "1 of 3"));
  EXPECT_TRUE(says(info(Isa::avx2, true, false), Isa::automatic,
                   "(FP8:1) have no tuned kernel; --quant q8"));
}

}  // namespace
}  // namespace weir::api
