// A server and its sites, under schedules of faults.
#include <gtest/gtest.h>

#include "net/client/site_loop.h"
#include "net/server/remote_trainer.h"
#include "net/server/server_endpoint.h"
#include "protocol/fakes/fake_network.h"
#include "protocol/seeds.h"

namespace covey::testing {
namespace {

// In the variant, heartbeats are so rare that outages are seldom noticed.
class ToyFederation {
 public:
  ToyFederation(Schedule& schedule, const Scenario& scenario)
      : schedule_(schedule),
        scenario_(scenario),
        job_(toy_job(JobRole::Server, scenario.clients, scenario.round_keys(600))),
        network_(schedule, {"server"}) {}

  Result run() {
    // As an operator would, it offers the final model again until all have it.
    std::vector<Machine> machines{{"server", [this](const Path& folder) { coordinate(folder); },
                                   [this] { return std::ssize(final_models()) < scenario_.clients; }}};
    for (int site = 0; site < scenario_.clients; ++site) {
      machines.push_back({job_.clients.name(site),
                          [this, site](const Path& folder) { take_part(site, folder); },
                          [this, site] { return !final_models().contains(site); }});
    }
    schedule_.run(machines);

    const ToyCheckpoints::Saved last = checkpoints_.latest().value();
    const std::string model = bytes_of(last.state.weights);
    for (const auto& [site, own] : final_models())
      schedule_.require(own == model, "each site has the final model");
    return {model, last.counted};
  }

 private:
  void coordinate(const Path& folder) {
    std::optional<ToyCheckpoints::Saved> saved = checkpoints_.latest();
    net::RunRecord record(folder);
    record.save();
    const net::Hosting hosting{.listen = address_,
                               .hosts = {address_.host},
                               .heartbeat_seconds = scenario_.is_variant ? 10.0 : 2.0,
                               .network = &network_};
    const int round = saved ? saved->round() : 0;
    net::ServerEndpoint endpoint(job_, {}, ToyAuthority::get().authority, hosting, record, round);
    net::RemoteTrainer trainer(job_, endpoint.sessions(), folder, {});
    if (std::string site; !saved) saved = {trainer.ask_for_weights(site).state};
    trainer.set_model(saved.value().state, {}, round);
    checkpoints_.train(job_, trainer, saved.value());
    endpoint.note_finished();
    trainer.dismiss();
  }

  void take_part(int site, const Path& folder) {
    GatedToySite gated(job_, site, folder);
    net::Uplink uplink(ToyAuthority::get().identity(job_.clients.name(site)), address_, false, network_);

    net::SiteHooks hooks;
    hooks.prepare = [&](const net::Plan& plan, const Path& /*graph*/) {
      schedule_.require(plan.membership.index == site, "a site is told its own place");

      return gated.open(schedule_, plan, scenario_.only);
    };
    hooks.keep_final_model = [&](const net::Plan& /*plan*/, const net::Task& /*task*/, const Tensors& model) {
      own_process()->on_sync();
      const std::lock_guard lock(mutex_);
      if (!own_process()->is_dead()) final_models_[site] = bytes_of(model);
    };
    net::serve_job(uplink, hooks);
  }

  std::map<int, std::string> final_models() const {
    const std::lock_guard lock(mutex_);
    return final_models_;
  }

  Schedule& schedule_;
  const Scenario& scenario_;
  const Job job_;
  const net::Address address_{"server", 1};
  FakeNetwork network_;
  ToyCheckpoints checkpoints_;
  mutable std::mutex mutex_;
  std::map<int, std::string> final_models_;
};

TEST(Schedules, Sites) {
  expect_same_model_under_faults(
      [](Schedule& schedule, const Scenario& scenario) { return ToyFederation(schedule, scenario).run(); });
}

}  // namespace
}  // namespace covey::testing
