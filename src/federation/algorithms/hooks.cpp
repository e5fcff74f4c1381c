// A user's own algorithm. Its clients follow the rule that was traced from it, or run its hooks in PyTorch.
// The server's hooks are called in the user's Python.
#include <cmath>

#include "base/random.h"
#include "federation/algorithms/table.h"
#include "federation/hook_caller.h"
#include "federation/messages.h"

namespace covey {
namespace {

// Gives each part of the message a side sum.
class MessageStage final : public ReplyStage {
 public:
  explicit MessageStage(const TracedRule& rule) : rule_(rule) {}

  void apply(Reply& reply) const override {
    ClientReport& report = reply.report();
    report.side_factors.clear();
    for (const auto& [name, terms] : rule_.messages) {
      const auto factor =
          static_cast<float>(report.factor * multiple_of_update(terms, facts_of(reply.request(), report)));
      if (!std::isfinite(factor)) report.fault = "its message has a NaN or an infinity";
      report.side_factors.push_back(factor);
    }
  }

 private:
  const TracedRule& rule_;
};

class UserAlgorithm final : public Algorithm {
 public:
  explicit UserAlgorithm(const Job& job)
      : job_(job), rule_(job.algorithm.rule.empty() ? TracedRule() : parse_traced_rule(job.algorithm.rule)) {
    // They are only for a loss, which a site never has.
    if (job.algorithm.name == kTraced) rule_.client.facts = 0;
    if (job.example_privacy) {
      throw job.error("algorithm", "hooks may use the examples in ways that privacy cannot account for",
                      "use an algorithm by name, or remove `privacy`");
    }
    if (job.role == JobRole::Peer) {
      throw job.error("algorithm",
                      "a class of your own cannot run in a swarm, where each leader would run its own copy",
                      "use `covey server`, or an algorithm by name");
    }
    if (job.server.is_robust() && (has("reply") || has("combine")))
      throw job.error("server.aggregate",
                      "combines plain updates, and the algorithm has its own `reply` or `combine`",
                      "remove it, and write the rule in `combine`");
    if (job.has_sites() && has("loss"))
      throw job.error("algorithm", "a `loss` hook is not sent to sites",
                      "use `covey run`, or write the term's gradient in `gradient`");
  }

  AlgorithmTraits traits() const override {
    return {
        .reads_updates = has("combine"),
        .side_sums = has("combine") ? 0 : static_cast<int>(rule_.messages.size()),
        .needs_same_clients = true,
        .allows_programs = !job_.algorithm.has_client_hooks() && job_.algorithm.name != kTraced,
        .allows_masking = !has("select") && !has("combine") && !has("server_step") && rule_.messages.empty()};
  }

  void gradient(int /*round*/, GradientTerms& terms) const override { terms.pull += rule_.pull; }
  void client_rule(ClientRule& rule) const override { rule = rule_.client; }

  void add_reply_stages(ReplyPipeline& pipeline) const override {
    if (traits().side_sums > 0) pipeline.add(std::make_unique<MessageStage>(rule_));
  }

  void start(const ServerContext& context) override { context_ = context; }

  void select(int round, std::vector<int>& cohort) const override {
    start_state();
    if (has("select")) call("select", round, context_.cohort, {}).said.at("chosen").get_to(cohort);
  }

  void open_round(ServerRound& /*round*/) override { messages_ = {}; }

  void combine(const Reply& reply) override {
    const ClientReport& report = reply.report();
    if (has("combine")) {
      messages_.add_all(fmt::format("messages/{}/", report.client),
                        report.message ? *report.message : message_of(reply));
    } else if (report.message) {
      add_message(messages_, *report.message, report.factor);
    }
  }

  void server_step(const ServerRound& round, ServerUpdate& update) override {
    const std::vector<float> earlier(losses().begin(), losses().end());
    for (const ClientReport& report : round.counted) {
      if (report.train.has_loss()) losses()[report.client] = static_cast<float>(report.train.loss());
    }
    try {
      set_direction(round, update);
    } catch (...) {
      // The run is checkpointed as of the round before.
      std::ranges::copy(earlier, losses().begin());
      throw;
    }
  }

