#include "cpu/runtime/thread_pool.h"

#include <gtest/gtest.h>

#include <latch>
#include <stdexcept>

namespace weir::cpu {
namespace {

TEST(ThreadPool, RunsEveryTaskOnce) {
  ThreadPool pool(5);
  for (int job = 0; job < 2000; ++job) {
    std::vector<int> runs(job % 23);
    pool.run(job % 23, [&](int task, int) { ++runs[task]; });
    ASSERT_EQ(runs, std::vector(job % 23, 1));
  }
}

TEST(ThreadPool, OthersTakeTheShareOfAThreadThatIsHeldUp) {
  ThreadPool pool(2);
  std::latch rest(99);
  std::vector<int> threads(100);
  pool.run(100, [&](int task, int thread) {
    threads[task] = thread;
    task == 0 ? rest.wait() : rest.count_down();
  });
  EXPECT_NE(threads[0], threads[1]);
}

TEST(ThreadPool, SeveralCallersTakeTurns) {
  const auto pool = ThreadPool::make(3, true);
  EXPECT_EQ(pool, ThreadPool::make(3, true));
  EXPECT_NE(pool, ThreadPool::make(3));
  std::atomic<int> begun = 0;
  const auto call = [&] {
    // Neither ends before the other has had its turns.
    for (int job = 0; job < 200 || begun < 3; ++job) {
      std::atomic<int> sum = 0;
      pool->run(10, [&](int index, int) { sum += index; });
      ASSERT_EQ(sum, 45);
      begun += job == 199;
    }
  };
  const std::jthread second(call), third(call);
  call();
}

TEST(ThreadPool, RethrowsAndGoesOn) {
  ThreadPool pool(3);
  const auto fail_once = [](int task, int) {
    if (task == 7) throw std::runtime_error("seven");
  };
  EXPECT_THROW(pool.run(9, fail_once), std::runtime_error);
  EXPECT_NO_THROW(pool.run(7, fail_once));
}

TEST(ThreadPool, FlushesDenormalsInTasksOnly) {
  volatile float small = 1e-30F;
  ThreadPool pool(2);
  std::latch both(2);
  std::vector<float> products(2, 1);
  pool.run(2, [&](int task, int) {
    both.arrive_and_wait();
    products[task] = small * 1e-10F;
  });
  EXPECT_EQ(products, std::vector(2, 0.F));
  EXPECT_GT(small * 1e-10F, 0);
}

}  // namespace
}  // namespace weir::cpu
