#include <fmt/core.h>

#include "app/load_data.h"
#include "app/load_job.h"
#include "cli/commands.h"
#include "cli/describe_data.h"
#include "job/site_file.h"
#include "model/builtin/builtins.h"

namespace covey {
namespace {

LoadedData load(const JobOptions& options) {
  const Document document = load_document(options);
  const bool is_site_file = document.find("rounds") == nullptr && document.find("model") == nullptr;
  if (is_site_file) {
    DataSpec spec = parse_site_data(document, options.file);
    if (!spec.partition && !spec.synthetic) spec.partition_default = 1;
    return load_data_with_readings(spec, 0);
  }
  const Job job = parse_job(document, options.file, builtin_names());
  require_native(job, "`covey data`");
  return load_data_with_readings(job.data, job.seed);
}

}  // namespace

void data_command(const JobOptions& options, bool json) {
  fmt::print("{}", (json ? describe_as_json : describe_as_text)(load(options)));
}

}  // namespace covey
