// The flags of `ca`, `server`, `site`, `swarm` and `status`.
#pragma once

#include "cli/command_line.h"
#include "cli/sites/commands.h"

namespace covey {

struct SiteCommandLine {
  CaOptions ca;
  ServerFlags server;
  SiteFlags site;
  SwarmFlags swarm;
  std::string address;
  Path identity;
  bool json = false;
};

inline void add_ca(CLI::App& app, CaOptions& options) {
  CLI::App& ca = *app.add_subcommand("ca", "Keep the federation's certificate authority");
  ca.require_subcommand(1);
  const auto add = [&](const char* name, const char* help, void (*run)(const CaOptions&),
                       std::string_view takes) -> CLI::App& {
    CLI::App& command = *ca.add_subcommand(name, help);
    const auto has = [&](const char* word) { return takes.find(word) != std::string_view::npos; };
    if (has("DIR")) {
      command.add_option("DIR", options.folder, "The authority's folder")->required()->type_name("");
    }
    if (has("NAME")) {
      command.add_option("NAME", options.name, "The site's name, as jobs list it")->required()->type_name("");
    }
    if (has("CSR")) {
      command.add_option("CSR", options.request, "The site's request.csr")->required()->type_name("");
    }
    if (has("--valid")) {
      CLI::Option* valid = command
                               .add_option("--valid", options.valid,
                                           "The certificate ends after this long, and is not renewed")
                               ->type_name("TIME");
      command
          .add_option("--renewable", options.renewable,
                      "It lasts this long, and is renewed until revoked (default: 365d)")
          ->type_name("TIME")
          ->excludes(valid);
    }
    if (has("--host")) {
      command
          .add_option("--host", options.hosts, "For an etcd member: a name that it is dialled by; repeatable")
          ->type_name("NAME")
          ->allow_extra_args(false)
          ->take_all();
    }
    command.callback([&options, run] { run(options); });
    return command;
  };
  add("init", "Make a new authority", ca_init, "DIR");
  CLI::App& invite = add("invite", "Print a token that enrols one site", ca_invite, "DIR NAME --valid");
  invite.add_option("--server", options.server, "Where the site will find the server")
      ->required()
      ->type_name("HOST:PORT");
  invite.add_option("--expires", options.expires, "How long the token can be used (default: 7d)")
      ->type_name("TIME");
  add("issue", "Make a site's key and certificate here", ca_issue, "DIR NAME --valid --host")
      .add_option("--out", options.out, "The identity folder to make")
      ->required()
      ->type_name("DIR");
  add("request", "At a site: make its key, and a request to be signed", ca_request, "NAME")
      .add_option("--out", options.out, "The identity folder to make")
      ->required()
      ->type_name("DIR");
  add("sign", "Sign a site's request", ca_sign, "DIR CSR --valid --host")
      .add_option("--out", options.out, "The certificate to write")
      ->required()
      ->type_name("FILE");
  add("list", "Show each certificate and unused token", ca_list, "DIR");
  add("revoke", "Shut a site out, at once", ca_revoke, "DIR NAME");
}

inline void add_server(CLI::App& app, ServerFlags& flags) {
  CLI::App& server = *app.add_subcommand("server", "Coordinate real sites");
  server.add_option("JOB", flags.server.job.file, "The job file")->required()->type_name("");
  server.add_option("--ca", flags.server.ca, "The authority's folder")->required()->type_name("DIR");
  server.add_option("--listen", flags.listen, "Such as 0.0.0.0:8443")->required()->type_name("HOST:PORT");
  server.add_option("--host", flags.hosts, "A name that sites dial, for the certificate; repeatable")
      ->type_name("NAME")
      ->allow_extra_args(false)
      ->take_all();
  server.add_option("--out", flags.server.folder.out, "The run folder (default: runs/NAME-TIMESTAMP)")
      ->type_name("DIR");
  server.add_flag("--resume", flags.server.folder.resume, "Go on from the folder's last checkpoint");
  add_set_option(server, flags.server.job.overrides, "job");
  server.add_option("--metrics", flags.metrics, "Offer Prometheus metrics there, over plain HTTP")
      ->type_name("HOST:PORT");
  server.add_option("--heartbeat", flags.heartbeat, "How often sites show that they live (default: 10s)")
      ->type_name("TIME");
  server.add_option("--device", flags.server.device, "Where data.test is scored (default: cpu)")
      ->type_name("")
      ->check(CLI::IsMember({"auto", "cpu", "cuda"}));
  add_quiet_flag(server);
  server.callback([&] { server_command(flags); });
}

inline void add_site(CLI::App& app, SiteFlags& flags) {
  CLI::App& site = *app.add_subcommand("site", "Train for a server, on local data");
  site.add_option("SITE", flags.file, "The site's file")->required()->type_name("");
  site.add_option("--identity", flags.site.identity, "The folder with the site's key and certificate")
      ->type_name("DIR");
  site.add_option("--join", flags.site.token, "Enrol first, with a token from `covey ca invite`")
      ->type_name("TOKEN");
  site.add_option("--server", flags.site.server, "In place of the token's address")->type_name("HOST:PORT");
  site.add_flag("--stay", flags.site.stays, "When the job ends, wait for the next");
  site.add_option("--out", flags.site.out, "For the final model, logs and state (default: runs/JOB-ID-SITE)")
      ->type_name("DIR");
  add_set_option(site, flags.overrides, "site's file");
  CLI::Option* loopback = site.add_flag("--loopback", flags.loopback,
                                        "Train once with no server, and say whether the GPU was used");
  site.add_option("--job", flags.job, "With --loopback: the job to try (default: a small one)")
      ->type_name("FILE")
      ->needs(loopback);
  add_quiet_flag(site);
  site.callback([&] { site_command(flags); });
}

inline void add_swarm(CLI::App& app, SwarmFlags& flags) {
  CLI::App& swarm = *app.add_subcommand("swarm", "Train with peers, with no server");
  const auto add = [&](const char* name, auto& value, const char* type, const char* help) {
    return swarm.add_option(name, value, help)->type_name(type);
  };
  add("JOB", flags.job.file, "", "The job file, which is the same at every peer")->required();
  add("SITE", flags.site, "", "This peer's own file")->required();
  add("--identity", flags.identity, "DIR", "The folder with this peer's key and certificate");
  add("--etcd", flags.etcd, "URL[,URL]", "Such as https://north.example:2379");
  add("--listen", flags.listen, "HOST:PORT", "For the other peers, such as 0.0.0.0:8443");
  add("--advertise", flags.advertise, "HOST:PORT",
      "Where they find it (default: --listen, or this machine's name)");
  add("--out", flags.out, "DIR", "The run folder (default: runs/JOB-PEER)");
  add_set_option(swarm, flags.job.overrides, "job or the site's file");
  swarm.add_flag("--no-lead", flags.declines_to_lead, "Never lead a round");
  swarm.add_flag("--change-job", flags.changes_job, "With all peers stopped: go on under this changed job");
  add("--lease", flags.lease, "TIME", "How long this peer may be silent before others go on (default: 8s)");
  add("--etcd-ca", flags.etcd_authority, "FILE",
      "Who signed etcd's certificate (default: the identity's authority)");
  CLI::Option* certificate =
      add("--etcd-cert", flags.etcd_certificate, "FILE", "To show to etcd (default: the identity's)");
  certificate->needs(add("--etcd-key", flags.etcd_key, "FILE", "That certificate's key")->needs(certificate));
  swarm.add_flag("--loopback", flags.loopback,
                 "Train with no etcd and no peers, and say whether the GPU was used");
  add_quiet_flag(swarm);
  swarm.callback([&] { swarm_command(flags); });
}

inline void add_site_commands(CLI::App& app, SiteCommandLine& line) {
  add_ca(app, line.ca);
  add_server(app, line.server);
  add_site(app, line.site);
  add_swarm(app, line.swarm);
  CLI::App& status =
      *app.add_subcommand("status", "Show a server's or a peer's round, the sites and their GPUs");
  status.add_option("SERVER", line.address, "HOST:PORT")->required()->type_name("");
  status.add_option("--identity", line.identity, "Any member's identity, or the authority's folder")
      ->required()
      ->type_name("DIR");
  status.add_flag("--json", line.json, "Print JSON");
  status.callback([&] { status_command(line.address, line.identity, line.json); });
}

}  // namespace covey
