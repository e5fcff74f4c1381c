// A swarm's peers and their etcd, under schedules of faults.
#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "net/server/server_endpoint.h"
#include "protocol/fakes/fake_etcd.h"
#include "protocol/fakes/fake_network.h"
#include "protocol/seeds.h"
#include "record/resume.h"
#include "swarm/peer.h"
#include "tensor/safetensors.h"

namespace covey::testing {
namespace {

// In the variant, the first peer never leads.
class ToySwarm {
 public:
  ToySwarm(Schedule& schedule, const Scenario& scenario)
      : schedule_(schedule),
        scenario_(scenario),
        job_(toy_job(JobRole::Peer, scenario.clients, scenario.round_keys(60))),
        setup_(describe_setup(job_, 0, {})),
        network_(schedule, toy_names(scenario.clients)),
        etcd_(schedule, [this](const FakeEtcd::Value& value) { check_change(value); }),
        has_finished_(scenario.clients) {}

  Result run() {
    std::vector<Machine> machines(scenario_.clients);
    for (int peer = 0; peer < scenario_.clients; ++peer) {
      // One that has finished is started again, to hand the final model to another.
      machines[peer] = {job_.clients.name(peer), [this, peer](const Path& folder) { live(peer, folder); },
                        [this] { return std::ranges::any_of(has_finished_, std::logical_not()); }};
    }
    schedule_.run(machines);

    const RunFiles first(schedule_.folder_of(0));
    for (int peer = 1; peer < scenario_.clients; ++peer) {
      const RunFiles own(schedule_.folder_of(peer));
      schedule_.require(read_file(own.model()) == read_file(first.model()), "all peers have one model");
      schedule_.require(read_file(own.metrics()) == read_file(first.metrics()), "all peers have one log");
    }
    schedule_.require(std::ranges::count(read_file(first.metrics()), '\n') == kToyRounds,
                      "the log has a line for each round");
    Counted counted;
    for (size_t round = 1; round < commits_.size(); ++round)
      counted.push_back(commits_[round].at("contributors"));
    return {bytes_of(decode_safetensors(read_file(first.model()), "the model").tensors), counted};
  }

 private:
  // Under etcd's lock.
  void check_change(const FakeEtcd::Value& value) {
    const nlohmann::json content = nlohmann::json::parse(value.value);
    if (value.key.ends_with("/live/leader")) {
      remark(fmt::format("term {} is {}'s", value.revision, content.at("name").get<std::string>()));
      schedule_.require(!scenario_.is_variant || content.at("name") != "a",
                        "a peer with --no-lead never leads");
      // A commit names the next leader after its round.
      leader_ = {content.at("name"), value.revision};
    }
    if (value.key.find("/rounds/") == std::string::npos) return;
    const int64_t term = content.at("term");
    remark(fmt::format("term {} commits round {}, which counts {}", term, content.at("round").dump(),
                       content.at("contributors").dump()));
    schedule_.require(content.at("round") == commits_.size(), "each round is committed once, and in order");
    schedule_.require(leader_ == std::pair(content.at("leader").get<std::string>(), term),
                      "only the latest leader commits");
    int holders = 0;
    for (int peer = 0; peer < scenario_.clients; ++peer) {
      const Path offer =
          RunFiles(schedule_.folder_of(peer)).checkpoints() / fmt::format("offer-{}.ckpt", term);
      holders += std::filesystem::exists(offer) ? 1 : 0;
    }
    schedule_.require(holders + scenario_.quorum() > scenario_.clients,
                      "every quorum has a peer with a committed round on its disk");
    const std::lock_guard lock(mutex_);
    commits_.push_back(content);
  }

  void check_adopted(const swarm::State& state) {
    const std::lock_guard lock(mutex_);
    schedule_.require(state.offer.round < std::ssize(commits_) &&
                          commits_[state.offer.round].at("state_sha256") == state.offer.sha256,
                      "a peer takes up only what was committed");
  }

  swarm::PeerSetup peer_setup(int peer) {
    const std::string name = job_.clients.name(peer);
    return {
        .identity = ToyAuthority::get().identity(name),
        .etcd = {.urls = "", .tls = {}, .call_seconds = 1},
        .listen = {name, 1},
        .lease_seconds = 4,
        .may_lead = peer > 0 || !scenario_.is_variant,
        .network = &network_,
        .open_etcd = [this](const swarm::EtcdAccess& access) { return etcd_.client(access.call_seconds); }};
  }

  void live(int index, const Path& path) {
    const auto ask_for_weights = [this](net::RemoteTrainer& trainer) {
      std::string site;
      StartingModel offer = trainer.ask_for_weights(site);
      return settle_starting_model(job_, std::nullopt, std::move(offer), site);
    };
    GatedToySite gated(job_, index, path);
    const auto site = gated.open(schedule_, net::plan_of(job_, {}, "toy", 0), scenario_.only);
    swarm::Participant own{swarm::terms_of(job_, setup_, {}),
                           {setup_, {}, ask_for_weights, [](const std::vector<std::string>& buffers) {
                              return TensorRoles{buffers};
                            }}};
    own.patience_seconds = 1;
    bool has_joined = false;
    own.joined = [&](const std::string& /*run*/) { has_joined = true; };
    own.adopted = [this](const swarm::Entry& /*entry*/, const swarm::State& state) { check_adopted(state); };
    try {
      RunFolder folder(path, job_.name, true);
      swarm::Peer peer(job_, folder, peer_setup(index));
      if (!peer.look_ahead(own.terms)) own.trainer = site.get();
      folder.claim();
      peer.run(own);
      if (!own_process()->is_dead()) has_finished_[index] = true;
    } catch (const swarm::EtcdDown&) {
      // A peer needs etcd in order to start, and from then on outlasts it.
      if (has_joined) throw;
    }
  }

  Schedule& schedule_;
  const Scenario& scenario_;
  const Job job_;
  const RunSetup setup_;
  FakeNetwork network_;
  FakeEtcd etcd_;
  std::vector<std::atomic<bool>> has_finished_;
  std::pair<std::string, int64_t> leader_;  // and its term
  std::mutex mutex_;
  std::vector<nlohmann::json> commits_;
};

TEST(Schedules, Swarm) {
  expect_same_model_under_faults(
      [](Schedule& schedule, const Scenario& scenario) { return ToySwarm(schedule, scenario).run(); });
}

}  // namespace
}  // namespace covey::testing
