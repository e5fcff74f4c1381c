// What is known of a GPU from its name, which is all that the kernel driver's files give.
#pragma once

#include <string>

namespace covey::doctor {

// 86 for 8.6, or 0 for a name that is not known.
int capability_of(const std::string& model);

// Such a card cannot use a libcuda that is newer than its kernel driver.
bool is_consumer_card(const std::string& model);

// "8.6"
std::string capability_text(int capability);

}  // namespace covey::doctor
