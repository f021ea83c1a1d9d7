#include <gtest/gtest.h>

#include <random>

#include "server/models/keep_alive.h"
#include "server/models/shares.h"
#include "server/response_store.h"

namespace weir::server {
namespace {

constexpr std::uint64_t gib = 1 << 30;

TEST(KeepAlive, TakesSecondsAndGosDurations) {
  const std::pair<const char*, double> sound[] = {
      {"0", 0},     {"-0", 0},        {"90", 90},        {"1.5", 1.5},
      {"1e2", 100}, {"10m", 600},     {"1h30m", 5400},   {"250ms", 0.25},
      {"+2s", 2},   {"-1", INFINITY}, {"-1m", INFINITY}, {"1e300", INFINITY}};
  for (const auto& [text, seconds] : sound)
    EXPECT_EQ(parse_keep_alive(text), KeepAlive(seconds)) << text;
  for (const char* text : {"", "-", "m", "5 m", "1d", "1h30", "--1", "1h-1m", "nan", "true"}) {
    EXPECT_FALSE(parse_keep_alive(text)) << text;
  }
}

Demand demand_of(std::uint64_t fixed_bytes) {
  Demand demand;
  demand.fixed_bytes = fixed_bytes;
  demand.state_bytes = 20 << 20;
  demand.token_bytes = 32 << 10;  // 1 GiB for 32,768 tokens.
  demand.streams = 16;
  demand.context = 262144;
  return demand;
}

TEST(Shares, ShortenContextsOnlyIfAllModelsThenFit) {
  const std::vector demands = {demand_of(4 * gib), demand_of(gib)};
  EXPECT_EQ(Shares(64 * gib, demands).of(demands[0]).context, 262144);
  const Shares tight(6 * gib, demands);
  EXPECT_TRUE(tight.hold_all());
  EXPECT_GE(tight.of(demands[1]).context, 8192);
  EXPECT_LT(tight.of(demands[1]).context, 16384);
  const Shares swapping(5 * gib + gib / 4, demands);
  EXPECT_FALSE(swapping.hold_all());
  EXPECT_EQ(swapping.of(demands[1]).context, 32768);
  EXPECT_EQ(swapping.of(demands[0]).streams, 4);
}

TEST(Shares, StayWithinTheCapacity) {
  std::mt19937_64 random(1);
  for (int round = 0; round < 2000; ++round) {
    std::vector<Demand> demands(1 + random() % 5);
    for (Demand& demand : demands) {
      demand = demand_of(random() % (8 * gib));
      if (random() % 4 == 0) demand.given_bytes = 1 + random() % (8 * gib);
    }
    const Shares shares(1 + random() % (40 * gib), demands);
    std::uint64_t sum = 0;
    for (const Demand& demand : demands) {
      sum += shares.of(demand).bytes;
      ASSERT_LE(shares.of(demand).bytes, shares.capacity());
    }
    ASSERT_TRUE(!shares.hold_all() || sum <= shares.capacity());
  }
}

TEST(ResponseStore, CountsATurnForAsLongAsALaterOneHoldsIt) {
  ResponseStore store;
  store.set_limits(100'000, std::chrono::hours(1));
  const std::string large(40'000, 'x');
  ASSERT_TRUE(store.put("", {.id = "first", .response = large}));
  ASSERT_TRUE(
      store.put("", {.id = "second", .previous = store.find("", "first"), .response = large}));
  EXPECT_FALSE(
      store.put("", {.id = "third", .previous = store.find("", "second"), .response = large}));
  ASSERT_TRUE(store.erase("", "first"));
  EXPECT_EQ(store.find("", "second")->turns().front()->id, "first");
  ASSERT_TRUE(store.put("", {.id = "other", .response = large}));
  EXPECT_FALSE(store.find("", "second"));
}

}  // namespace
}  // namespace weir::server
