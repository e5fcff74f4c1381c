#include "base/log.h"
#include "base/signals.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/load_job.h"
#include "cli/loopback.h"
#include "cli/results.h"
#include "cli/sites/commands.h"
#include "cli/sites/native_site.h"
#include "cli/sites/program_site.h"
#include "cli/sites/shared_model.h"
#include "model/builtins.h"
#include "net/enrol.h"
#include "net/site_loop.h"
#include "tensor/safetensors.h"

namespace covey {
namespace {

SiteFile load_site_file(const SiteOptions& options) {
  Document document = read_document(options.file);
  for (const std::string& assignment : options.overrides) apply_override(document, assignment, "--set");
  return parse_site_file(std::move(document), options.file);
}

// With no job, the smallest model that fits the site's own data.
Job trial_job(const SiteFile& site, const Membership& membership) {
  Document whole = site.document;
  whole.erase("device");
  whole.set("rounds", Document::scalar("1"));
  if (!site.has_program) whole.set("model", Document::scalar("logistic"));
  if (site.has_program) whole.set("clients", Document::list({membership.name}));
  Job job = parse_job(whole, site.file, builtin_names(), JobRole::Site);
  job.data.clients = {1, {membership.name}};
  job.data.site = 0;
  return job;
}

void loop_back_site(const SiteOptions& options, const SiteFile& site) {
  const bool has_identity = options.identity && net::IdentityFolder(*options.identity).has_certificate();
  Membership membership{has_identity ? net::IdentityFolder(*options.identity).load().name() : "site"};
  if (!options.job) {
    Job job = trial_job(site, membership);
    if (job.trainer && job.trainer->api == "nvflare") {
      throw bad_input("--loopback: a program under api: nvflare has no weights of its own",
                      "add --job with the federation's job, for its `init`");
    }
    try {
      return loopback(job, site.device);
    } catch (const Error& error) {
      if (job.trainer || error.exit_status() > kExitBySignal) throw;
      throw Error(error.exit_status(), error.what(),
                  error.hint() + "; with --job FILE, the federation's model and settings are tried");
    }
  }
  JobOptions job_options;
  job_options.file = *options.job;
  if (load_document(job_options).find("clients") == nullptr) job_options.overrides = {"clients=1"};
  Job shared = load_coordinated_job(job_options);
  std::optional<SharedModel> model;
  if (!shared.trainer) model = load_shared_model(shared);
  Job job = job_at_site(site, settings_for_sites(shared), membership,
                        shared.model.is_imported() ? "model.pt2" : "", builtin_names());
  if (job.trainer) {
    job.model.init = shared.model.init;
  } else {
    job.model = shared.model;
    const LoadedData loaded = load_site_data(job, site, model.value().dataset.outputs());
    try {
      net::bind_terms(data_terms(job.data, loaded), model->terms);
    } catch (const Misfit& misfit) {
      throw bad_input(fmt::format("{} does not fit the job: {}", site.file.string(), misfit.what()),
                      misfit.hint());
    }
  }
  loopback(job, site.device);
}

net::Address find_server(const SiteOptions& options, const net::IdentityFolder& identity) {
  std::optional<net::Address> server;
  if (options.server) server = net::parse_address(*options.server, "--server");
  if (options.token) {
    const net::Token token = net::parse_token(*options.token);
    net::enrol(identity, token, server.value_or(token.server));
  }
  identity.load();
  if (server) return *server;
  const std::string remembered = identity.enrolment().server;
  if (remembered.empty()) {
    throw bad_input(
        fmt::format("the identity in {} did not come from a token, so it does not know the server",
                    identity.path().string()),
        "add --server HOST:PORT");
  }
  return net::parse_address(remembered, identity.path().string());
}

// The same at every start, so that a program finds its state again.
Path folder_for(const SiteOptions& options, const net::Plan& plan) {
  if (options.out && !options.stays) return *options.out;
  const Document settings = parse_document(plan.settings, "the server's job");
  std::string name = settings.find("name") != nullptr ? settings.find("name")->text.substr(0, 100) : "job";
  std::ranges::replace_if(
      name, [](unsigned char letter) { return std::isalnum(letter) == 0; }, '-');
  return options.out.value_or("runs") / fmt::format("{}-{}-{}", name, plan.run, plan.membership.name);
}

class SiteProgress {
 public:
  void operator()(const net::Task& task, const net::Answer& answer) {
    const ClientReport& report = answer.report;
    if (!report.fault.empty()) {
      return log::warning(
          fmt::format("{}: this site's answer is dropped: {}", task.describe(), report.fault));
    }
    if (task.kind != net::Task::Kind::Train || (has_spoken_ && since_line_.seconds() < 10)) return;
    has_spoken_ = true;
    since_line_.restart();
    const std::string metrics = metrics_text(report.train, 2);
    log::note(fmt::format(
        "{}: trained on {} in {}{}", task.describe(), format_count(report.examples, "example"),
        format_duration(report.placement.value().seconds), metrics.empty() ? "" : " (" + metrics + ")"));
  }

