// What a swarm keeps in etcd, and the transactions that change it. docs/swarm-protocol.md lists the keys.
#pragma once

#include "swarm/etcd.h"
#include "swarm/job_terms.h"

namespace covey::swarm {

// Written by the first peer.
struct RunHeader {
  std::string run;
  std::string author;
  JobTerms digests;
};

struct Member {
  std::string name;
  std::string address;
  std::string folder;  // its run folder's random id
  bool may_lead = true;
  bool evaluates = false;
  bool is_done = false;  // it has the final model
  std::vector<std::string> gpus = {};

  // These are etcd's.
  int64_t lease = 0;
  int64_t revision = 0;
};

// One committed round. Round 0 is the starting model.
struct Entry {
  int round = 0;
  std::string leader;
  std::vector<std::string> contributors;
  std::string model_sha256;
  std::string state_sha256;  // of the checkpoint
  int64_t term = 0;
  bool scripts_finished = false;

  bool ends(const Job& job) const { return scripts_finished || round >= job.rounds; }
};

// The ledger as it was at one revision.
struct View {
  int64_t revision = 0;
  std::optional<RunHeader> header = {};
  int64_t header_revision = 0;
  std::map<std::string, Member> members = {};

  // A term is the revision at which its leader was named, and 0 while there is none. It commits one round at
  // most.
  std::string leader = {};
  int64_t leader_lease = 0;
  int64_t term = 0;

  std::optional<Entry> head = {};
  int64_t head_revision = 0;

  std::optional<Error> halt = {};
  int64_t halt_revision = 0;

  int round() const { return head ? head->round : -1; }
  const Member* member(const std::string& name) const {
    return members.contains(name) ? &members.at(name) : nullptr;
  }
};

// Its methods throw EtcdDown, and bad input for a value that cannot be read.
class Ledger {
 public:
  Ledger(Etcd& etcd, const std::string& authority_fingerprint, const std::string& job_name);

  const std::string& prefix() const { return prefix_; }
  Etcd& etcd() const { return etcd_; }

  View read() const;
  std::optional<Entry> entry(int round) const;

  // Hands on the view after each change. Returns when stopped, or when the watch breaks.
  void follow(View view, const std::stop_token& stop, const std::function<void(const View&)>& take) const;

  // Each of these is false if what it saw in `view` no longer holds. `must_be_first` asks for no other
  // member.
  bool enter(const View& view, const Member& member, const RunHeader& header, bool must_be_first) const;
  bool campaign(const View& view, const Member& member) const;

  // `view` names the leader. With no successor, the next is elected.
  bool commit(const View& view, const Entry& entry, const Member* successor) const;
  void resign(int64_t term) const;
  void halt(int64_t term, const Error& cause) const;

  void update(const Member& member) const;

  // Changes nothing, and throws if etcd would refuse a change.
  void check_writable() const;

 private:
  std::string live(const std::string& name) const { return prefix_ + "live/" + name; }
  std::string round_key(int round) const;
  void apply(const Etcd::Values& changes, View& view) const;

  Etcd& etcd_;
  std::string prefix_;
};

}  // namespace covey::swarm
