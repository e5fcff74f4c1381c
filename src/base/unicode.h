// Text that reads the same, though its characters differ.
#pragma once

#include <string>
#include <string_view>

namespace covey {

bool is_ascii(std::string_view text);

// With accents composed, and with plain spaces, digits and minus signs. Text that is not UTF-8 stays as it
// is.
std::string normalised(std::string_view text);

// For comparing names: the same whatever the letter case, the width of the letters or the spaces around them.
std::string folded(std::string_view text);

}  // namespace covey
