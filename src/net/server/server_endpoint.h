// All that a server shows to the network: its port, its certificate and its metrics.
#pragma once

#include "federation/round.h"
#include "net/network.h"
#include "net/pki/authority.h"
#include "net/server/run_record.h"
#include "net/server/site_sessions.h"

namespace covey::net {

struct Hosting {
  Address listen;
  std::vector<std::string> hosts = {};
  std::optional<Address> metrics = {};
  double heartbeat_seconds = 10;
  Network* network = &grpc_network();
};

// What sites need of a native job's model.
struct ModelBrief {
  int outputs = 0;
  std::string graph = {};  // a torch.export archive; empty for a built-in
  uint64_t fingerprint = 0;
  bool is_only_statistics = false;
};

// Each site's, but for its index.
Plan plan_of(const Job& job, const ModelBrief& model, const std::string& run, double heartbeat_seconds);

class ServerEndpoint {
 public:
  // Throws bad input if an address cannot be had. The references must outlive the endpoint.
  ServerEndpoint(const Job& job, const ModelBrief& model, const Authority& authority, const Hosting& hosting,
                 RunRecord& record, int first_round);
  ~ServerEndpoint();

  SiteSessions& sessions();

  // `statistics` is called from any thread, with the name of the site that asks, or none for an operator. It
  // returns JSON, or nothing yet, or throws bad input.
  using Statistics = std::function<std::string(const std::optional<std::string>& site)>;
  void offer_statistics(Statistics statistics);

  void note_round(const RoundRecord& record);
  void note_finished();

 private:
  struct Parts;

  std::unique_ptr<Parts> parts_;
};

}  // namespace covey::net
