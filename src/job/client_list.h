// The `clients` key of a job.
#pragma once

#include <string>
#include <vector>

namespace covey {

class Section;

constexpr int kMostClients = 1000000;

// A list of names, or a count of clients named site-1, site-2, ...
struct ClientList {
  int count = 0;
  std::vector<std::string> names;

  std::string name(int index) const {
    return names.empty() ? "site-" + std::to_string(index + 1) : names[index];
  }
};

// Whether the name can be a folder's.
bool is_client_name(const std::string& name);

ClientList parse_clients(const Section& job);

}  // namespace covey