 private:
  void set_direction(const ServerRound& round, ServerUpdate& update) {
    const bool is_in_python = has("server_step") || has("combine");
    if (!is_in_python && messages_.entries().empty() && rule_.messages.empty()) return;
    const std::map<std::string, std::span<float>> direction = direction_of(round, update);
    Tensors given = has("combine") ? std::exchange(messages_, {}) : Tensors();
    if (!has("combine")) given.add_all("mean/", mean_message(round, update));
    std::string prefix = std::string("mean/") + kUpdatePart;
    if (is_in_python) {
      given.add_all("weights/", parameters_of(round.model.fetch_weights(), round.model));
      given = call("step", round.number, std::ssize(round.counted), std::move(given)).tensors;
      keep(given, kSharedPrefix);
      prefix = "direction/";
    }
    for (const auto& [name, values] : direction)
      std::ranges::copy(given.floats(given.at(prefix + name)), values.begin());
  }

  bool has(const char* hook) const { return job_.algorithm.hooks.contains(hook); }
  GlobalModel& model() const { return context_.trainer->model(); }

  // Each client's latest, or a NaN.
  std::span<float> losses() const {
    Tensors& state = model().server_state();
    if (const TensorInfo* found = state.find("losses");
        found != nullptr && found->shape[0] == context_.population)
      return state.floats(*found);
    state = without(state, {"losses"});
    const std::span<float> added = state.add_floats("losses", {context_.population});
    std::ranges::fill(added, NAN);
    return added;
  }

  void start_state() const {
    if (model().server_state().find("losses") != nullptr) return;
    if (has("client_state") || has("server_state")) {
      Tensors weights;
      weights.add_all("weights/", parameters_of(model().fetch_weights(), model()));
      const Tensors states = call("start", 0, context_.cohort, std::move(weights)).tensors;
      keep(states, kSharedPrefix);
      keep(states, kInitialPrefix);
    }
    losses();
  }

  // Makes those of the tensors that have the prefix the server's own.
  void keep(const Tensors& tensors, const char* prefix) const {
    Tensors kept;
    const Tensors& state = model().server_state();
    for (const TensorInfo& tensor : state.entries()) {
      if (!tensor.name.starts_with(prefix)) kept.add_copy(tensor.name, state, tensor);
    }
    kept.add_all(prefix, with_prefix_removed(tensors, prefix));
    model().server_state() = std::move(kept);
  }

  HookResult call(const char* kind, int round, int64_t cohort, Tensors tensors) const {
    const Tensors& state = model().server_state();
    for (const TensorInfo& tensor : state.entries()) {
      if (!tensor.name.starts_with(kInitialPrefix)) tensors.add_copy(tensor.name, state, tensor);
    }
    std::vector<std::string> clients(context_.population);
    for (int client = 0; client < context_.population; ++client)
      clients[client] = context_.trainer->client_name(client);
    return job_.algorithm.caller->call(
        {{"kind", kind},
         {"round", round},
         {"cohort", cohort},
         {"clients", clients},
         {"seed", RandomStream(derive(seed_key(job_.seed, "server"), round)).bits()}},
        tensors);
  }

  Tensors message_of(const Reply& reply) const {
    const Tensors update = reply.update();
    if (rule_.messages.empty()) return plain_message(update);
    const ClientFacts facts = facts_of(reply.request(), reply.report());
    const auto multiple = [&](int part) {
      Tensors scaled = update;
      scale_floats(scaled, multiple_of_update(std::next(rule_.messages.begin(), part)->second, facts));
      return scaled;
    };
    return traced_messages(rule_, model(), multiple, {&facts, 1}, std::array{1.0});
  }

  Tensors plain_message(const Tensors& update) const {
    Tensors message;
    message.add_all(kUpdatePart, parameters_of(update, model()));
    return message;
  }

  Tensors mean_message(const ServerRound& round, const ServerUpdate& update) {
    if (!messages_.entries().empty()) {
      scale_floats(messages_, 1 / update.divisor);
      return std::exchange(messages_, {});
    }
    if (rule_.messages.empty()) return plain_message(update.direction.value());
    std::vector<ClientFacts> clients;
    std::vector<double> shares;
    for (const ClientReport& report : round.counted) {
      clients.push_back(facts_of(round.request, report));
      shares.push_back(report.factor / update.divisor);
    }
    const auto mean = [&](int part) {
      Tensors sum = round.model.take_side_sum(part);
      scale_floats(sum, 1 / update.divisor);
      return sum;
    };
    return traced_messages(rule_, round.model, mean, clients, shares);
  }

  const Job& job_;
  TracedRule rule_;
  ServerContext context_;
  Tensors messages_;  // each client's, for `combine`; else their sum, where PyTorch makes them
};

}  // namespace

std::unique_ptr<Algorithm> make_user_algorithm(const Job& job) {
  return make_part<UserAlgorithm>(job);
}

}  // namespace covey
