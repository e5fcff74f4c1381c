#include <fmt/core.h>

#include "app/load_data.h"
#include "cli/commands.h"
#include "cli/describe_data.h"

namespace covey {

void data_command(const JobOptions& options, bool json) {
  fmt::print("{}", (json ? describe_as_json : describe_as_text)(load_data_of_file(options)));
}

}  // namespace covey
