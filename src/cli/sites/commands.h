// The commands of a federation of real sites.
#pragma once

#include "app/options.h"
#include "net/pki/identity.h"

namespace covey {

struct CaOptions {
  Path folder;
  std::string name;
  std::string server;
  Path request;
  Path out;
  std::string expires = "7d";
  std::optional<std::string> valid;
  std::string renewable = "365d";
  std::vector<std::string> hosts;
  bool is_operator = false;
  Path certificate;
  Path key;
};

void ca_init(const CaOptions& options);
void ca_invite(const CaOptions& options);
void ca_issue(const CaOptions& options);
void ca_request(const CaOptions& options);
void ca_sign(const CaOptions& options);
void ca_delegate(const CaOptions& options);
void ca_adopt(const CaOptions& options);
void ca_list(const CaOptions& options);
void ca_revoke(const CaOptions& options);

struct ServerFlags {
  ServerOptions server;
  std::string listen;
  std::vector<std::string> hosts;
  std::optional<std::string> metrics;
  std::string heartbeat = "10s";
};

void server_command(const ServerFlags& flags);

struct SiteFlags {
  Path file;
  std::vector<std::string> overrides;
  SiteOptions site;
  bool loopback = false;
  std::optional<Path> job;  // for a loopback run
};

void site_command(const SiteFlags& flags);

struct SwarmFlags {
  JobOptions job;
  Path site;
  std::optional<Path> identity;
  std::optional<std::string> etcd;
  std::optional<Path> etcd_authority;
  std::optional<Path> etcd_certificate;
  std::optional<Path> etcd_key;
  std::optional<std::string> listen;
  std::optional<std::string> advertise;
  std::optional<Path> out;
  std::string lease = "8s";
  bool declines_to_lead = false;
  bool changes_job = false;
  bool loopback = false;
};

void swarm_command(const SwarmFlags& flags);

void status_command(const std::string& server, const Path& identity, bool json);

// A member's own, or from an authority's folder, one that is made for the moment.
net::Identity identity_for_looking(const Path& folder);

struct StatsFlags {
  JobOptions job;  // or with an identity, the server's address in the file's place
  std::optional<Path> identity;
  bool json = false;
};

void stats_command(const StatsFlags& flags);

struct ApproveFlags {
  Path identity;
  std::optional<std::string> job;
  bool denies = false;
};

struct PinsFlags {
  Path identity;
  std::optional<std::string> forgotten;
};

struct AuditFlags {
  std::optional<Path> identity;
  std::optional<Path> ca;
  bool json = false;
};

void approve_command(const ApproveFlags& flags);
void pins_command(const PinsFlags& flags);
void audit_command(const AuditFlags& flags);

// Throws bad input, naming the flag, unless the text is a length of time within the limits.
double seconds_of_flag(const std::string& flag, const std::string& text, double least, double most);

}  // namespace covey
