#include "base/signals.h"

#include <gtest/gtest.h>

#include <future>

namespace covey::testing {
namespace {

TEST(Interruption, ReachesOnlyItsOwnWork) {
  std::stop_source source;
  {
    const Interruptible work(source.get_token());
    EXPECT_FALSE(should_stop());
    source.request_stop();
    EXPECT_THROW(throw_if_stopped(), Interruption);
    EXPECT_FALSE(std::async(std::launch::async, [] { return should_stop(); }).get());
    EXPECT_TRUE(
        std::async(std::launch::async, [token = interruption_token()] { return should_stop(token); }).get());
  }
  EXPECT_FALSE(should_stop());
}

}  // namespace
}  // namespace covey::testing
