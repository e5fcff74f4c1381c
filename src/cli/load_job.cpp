#include "cli/load_job.h"

#include "base/error.h"
#include "model/builtins.h"

namespace covey {
namespace {

void set_by_flag(Document& document, std::string_view path, std::string value, const char* flag) {
  Document scalar = Document::scalar(std::move(value));
  scalar.origin = flag;
  document.set(path, std::move(scalar));
}

}  // namespace

Document load_document(const JobOptions& options) {
  Document document = read_document(options.file);
  if (document.kind != Document::Kind::Map) {
    throw bad_input(
        fmt::format("{}: expected a map of keys such as 'rounds' and 'model'", options.file.string()),
        "`covey init DIR` writes a job to start from");
  }
  for (const std::string& assignment : options.overrides) apply_override(document, assignment, "--set");
  if (options.gpus) set_by_flag(document, "gpus", *options.gpus, "--gpus");
  if (options.clients) {
    const Document* data = document.find("data");
    const bool synthetic = data != nullptr && data->find("synthetic") != nullptr;
    set_by_flag(document,
                document.find("trainer") != nullptr || document.find("clients") != nullptr ? "clients"
                : synthetic ? "data.synthetic.clients"
                            : "data.partition.clients",
                std::to_string(*options.clients), "--clients");
  }
  for (const std::string& assignment : options.swept) apply_override(document, assignment, "--sweep");
  return document;
}

void require_native(const Job& job, const std::string& what) {
  if (!job.trainer) return;
  throw bad_input(
      fmt::format("{} is for the native engine, and {} has a `trainer` program", what, job.file.string()),
      "to try the program on one client, use `covey run JOB --loopback`");
}

void refuse_swarm_script(bool is_one, const Path& file) {
  if (!is_one) return;
  throw bad_input(fmt::format("{}: a script under api: swarm runs only in a swarm", file.string()),
                  "start each peer with `covey swarm JOB SITE`, or try the script alone with --loopback");
}

Job load_job(const JobOptions& options) {
  return parse_job(load_document(options), options.file, builtin_names());
}

}  // namespace covey
