#include "app/load_job.h"

#include "app/catalogue.h"
#include "base/error.h"
#include "base/text.h"
#include "federation/server.h"
#include "job/trained_data.h"
#include "model/import/keras/saved.h"
#include "net/pki/authority.h"
#include "net/pki/identity.h"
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

// A Keras model takes channels last, and may have been compiled with its loss.
void follow_keras_model(Document& document, const Path& folder) {
  const Document* model = document.find("model");
  if (model == nullptr || !model->text.ends_with(".keras") || document.find("trainer") != nullptr) return;
  const Path file = absolute_path(model->text, folder);
  const std::string origin = model->origin;
  const auto fill_in = [&](const std::string& path, const std::string& value) {
    set_by_flag(document, path, value, origin.c_str());
  };
  const Document* data = document.find("data");
  if (data == nullptr || (data->kind == Document::Kind::Map && data->find("layout") == nullptr &&
                          data->find("synthetic") == nullptr))
    fill_in("data.layout", "nhwc");
  if (document.find("loss") != nullptr) return;
  for (const auto& [key, value] : keras::compiled_loss(file, printable(file.string()))) fill_in(key, value);
}

}  // namespace

Document load_document(const JobOptions& options, const std::optional<Path>& scored_weights) {
  Document document = read_document(options.file);
  if (document.kind != Document::Kind::Map) {
    throw bad_input(
        fmt::format("{}: expected a map of keys such as 'rounds' and 'model'", options.file.string()),
        "`covey init DIR` writes a job to start from");
  }
  for (const std::string& assignment : options.overrides) override_job(document, assignment, "--set");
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
  for (const std::string& assignment : options.swept) override_job(document, assignment, "--sweep");
  follow_keras_model(document, options.file.parent_path());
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

Job job_of(const Document& document, const Path& file, JobRole role) {
  Job job = parse_job(document, file, builtin_catalogue(), role);
  if (!job.has_sites()) return job;
  for (const std::string& name : job.clients.names) {
    net::require_site_name(name, file.string() + ": clients");
  }
  cohort_size(job, job.clients.count);
  return job;
}

Job load_job(const JobOptions& options, JobRole role) {
  return job_of(load_document(options), options.file, role);
}

SiteFile site_file_of(const Document& document, const Path& file, const std::optional<Path>& identity) {
  SiteFile site = parse_site_file(document, file);
  if (identity) site.keys = {net::IdentityFolder(*identity).key_file()};
  return site;
}

SiteFile load_site_file(const Path& file, const std::vector<std::string>& overrides,
                        const std::optional<Path>& identity) {
  Document document = read_document(file);
  for (const std::string& assignment : overrides) apply_override(document, assignment, "--set");
  return site_file_of(document, file, identity);
}

Job site_job_of(const SiteFile& site, const Document& settings, const Membership& membership,
                const Path& graph) {
  return job_at_site(site, settings, membership, graph, builtin_catalogue());
}

}  // namespace covey