 private:
  bool has_spoken_ = false;
  Stopwatch since_line_;
};

void keep_final_model(const Path& folder, const net::Task& task, const Tensors& model) {
  Metadata metadata = task.metadata;
  metadata["format"] = "pt";
  write_in_pieces(folder / "model.safetensors", encode_safetensors({{"", &model}}, metadata));
  fmt::print("finished {}\nmodel: {}\n", format_count(task.round, "round"),
             printable((folder / "model.safetensors").string()));
  (void)std::fflush(stdout);
}

// A folder given with --out may be anything, and a site's own is the only kind that it writes in.
void claim_site_folder(const Path& folder, const net::Plan& plan) {
  const Path mark = folder / "site.txt";
  const std::string own = fmt::format("format 1\nrun {}\nsite {}\n", plan.run, plan.membership.name);
  if (std::filesystem::exists(mark) && read_file(mark, kMiB) == own) return;
  for (const char* name : {"model.safetensors", "clients", "checkpoint"}) {
    if (!std::filesystem::exists(folder / name)) continue;
    throw bad_input(fmt::format("--out: {} holds {} of another run", folder.string(), name),
                    "choose another folder, or leave --out off");
  }
  make_folder(folder);
  write_atomically(mark, own);
}

}  // namespace

void site_command(const SiteOptions& options) {
  const SiteFile site = load_site_file(options);
  if (options.loopback) return loop_back_site(options, site);
  if (!options.identity) {
    throw bad_input("--identity is required",
                    "name a folder for the site's key, and the first time add --join TOKEN; or try the file "
                    "alone with --loopback");
  }
  catch_stop_signals();
  const net::IdentityFolder identity(*options.identity);
  const net::Address server = find_server(options, identity);
  net::SiteHooks hooks;
  hooks.prepare = [&](const net::Plan& plan, const Path& graph) {
    Job job = job_at_site(site, parse_document(plan.settings, "the server's job"), plan.membership, graph,
                          builtin_names());
    const Path folder = folder_for(options, plan);
    claim_site_folder(folder, plan);
    return site.has_program ? make_program_site(std::move(job), site, plan, folder)
                            : make_native_site(std::move(job), site, plan);
  };
  hooks.keep_final_model = [&](const net::Plan& plan, const net::Task& task, const Tensors& model) {
    claim_site_folder(folder_for(options, plan), plan);
    keep_final_model(folder_for(options, plan), task, model);
  };
  hooks.after_task = SiteProgress();
  net::Uplink uplink(identity, server, options.stays);
  net::serve_job(uplink, hooks);
  while (options.stays) {
    log::note("waiting for the next job");
    net::serve_job(uplink, hooks);
  }
}

}  // namespace covey
