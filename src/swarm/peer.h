// One member of a swarm, from its joining to its leaving.
#pragma once

#include "swarm/leader.h"

namespace covey::swarm {

struct PeerSetup {
  net::IdentityFolder identity;
  EtcdAccess etcd;
  net::Address listen;
  std::optional<net::Address> advertise = {};
  double lease_seconds = 0;
  bool may_lead = true;
  bool changes_job = false;
  net::Network* network = &net::grpc_network();
  std::function<std::unique_ptr<Etcd>(const EtcdAccess&)> open_etcd = etcd_client;
};

// What a peer brings to the swarm.
struct Participant {
  JobTerms terms;
  LeaderInputs leader_inputs;
  net::SiteTrainer* trainer = nullptr;                   // null if the run has ended
  double patience_seconds = 0;                           // for training that is no longer wanted
  std::shared_ptr<const Tensors> starting_weights = {};  // only if some are frozen
  Metadata own_metadata = {};                            // of its own copy of the model

  std::function<void(const std::string& run)> joined = {};

  // From another thread. It may skip rounds.
  std::function<void(const Entry&, const State&)> adopted = {};
};

class Peer {
 public:
  // Listens, and reaches etcd. It changes nothing there or in the folder. The references must outlive it.
  Peer(const Job& job, const RunFolder& folder, PeerSetup setup);

  // The last round that the folder holds. May be null.
  const SharedState& earlier() const { return earlier_; }

  // Throws bad input if the peer would be refused. Returns the last round, if the run has ended.
  std::optional<int> look_ahead(const JobTerms& terms);

  // The folder is claimed. Returns the last round's state, once the others have it too.
  SharedState run(const Participant& participant);

 private:
  Application application(const JobTerms& terms) const;
  void serve(PeerContext& context, const Participant& participant);
  void linger(Membership& membership) const;

  const Job& job_;
  const RunFolder& folder_;
  const PeerSetup setup_;
  const net::Identity identity_;
  std::string run_;
  std::string folder_id_;
  SharedState earlier_;
  const std::unique_ptr<Etcd> etcd_;
  Ledger ledger_;
  std::optional<PeerEndpoint> endpoint_;
};

}  // namespace covey::swarm
