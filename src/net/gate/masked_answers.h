// Holds what a site has worked out, and answers for it only with the steps of a masked sum.
#pragma once

#include "net/gate/gated_site.h"
#include "net/secure/masker.h"

namespace covey::net {

class MaskedAnswers {
 public:
  using Work = std::function<Answer(const Task&, const StoredTensors& model)>;

  // The references must outlive this.
  MaskedAnswers(Gate& gate, const AdmittedJob& job, Work work);

  // An order that could give something away is answered with a fault. `facts` are for the audit log.
  Answer answer(const Task& task, const StoredTensors& model, Json& facts);

 private:
  // It is kept, so that another attempt at its sum costs no second training.
  struct Held {
    std::string key = {};  // a digest of all that it was made from
    Answer open = {};      // what may be told of it
    wire::MaskReply scores = {};
    std::vector<Finding> findings = {};
    Contribution contribution = {};
  };

  Answer open_sum(const Task& task, const StoredTensors& model, const wire::Opening& opening);
  void require_sound(const wire::Opening& opening, const Task& task) const;
  void hold_update(const Task& task, const StoredTensors& model, const wire::Opening& opening, Answer result);
  void hold_scores(const Answer& result);
  Answer follow(const wire::MaskOrder& order, Json& facts);

  Gate& gate_;
  const AdmittedJob& admitted_;
  const AdmittedJob::Common common_;
  Job job_;  // with what the reply stages need of the server's keys
  Work work_;
  SignedLists lists_;
  PeerDirectory directory_;
  Held update_;
  Held other_;
  std::optional<Masker> masker_;
  bool sums_update_ = false;  // that masker does
  const Descriptor words_file_ = memory_file("covey-masked");
};

}  // namespace covey::net
