#include "app/sites/site_loopback.h"

#include "app/load_job.h"
#include "app/sites/shared_model.h"
#include "app/sites/site_budget.h"
#include "app/sites/site_data.h"
#include "app/statistics/survey.h"
#include "job/job_keys.h"

namespace covey {
namespace {

// With no job, the smallest model that fits the site's own data.
Job trial_job(const SiteFile& site, const Membership& membership) {
  Document whole = site.document;
  std::erase_if(whole.children, [](const Document& entry) {
    return find_key(job_keys(), entry.key) == nullptr || entry.key == "privacy";
  });
  if (!names_swarm_api(whole)) whole.set("rounds", Document::scalar("1"));
  if (!site.has_program) whole.set("model", Document::scalar("logistic"));
  if (site.has_program) whole.set("clients", Document::list({membership.name}));
  Job job = job_of(whole, site.file, JobRole::Site);
  job.data.clients = {1, {membership.name}};
  job.data.site = 0;
  if (job.trainer) job.trainer->keys = site.keys;
  return job;
}

Membership membership_of(const std::optional<Path>& identity) {
  const bool has_identity = identity && net::IdentityFolder(*identity).has_certificate();
  return {has_identity ? net::IdentityFolder(*identity).load().name() : "site"};
}

LoopbackResult try_smallest_job(const SiteFile& site, const Membership& membership) {
  Job job = trial_job(site, membership);
  if (job.trainer && job.trainer->api == "nvflare") {
    throw bad_input("--loopback: a program under api: nvflare has no weights of its own",
                    "add --job with the federation's job, for its `init`");
  }
  try {
    return loop_back(job, site.device);
  } catch (const Error& error) {
    if (job.trainer || error.is_stop()) throw;
    throw Error(error.exit_status(), error.what(),
                error.hint() + "; with --job FILE, the federation's model and settings are tried");
  }
}

LoopbackResult try_shared_job(const SiteFile& site, const std::optional<Path>& identity, Job shared) {
  const Membership membership = membership_of(identity);
  std::optional<SharedModel> model;
  if (!shared.trainer) model = load_shared_model(shared);
  Job job = site_job_of(site, settings_for_sites(shared), membership,
                        shared.model.is_imported() ? "model.pt2" : "");
  if (job.trainer) {
    job.model.init = shared.model.init;
  } else {
    if (site.allow.budget) SiteBudget::require_private(job);
    job.model = shared.model;
    const LoadedData loaded = load_site_data(job, site, model.value().dataset.outputs());
    require_enough_examples(job, site, loaded.dataset, model->model.graph);
    bind_site_terms(site, data_terms(job.data, loaded), model->terms);
  }
  return loop_back(job, site.device);
}

}  // namespace

LoopbackResult loop_back_site(const SiteFile& site, const std::optional<Path>& identity,
                              const std::optional<Path>& job_file) {
  if (!job_file) return try_smallest_job(site, membership_of(identity));
  JobOptions options;
  options.file = *job_file;
  if (load_document(options).find("clients") == nullptr) options.overrides = {"clients=1"};
  const Job job = load_job(options, JobRole::Server);
  return try_shared_job(site, identity, job.data.learns_from_all() ? job_before_statistics(job) : job);
}

LoopbackResult loop_back_peer(const SwarmFiles& files, const std::optional<Path>& identity) {
  Document job = files.job;
  if (job.find("clients") == nullptr) job.set("clients", Document::scalar("1"));
  return try_shared_job(files.site, identity, job_of(job, files.job_file, JobRole::Peer));
}

}  // namespace covey
