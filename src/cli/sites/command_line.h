// The flags of the commands for real sites.
#pragma once

#include "cli/command_line.h"
#include "cli/sites/commands.h"

namespace covey {

struct SiteCommandLine {
  CaOptions ca;
  ServerFlags server;
  SiteFlags site;
  SwarmFlags swarm;
  StatsFlags stats;
  ApproveFlags approve;
  PinsFlags pins;
  AuditFlags audit;
  std::string address;
  Path identity;
  bool json = false;
};

inline void add_server_folders(CLI::App& delegate, CLI::App& adopt, CaOptions& options) {
  delegate.add_option("--out", options.out, "The folder to make, or to bring up to date")
      ->required()
      ->type_name("DIR");
  delegate.add_option("--host", options.hosts, "A name that sites dial; repeatable")
      ->required()
      ->type_name("NAME")
      ->allow_extra_args(false)
      ->take_all();
  delegate.add_option("--valid", options.valid, "How long the server's key serves (default: 90d)")
      ->type_name("TIME");
  adopt.add_option("--cert", options.certificate, "The server's certificate, and then its issuer's")
      ->required()
      ->type_name("FILE");
  adopt.add_option("--key", options.key, "That certificate's key")->required()->type_name("FILE");
}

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
      command.add_flag("--operator", options.is_operator,
                       "For a person who may see every site's status, and cannot train");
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
  add_server_folders(
      add("delegate", "Make a folder for the server, so that the authority can stay offline", ca_delegate,
          "DIR"),
      add("adopt", "Make a folder for the server from your organisation's certificate", ca_adopt, "DIR"),
      options);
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

inline void add_gate_commands(CLI::App& app, SiteCommandLine& line) {
  const auto add_identity = [](CLI::App& command, auto& folder) {
    return command.add_option("--identity", folder, "The site's identity folder")->type_name("DIR");
  };
  CLI::App& approve = *app.add_subcommand("approve", "At a site: show the jobs that wait, or let one run");
  add_identity(approve, line.approve.identity)->required();
  approve.add_option("JOB-ID", line.approve.job, "The job to let run")->type_name("");
  approve.add_flag("--deny", line.approve.denies, "Refuse that job instead");
  approve.callback([&] { approve_command(line.approve); });

  CLI::App& pins = *app.add_subcommand("pins", "At a site: show the other sites' keys that it trusts");
  add_identity(pins, line.pins.identity)->required();
  pins.add_option("--forget", line.pins.forgotten, "Take that site's next key, once it has a new one")
      ->type_name("NAME");
  pins.callback([&] { pins_command(line.pins); });

  CLI::App& audit = *app.add_subcommand("audit", "Show and check all that a site or a server has done");
  add_identity(audit, line.audit.identity);
  audit.add_option("--ca", line.audit.ca, "In its place, the server's authority folder")->type_name("DIR");
  audit.add_flag("--json", line.audit.json, "Print JSON");
  audit.callback([&] { audit_command(line.audit); });
}

inline void add_site_commands(CLI::App& app, SiteCommandLine& line) {
  add_ca(app, line.ca);
  add_server(app, line.server);
  add_site(app, line.site);
  add_swarm(app, line.swarm);
  add_gate_commands(app, line);
  CLI::App& status =
      *app.add_subcommand("status", "Show a server's or a peer's round, the sites and their GPUs");
  status.add_option("SERVER", line.address, "HOST:PORT")->required()->type_name("");
  status.add_option("--identity", line.identity, "Any member's identity, or the authority's folder")
      ->required()
      ->type_name("DIR");
  status.add_flag("--json", line.json, "Print JSON");
  status.callback([&] { status_command(line.address, line.identity, line.json); });

  CLI::App& stats =
      *app.add_subcommand("stats", "Show counts, means and histograms of a job's or a federation's data");
  stats.add_option("JOB", line.stats.job.file, "A job, a site's file, or a server's HOST:PORT")
      ->required()
      ->type_name("");
  add_set_option(stats, line.stats.job.overrides, "job");
  stats
      .add_option("--identity", line.stats.identity, "For a server: any member's, or the authority's folder")
      ->type_name("DIR");
  stats.add_flag("--json", line.stats.json, "Print JSON");
  stats.callback([&] { stats_command(line.stats); });
}

}  // namespace covey
