#pragma once

#include <gtest/gtest.h>
#include <pthread.h>

namespace weir::test {

/// Runs `work` on a thread with half the stack that a Mac gives one.
inline void on_small_stack(void (*work)()) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 256 << 10);
  pthread_t thread;
  const auto body = [](void* call) -> void* {
    return (*static_cast<void (**)()>(call))(), nullptr;
  };
  ASSERT_EQ(pthread_create(&thread, &attributes, body, static_cast<void*>(&work)), 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

}  // namespace weir::test
