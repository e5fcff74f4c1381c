// Faults that COVEY_STAND_IN_FAULT plants, to show that Covey's checks find them.
#pragma once

#include <string>
#include <string_view>

namespace covey::stand_in {

// Empty for none.
std::string_view fault();

// Spoils one path of one kernel, through its argument. False if the launch is to do nothing at all.
bool spoil(const std::string& kernel, void* argument);

}  // namespace covey::stand_in
