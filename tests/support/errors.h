#pragma once

#include <gmock/gmock.h>

#include <string>

#include "base/error.h"

namespace covey::testing {

// The cause and hint of the bad-input error that `action` throws. Anything else fails the test.
template <class Action>
std::string refusal(Action action) {
  try {
    action();
    ADD_FAILURE() << "nothing was refused";
  } catch (const Error& error) {
    EXPECT_EQ(error.exit_status(), kExitBadInput) << error.what();
    EXPECT_FALSE(error.hint().empty()) << error.what();
    return error.what() + ("\n" + error.hint());
  }
  return "";
}

}  // namespace covey::testing
