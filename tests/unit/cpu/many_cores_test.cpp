// What a machine with many cores needs, as far as a small one can check it without a clock.
// bench/many_cores.cpp predicts the speed, and tests/unit/model has the bits at 64 threads.

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>

#include "cpu/device.h"
#include "cpu/formats/packed_matrix.h"
#include "support/random.h"
#include "weights/rotated_source.h"

namespace weir::cpu {
namespace {

using system::CacheGroup;

/// Two nodes of two caches, each with four cores of two hardware threads.
std::vector<CacheGroup> two_sockets() {
  std::vector<CacheGroup> groups;
  for (int i = 0; i < 4; ++i) {
    groups.push_back({.node = i / 2, .cores = 4, .cpus = std::vector<int>(8)});
    std::iota(groups.back().cpus.begin(), groups.back().cpus.end(), 8 * i);
  }
  return groups;
}

TEST(Topology, SpreadsThreadsOverTheCachesUnlessTheyAreFew) {
  const std::vector<CacheGroup> groups = two_sockets();
  for (const int threads : {8, 12, 16, 32}) {
    const Topology topology(threads, groups);
    for (int t = 0; t < threads; ++t) EXPECT_EQ(topology.cpus[t], groups[4 * t / threads].cpus);
    ASSERT_EQ(topology.nodes.size(), 2);
    EXPECT_EQ(topology.nodes[1].id, 1);
    EXPECT_EQ(topology.nodes[1].first_thread, threads / 2);
    EXPECT_EQ(topology.nodes[1].threads, threads / 2);
  }
  for (const Topology& free : {Topology(7, groups), Topology(4, std::span(groups).first(1))}) {
    EXPECT_TRUE(std::ranges::all_of(free.cpus, &std::vector<int>::empty));
    ASSERT_EQ(free.nodes.size(), 1);
    EXPECT_EQ(free.nodes[0].id, system::any_node);
  }
}

TEST(Topology, AWorkerRunsOnItsOwnCpus) {
  const std::vector<int> allowed = system::allowed_cpus();
  if (allowed.empty()) GTEST_SKIP() << "this system places the threads itself";
  ThreadPool pool(Topology(2, {{{0, 1, {allowed.front()}}, {0, 1, {allowed.back()}}}}));
  std::vector<std::vector<int>> seen(2);
  std::atomic<int> arrived = 0;
  pool.run(2, [&](int, int thread) {
    seen[thread] = system::allowed_cpus();
    for (++arrived; arrived < 2;) std::this_thread::yield();
  });
  EXPECT_EQ(seen, (std::vector{allowed, {allowed.back()}}));
}

std::vector<const std::byte*> panels_met;

TEST(Nodes, EachThreadsShareOfAJobIsInItsOwnMemory) {
  Kernels spy = kernels_for(Isa::automatic);
  spy.multiply_codes = [](const CodeFormat& format, const PanelProduct& product) {
    panels_met.push_back(product.panel.plain);
    kernels_for(Isa::automatic).multiply_codes(format, product);
  };
  const Topology topology(16, two_sockets());
  JobTrace trace;
  const auto device = make_device(spy, topology, &trace);
  const auto plain = make_device(kernels_for(Isa::automatic), 1);
  test::Random random(1);
  const test::MatrixInMemory tall(random, 1536, 64), low(random, 512, 64);

  for (const int tokens : {1, 100}) {
    std::vector<float> x = random.normals(tokens * 64);
    std::vector<std::unique_ptr<ops::Matrix>> held;
    const auto run = [&](ops::Device& on) {
      std::vector<float> out(tokens * 2048);
      held.clear();
      for (const auto* source : {&tall, &low})
        held.push_back(on.pack(*source, ops::WeightFormat::q4));
      on.project({{x.data(), tokens, 64}}, {{held[0].get(), {out.data(), tokens, 1536}},
                                            {held[1].get(), {&out[tokens * 1536], tokens, 512}}});
      return out;
    };
    const std::vector<float> expected = run(*plain);
    panels_met.clear();
    EXPECT_TRUE(test::same_bits(run(*device), expected));

    const int tasks = static_cast<int>(panels_met.size());
    ASSERT_GE(tasks, 64);
    for (int task = 0; task < tasks; ++task) {
      const int node = task < topology.first_of(tasks, 8) ? 0 : 1;
      EXPECT_TRUE(std::ranges::any_of(held, [&](const auto& matrix) {
        const auto& packed = static_cast<const PackedMatrix&>(*matrix);
        const PackedMatrix::Part& part = packed.parts[node];
        return std::less_equal()(packed.panel(part.first).plain, panels_met[task]) &&
               std::less_equal()(panels_met[task],
                                 packed.panel(part.first + part.panels - 1).plain);
      })) << task;
    }
  }
}

TEST(Nodes, AMatrixHasTheSameContentsHoweverItIsLaidOut) {
  test::Random random(2);
  const test::MatrixInMemory source(random, 100, 320);
  const auto contents = [&](bool braids, Topology topology) {
    Kernels kernels = kernels_for(Isa::automatic);
    kernels.braids = braids;
    const auto device = make_device(kernels, std::move(topology));
    std::vector<std::vector<std::byte>> pieces;
    device->read_contents(*device->pack(source, ops::WeightFormat::q8),
                          [&](auto piece) { pieces.emplace_back(piece.begin(), piece.end()); });
    return pieces;
  };
  EXPECT_EQ(contents(false, Topology(1)), contents(true, Topology(8, two_sockets())));
}

class Zeros final : public RotatedSource {
 public:
  Zeros(int rows, int columns) : RotatedSource(4, rows, columns) {}
  RotatedRows read_rotated(int, int count) const override { return {4, count, columns()}; }
};

/// The tasks of each job that waits for other threads, in a Gated DeltaNet layer of Qwen3.5-4B. Its
/// matrices' columns are cut to one block, which changes no count.
std::vector<int> tasks_in_a_layer(int threads, int tokens) {
  constexpr int hidden = 2560, width = 9216, columns = block_columns;
  constexpr ops::DeltaShape shape{16, 32, 16, 32};
  JobTrace trace;
  const auto device = make_device(kernels_for(Isa::automatic), Topology(threads, {}), &trace);
  std::vector<ops::Array<float>> arrays;
  const auto rows = [&](int size) {
    return ops::Rows{arrays.emplace_back(device->allocate<float>(tokens * size)).data(), tokens,
                     size};
  };
  const auto project = [&](int size) {
    const auto matrix = device->pack(Zeros(size, columns), ops::WeightFormat::q4);
    trace.jobs.pop_back();
    device->project({rows(columns)}, {{matrix.get(), rows(size)}});
  };
  const float* zeros = rows(ops::conv_taps * shape.channels()).data;
  const ops::Segment segment{.rows = tokens};
  project(12352);
  device->gated_delta({{&segment, 1}}, {shape,
                                        rows(shape.channels()),
                                        rows(shape.value_width()),
                                        rows(32),
                                        rows(32),
                                        zeros,
                                        zeros,
                                        zeros,
                                        {},
                                        {},
                                        rows(shape.value_width())});
  for (const int size : {hidden, width, hidden}) project(size);

  std::vector<int> tasks;
  for (const JobTrace::Job& job : trace.jobs) {
    if (job.hints.spread) tasks.push_back(static_cast<int>(job.tasks.size()));
  }
  return tasks;
}

TEST(ManyCores, ALayerHasFewJobsAndEachHasATaskForEveryThread) {
  EXPECT_EQ(tasks_in_a_layer(32, 1), (std::vector{386, 32, 80, 288, 80}));
  const std::vector<int> prefill = tasks_in_a_layer(32, 256);
  ASSERT_EQ(prefill.size(), 9);
  for (const int job : {0, 1, 3, 4, 5, 6, 7, 8}) EXPECT_GE(prefill[job], 8 * 32) << job;
  EXPECT_EQ(prefill[2], 32);
}

TEST(ManyCores, ThreadsWithNoShareWriteNothingThatOthersWatch) {
  ThreadPool pool(Topology(64, {}));
  constexpr int jobs = 200, tasks = 3;
  for (int job = 0; job < jobs; ++job) pool.run(tasks, [](int, int) {});
  // At worst, each of the three threads tries for the others' one task.
  EXPECT_LE(pool.steals(), jobs * tasks * (tasks - 1));
}

}  // namespace
}  // namespace weir::cpu
