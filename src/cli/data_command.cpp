#include <fmt/core.h>

#include "app/data_shares.h"
#include "app/load_data.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/describe_data.h"

namespace covey {

void data_command(const JobOptions& options, bool json, const std::optional<Path>& out) {
  const LoadedData loaded = load_data_of_file(options);
  if (out) write_shares(loaded.dataset, *out);
  fmt::print("{}", (json ? describe_as_json : describe_as_text)(loaded));
  if (out)
    log::note(fmt::format("wrote the data of {} into {}",
                          format_count(loaded.dataset.clients.count(), "client"), printable(out->string())));
}

}  // namespace covey
