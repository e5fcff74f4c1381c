#include "net/stored_json.h"

#include "base/json.h"
#include "base/versioned_json.h"

namespace covey::net {
namespace {

constexpr int kStoredFormat = 1;

}  // namespace

void write_stored(const Path& path, Json content) {
  content["format"] = kStoredFormat;
  write_atomically(path, json_text(content, 1) + "\n");
}

void read_stored(const Path& path, const std::function<void(const Json&)>& take) {
  read_versioned_json(path, kStoredFormat, "restore it from a copy", take);
}

}  // namespace covey::net
