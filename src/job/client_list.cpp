#include "job/client_list.h"

#include <set>

#include "base/text.h"
#include "job/section.h"

namespace covey {
namespace {

constexpr size_t kLongestClientName = 200;

}  // namespace

bool is_client_name(const std::string& name) {
  return !name.empty() && name != "." && name != ".." && name.size() <= kLongestClientName &&
         name.find('/') == std::string::npos && printable(name) == name;
}

ClientList parse_clients(const Section& job) {
  if (!job.has("clients", Document::Kind::List)) {
    return {static_cast<int>(job.integer("clients")), {}};
  }
  ClientList list{0, job.texts("clients")};
  std::set<std::string> seen;
  for (const std::string& name : list.names) {
    if (!is_client_name(name)) {
      throw job.error("clients", fmt::format("{} cannot be a folder's name", in_quotes(name)),
                      fmt::format("use at most {} printable letters, and no '/'", kLongestClientName));
    }
    if (!seen.insert(name).second) {
      throw job.error("clients", in_quotes(name) + " is listed twice", "list each client once");
    }
  }
  list.count = static_cast<int>(list.names.size());
  return list;
}

}  // namespace covey
