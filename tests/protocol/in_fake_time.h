#pragma once

#include <gtest/gtest.h>

#include "base/error.h"
#include "protocol/fakes/fake_time.h"

// A test whose body runs in fake time.
#define TEST_IN_FAKE_TIME(suite, name)                                           \
  void suite##name();                                                            \
  TEST(suite, name) {                                                            \
    const std::string transcript = covey::testing::in_fake_time(0, suite##name); \
    if (HasFailure()) fmt::print("{}", transcript);                              \
  }                                                                              \
  void suite##name()
