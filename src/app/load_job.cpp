#include "app/load_job.h"

#include "base/error.h"
#include "job/trained_data.h"
#include "model/builtin/builtins.h"
#include "tensor/safetensors.h"

namespace covey {
namespace {

void set_by_flag(Document& document, std::string_view path, std::string value, const char* flag) {
  Document scalar = Document::scalar(std::move(value));
  scalar.origin = flag;
  document.set(path, std::move(scalar));
}

void follow_weights(Document& document, const Path& weights, bool trains) {
  if (std::error_code unreachable; !std::filesystem::is_regular_file(weights, unreachable)) return;
  const Metadata metadata = read_metadata(weights);
  if (metadata.contains(kTrainedDataKey))
    follow_trained_data(document, metadata.at(kTrainedDataKey), weights, trains);
}

}  // namespace

Document load_document(const JobOptions& options, const std::optional<Path>& scored_weights) {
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
  const Document* init = document.find("init");
  if (scored_weights) {
    follow_weights(document, *scored_weights, false);
  } else if (init != nullptr && init->kind == Document::Kind::Scalar) {
    follow_weights(document, absolute_path(init->text, options.file.parent_path()), true);
  }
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

Job load_job(const JobOptions& options, const std::optional<Path>& scored_weights) {
  return parse_job(load_document(options, scored_weights), options.file, builtin_names());
}

std::optional<Path> folder_to_resume(const Path& job_file, const std::optional<Path>& out, bool resumes) {
  if (out || !resumes || !is_job_of_run(job_file)) return out;
  return job_file.has_parent_path() ? job_file.parent_path() : ".";
}

}  // namespace covey
