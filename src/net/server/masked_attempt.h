// One try at a masked sum, from the roster of the sites' keys to the removal of the masks.
#pragma once

#include "masking.pb.h"
#include "net/server/masked_sum.h"

namespace covey::net {

class MaskedAttempt {
 public:
  struct Miss {
    std::string fault;
    bool is_final = false;
  };

  // `opened` has each site's keys. With `needs_all`, there is no sum without every one of them.
  MaskedAttempt(const Job& job, Gatherer& gatherer, const SiteRequest& request, SumBuffers& buffers,
                const std::map<int, wire::MaskReply>& opened, bool needs_all);

  // Empty if too many sites dropped out. The sum has no `reports` yet.
  std::optional<SiteSum> run();

  // By site. After a sum, these are the ones that it lacks.
  const std::map<int, Miss>& missed() const { return missed_; }

  int roster_size() const { return static_cast<int>(members_.size()); }
  int quorum() const { return request_.task.needs_quorum() ? job_.round.quorum.value_or(roster_size()) : 0; }

  // The fewest that the sum may have.
  int needed_in_sum() const {
    return needs_all_ ? roster_size() : std::min(std::max(threshold_, quorum()), roster_size());
  }

 private:
  // By place in the roster.
  using Replies = std::map<int, wire::MaskReply>;

  struct Step {
    wire::MaskOrder order;
    int needed = 0;
    double grace = 0;
    std::map<int, PendingTask::OwnPart> own_parts = {};
    std::vector<TensorInfo> expected = {};
  };

  // Asks those that are still in `places_`, and leaves there the ones whose reply `accepts` takes.
  Replies ask(Step step,
              const std::function<bool(int place, const wire::MaskReply&, const Answer&)>& accepts);

  bool share();
  bool sum_sizes();
  void add_upload(const StoredTensors& stored);
  bool upload();
  bool confirm();
  bool unmask();
  void remove_masks(const Replies& opened);

  bool trains() const { return request_.round != nullptr; }
  int part_count() const { return static_cast<int>(request_.tensors.size()) * (1 + request_.side_sums); }

  const Job& job_;
  Gatherer& gatherer_;
  const SiteRequest& request_;
  SumBuffers& buffers_;
  const bool needs_all_;
  std::vector<int> members_;  // the sites of the roster
  wire::Roster roster_;
  std::vector<SummandField> fields_;
  int threshold_ = 0;
  std::vector<int> places_;  // of those that have answered every step so far
  std::map<int, Miss> missed_;
  Replies sealed_;
  wire::Sizes sizes_;
  std::vector<int> survivors_;
  Replies signatures_;
  SiteSum result_;
};

}  // namespace covey::net
