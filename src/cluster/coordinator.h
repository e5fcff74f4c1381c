// The root's side of a group: it gives each helper its share of a round, and gathers what they made.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <set>

#include "cluster/helper.h"

namespace covey::cluster {

// An error at a helper is thrown here, naming the rank.
class Coordinator {
 public:
  // The group must outlive the coordinator, whose end dismisses the helpers.
  explicit Coordinator(Group& group) : group_(group) {}
  Coordinator(const Coordinator&) = delete;
  Coordinator& operator=(const Coordinator&) = delete;
  ~Coordinator();

  int size() const { return group_.size(); }

  // Turns the helpers to the runs of these labels, and gives every rank a device. Returns the root's.
  DeviceAssignment survey(const std::vector<std::string>& labels, const RankResources& own);

  int usual_threads() const { return threads_for_each(resources_); }

  // Has each helper make its engine, with the root's tuning. Throws bad input if one is not like the
  // root.
  void open(int parallel, const std::string& tuning, const RankTerms& own);

  // As the engine's own methods, which do the root's share.
  void train(Engine& engine, std::span<const Engine::Order> orders);
  std::vector<Tallies> tally_test(Engine& engine, int run);
  std::vector<DeviceUsage> usage(Engine& engine);

 private:
  class ShippedUpdates;

  void order(int rank, const nlohmann::json& message);
  void order_all(const nlohmann::json& message);
  nlohmann::json reply_of(int rank);
  std::string name_of(int rank) const;

  // Replies that an error left unread.
  void discard_replies();

  void share_weights(Engine& engine, int run);
  void add_sums(Engine& engine, int run);

  // A helper has its clients' state for one round.
  void send_states(Engine& engine, int rank, int run, const RoundRequest& request);
  void fetch_states(Engine& engine, int rank, int run, std::span<const ClientReport> reports);

  Group& group_;
  std::vector<RankResources> resources_;
  std::vector<DeviceAssignment> assignments_;
  std::set<int> owing_;           // the ranks whose reply is still to be read
  std::map<int, bool> is_fresh_;  // by run, once its weights have been shared: whether they still stand
  std::vector<float> floats_;
  std::vector<float> scratch_;
};

}  // namespace covey::cluster
