#include "app/sites/join.h"

#include <algorithm>

#include "app/load_job.h"
#include "app/sites/job_description.h"
#include "app/sites/local_site.h"
#include "app/sites/site_state.h"
#include "base/log.h"
#include "base/signals.h"
#include "base/units.h"
#include "net/client/enrol.h"
#include "net/client/site_loop.h"
#include "net/gate/gated_site.h"
#include "record/adapter.h"
#include "record/keras_file.h"
#include "tensor/safetensors.h"

namespace covey {
namespace {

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

// A folder given with --out may be anything, and a site's own is the only kind that it writes in.
void claim_site_folder(const Path& folder, const net::Plan& plan) {
  const Path mark = folder / "site.txt";
  const std::string own = fmt::format("format 1\nrun {}\nsite {}\n", plan.run, plan.membership.name);
  if (std::filesystem::exists(mark) && read_file(mark, kMiB) == own) return;
  for (const char* name : {"model.safetensors", kKerasFile, "adapter", "clients", "checkpoint", "state",
                           "personal.safetensors"}) {
    if (!std::filesystem::exists(folder / name)) continue;
    throw bad_input(fmt::format("--out: {} holds {} of another run", folder.string(), name),
                    "choose another folder, or leave --out off");
  }
  make_folder(folder);
  write_atomically(mark, own);
}

}  // namespace

void join_server(const SiteFile& site, const SiteOptions& options, const SiteObserver& observer) {
  refuse_swarm_script(names_swarm_api(site.document), site.file);
  if (site.weight) {
    throw bad_input(fmt::format("{}: weight: is for a swarm's peer", site.document.find("weight")->origin),
                    "remove it; a server weighs its sites by server.weighting");
  }
  if (!options.identity) {
    throw bad_input("--identity is required",
                    "name a folder for the site's key, and the first time add --join TOKEN; or try the file "
                    "alone with --loopback");
  }
  catch_stop_signals();
  const net::IdentityFolder identity(*options.identity);
  const net::Address server = find_server(options, identity);
  net::Gate gate(identity, site.allow);
  net::SiteHooks hooks;
  std::string job_id;
  hooks.receive = [&](const net::Plan& plan, const Path& graph) {
    const std::string bytes = graph.empty() ? "" : read_file(graph);
    job_id = gate.receive(plan, bytes, describe_job_at(site, plan, std::ssize(bytes)));
    return [&] { return gate.admits(job_id); };
  };
  std::map<std::string, Metadata> imported;  // by run
  hooks.prepare = [&](const net::Plan& plan, const Path& graph) {
    try {
      Job job = site_job_of(site, parse_document(plan.settings, "the server's job"), plan.membership, graph);
      const Path folder = folder_for(options, plan);
      claim_site_folder(folder, plan);
      std::unique_ptr<net::SiteTrainer> trainer = open_site(job, site, plan, folder, gate.budget());
      imported = {{plan.run, trainer->own_metadata()}};
      return net::behind_gate(
          std::move(trainer), gate,
          {.id = job_id, .plan = plan, .job = std::move(job), .after_task = observer.after_task});
    } catch (const Error& error) {
      if (!error.is_stop()) gate.note_refusal(job_id, error.what());
      throw;
    }
  };
  hooks.keep_final_model = [&](const net::Plan& plan, const net::Task& task, const Tensors& model) {
    if (!gate.takes_final_model(plan, task.round))
      return log::warning("the job has ended without this site's approval, so its model is not kept");
    const Path folder = folder_for(options, plan);
    claim_site_folder(folder, plan);
    write_in_pieces(folder / "model.safetensors", encode_model(model, task.metadata));
    write_adapter(folder / "model.safetensors", model, task.metadata);
    write_keras_file(folder / "model.safetensors", model, imported[plan.run]);
    const std::optional<Path> own = SiteState(folder).write_own_model(model, task.metadata, task.standing);
    observer.after_job(task.round, own.value_or(folder / "model.safetensors"));
  };
  net::Uplink uplink(identity, server, options.stays);
  net::serve_job(uplink, hooks);
  while (options.stays) {
    log::note("waiting for the next job");
    net::serve_job(uplink, hooks);
  }
}

}  // namespace covey
