#include "cli/sites/site_trial.h"

#include "app/sites/native_site.h"
#include "app/sites/shared_model.h"
#include "cli/loopback.h"
#include "job/job_keys.h"
#include "model/builtin/builtins.h"

namespace covey {
namespace {

// With no job, the smallest model that fits the site's own data.
Job trial_job(const SiteFile& site, const Membership& membership) {
  Document whole = site.document;
  std::erase_if(whole.children,
                [](const Document& entry) { return find_key(job_keys(), entry.key) == nullptr; });
  if (!names_swarm_api(whole)) whole.set("rounds", Document::scalar("1"));
  if (!site.has_program) whole.set("model", Document::scalar("logistic"));
  if (site.has_program) whole.set("clients", Document::list({membership.name}));
  Job job = parse_job(whole, site.file, builtin_names(), JobRole::Site);
  job.data.clients = {1, {membership.name}};
  job.data.site = 0;
  if (job.trainer) job.trainer->keys = site.keys;
  return job;
}

}  // namespace

void loop_back_site(const SiteFile& site, const std::optional<Path>& identity, std::optional<Job> shared) {
  const bool has_identity = identity && net::IdentityFolder(*identity).has_certificate();
  Membership membership{has_identity ? net::IdentityFolder(*identity).load().name() : "site"};
  if (!shared) {
    Job job = trial_job(site, membership);
    if (job.trainer && job.trainer->api == "nvflare") {
      throw bad_input("--loopback: a program under api: nvflare has no weights of its own",
                      "add --job with the federation's job, for its `init`");
    }
    try {
      return loopback(job, site.device);
    } catch (const Error& error) {
      if (job.trainer || error.is_stop()) throw;
      throw Error(error.exit_status(), error.what(),
                  error.hint() + "; with --job FILE, the federation's model and settings are tried");
    }
  }
  std::optional<SharedModel> model;
  if (!shared->trainer) model = load_shared_model(*shared);
  Job job = job_at_site(site, settings_for_sites(*shared), membership,
                        shared->model.is_imported() ? "model.pt2" : "", builtin_names());
  if (job.trainer) {
    job.model.init = shared->model.init;
  } else {
    job.model = shared->model;
    const LoadedData loaded = load_site_data(job, site, model.value().dataset.outputs());
    require_enough_examples(job, site, loaded.dataset, model->model.graph);
    try {
      net::bind_terms(data_terms(job.data, loaded), model->terms);
    } catch (const Misfit& misfit) {
      throw bad_input(fmt::format("{} does not fit the job: {}", site.file.string(), misfit.what()),
                      misfit.hint());
    }
  }
  loopback(job, site.device);
}

}  // namespace covey
