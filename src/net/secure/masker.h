// A site's part in one attempt at a masked sum (Bonawitz et al., 2017). It trusts nothing that it is told.
#pragma once

#include "base/descriptor.h"
#include "net/gate/gate.h"
#include "net/gate/signed_lists.h"
#include "net/secure/terms_of_sum.h"

namespace covey::net {

// Checks the other sites' certificates, and remembers those that were sound.
class PeerDirectory {
 public:
  struct Peer {
    std::string name;
    Key key;
    std::string key_digest;
  };

  // Throws bad input unless the authority has signed it for a site.
  const Peer& find(const std::string& chain, const Identity& own);

 private:
  std::map<std::string, Peer> known_;
};

class Masker {
 public:
  // The references must outlive the masker.
  struct Setup {
    Gate& gate;
    SignedLists& lists;
    PeerDirectory& directory;
    const Contribution& contribution;
    const ServerSpec& server;
    std::string sum;      // such as "round 3"
    std::string context;  // a digest of the job, the round, the model and the opening
    std::vector<std::string> cohort;
    int last_counted = 0;     // which the others cannot check, though the update may depend on it
    bool is_private = false;  // every site of the roster must then sign, and a sum is never repeated
  };

  explicit Masker(Setup setup);

  void advertise(wire::MaskReply& reply) const;

  // Whether that is the next step.
  bool expects(const wire::MaskOrder& order) const { return order.step_case() == next_step_; }

  // The masked words go into `file`. Throws bad input for an order that could give something away.
  wire::MaskReply follow(const wire::MaskOrder& order, const Descriptor& file, StoredTensors& words);

  // Those that it has signed, once it has.
  const std::vector<std::string>& survivor_names() const { return survivor_names_; }

 private:
  struct Member {
    PeerDirectory::Peer peer;
    SecretKey for_shares{};  // these two are agreed with it
    SecretKey for_masks{};
    SealedShares shares{};  // of its secrets
    bool has_survived = false;
  };

  std::string advert_message(const std::string& name, const wire::Advert& advert) const;
  void check_roster(const wire::Roster& roster);
  SecretKey sealing_key(int sender, int receiver) const;
  Masks pair_masks(const std::string& binding) const;
  void share(const wire::Roster& roster, wire::MaskReply& reply);
  void open_shares(const wire::Shares& shares, wire::MaskReply& reply);
  StoredTensors mask(const wire::Sizes& sizes, const Descriptor& file, wire::MaskReply& reply);
  void sign(const wire::Survivors& survivors, wire::MaskReply& reply);
  void reveal(const wire::Consent& consent, wire::MaskReply& reply) const;
  int signers_needed() const { return setup_.is_private ? member_count() : threshold_; }
  int member_count() const { return static_cast<int>(members_.size()); }

  Setup setup_;
  Identity identity_;
  SecretKey cipher_key_ = new_secret_key();
  SecretKey mask_key_ = new_secret_key();
  SecretKey own_seed_ = new_secret_key();
  wire::MaskOrder::StepCase next_step_ = wire::MaskOrder::kRoster;
  std::vector<Member> members_;
  int place_ = -1;
  int threshold_ = 0;
  std::string roster_digest_;
  std::string binding_;
  SecretKey tag_key_{};
  std::vector<SummandField> fields_;
  std::vector<std::string> survivor_names_;
  std::string survivors_message_;
};

}  // namespace covey::net
