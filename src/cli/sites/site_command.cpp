#include "app/load_job.h"
#include "app/sites/join.h"
#include "app/sites/site_loopback.h"
#include "base/text.h"
#include "cli/sites/commands.h"
#include "cli/sites/site_progress.h"

namespace covey {
namespace {

void print_final_model(int rounds, const Path& file) {
  fmt::print("finished {}\nmodel: {}\n", format_count(rounds, "round"), printable(file.string()));
  (void)std::fflush(stdout);
}

}  // namespace

void site_command(const SiteFlags& flags) {
  const SiteFile site = load_site_file(flags.file, flags.overrides, flags.site.identity);
  if (flags.loopback) return print_loopback(loop_back_site(site, flags.site.identity, flags.job));
  join_server(site, flags.site, {SiteProgress(), print_final_model});
}

}  // namespace covey
