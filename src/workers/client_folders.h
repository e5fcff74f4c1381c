// Each client's log and state, in a folder of its own.
#pragma once

#include <set>
#include <string_view>

#include "base/files.h"
#include "job/client_list.h"

namespace covey::workers {

class ClientFolders {
 public:
  // With `echoes`, what the clients print is shown on stderr too.
  ClientFolders(const Path& root, const ClientList& clients, bool echoes)
      : root_(std::filesystem::weakly_canonical(std::filesystem::absolute(root))),
        clients_(clients),
        echoes_(echoes) {}

  const Path& root() const { return root_; }
  Path log(int client) const { return root_ / clients_.name(client) / "log.txt"; }
  Path earlier_states(int client) const { return root_ / clients_.name(client) / "earlier-states"; }
  bool echoes() const { return echoes_; }

  // Makes the folder if it is missing.
  Path state_dir(int client) const;

  // A log keeps its last 8 to 16 MiB, in two files. A fault in writing it is a warning.
  void append(int client, std::string_view text);

 private:
  Path root_;
  const ClientList& clients_;
  bool echoes_;
  std::set<int> warned_;
};

// The last lines that have something on them, each cut short, as a terminal would leave a progress bar.
std::vector<std::string> last_lines(std::string_view output);

}  // namespace covey::workers
