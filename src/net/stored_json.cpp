#include "net/stored_json.h"

#include "base/error.h"
#include "base/json.h"
#include "base/units.h"

namespace covey::net {
namespace {

constexpr int kStoredFormat = 1;

}  // namespace

void write_stored(const Path& path, Json content) {
  content["format"] = kStoredFormat;
  write_atomically(path, json_text(content, 1) + "\n");
}

void read_stored(const Path& path, const std::function<void(const Json&)>& take) {
  try {
    const Json content = Json::parse(read_file(path, 64 * kMiB));
    if (const int format = content.at("format"); format > kStoredFormat) {
      throw bad_input(fmt::format("{} has format {}, and this Covey reads format {}", path.string(), format,
                                  kStoredFormat),
                      "upgrade Covey");
    }
    take(content);
  } catch (const Json::exception&) {
    throw bad_input(fmt::format("{} is damaged", path.string()), "restore it from a copy");
  }
}

}  // namespace covey::net
