// JSON as Covey writes it.
#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace covey {

// Names come from users' files, so bytes that are not UTF-8 are replaced rather than refused.
template <class AnyJson>
std::string json_text(const AnyJson& value, int indent = -1) {
  return value.dump(indent, ' ', false, AnyJson::error_handler_t::replace);
}

}  // namespace covey
