#include "app/sites/serve.h"
#include "cli/progress.h"
#include "cli/results.h"
#include "cli/sites/commands.h"

namespace covey {

void server_command(const ServerFlags& flags) {
  net::Hosting hosting{net::parse_address(flags.listen, "--listen", true)};
  for (const std::string& host : flags.hosts) hosting.hosts.push_back(net::parse_host(host, "--host"));
  if (flags.metrics) hosting.metrics = net::parse_address(*flags.metrics, "--metrics", true);
  hosting.heartbeat_seconds = seconds_of_flag("--heartbeat", flags.heartbeat, 0.1, 3600);
  serve(flags.server, hosting, show_progress, print_result);
}

}  // namespace covey
