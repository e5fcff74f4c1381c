#include "net/server/server_endpoint.h"

#include "base/checksum.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "federation/secure/choice.h"
#include "net/gate/kept_jobs.h"
#include "net/server/metrics_page.h"
#include "net/server/service.h"
#include "net/transport/wire.h"

namespace covey::net {
namespace {

constexpr double kServerCertificateSeconds = 30 * 24 * 3600;

// For all sites together. Each byte in flight is held several times over, by gRPC, TLS and Covey.
constexpr int64_t kWindowBudget = 32 * kMiB;

// Made again when it is half spent, or an invitation names a new host.
class ServerIdentity {
 public:
  ServerIdentity(const Authority& authority, const Hosting& hosting) : authority_(authority) {
    const std::vector<std::string> names = hosting.hosts.empty() ? own_host_names() : hosting.hosts;
    own_hosts_.insert(names.begin(), names.end());
    if (!hosting.listen.is_wildcard()) own_hosts_.insert(hosting.listen.host);
  }

  Identity operator()() {
    if (std::optional<Identity> delegated = authority_.delegated_identity()) return std::move(*delegated);
    std::set<std::string> hosts = authority_.invited_hosts();
    hosts.insert(own_hosts_.begin(), own_hosts_.end());
    if (!identity_ || hosts != hosts_ || identity_->certificate.is_half_spent() ||
        now() < identity_->certificate.issued()) {
      identity_ = authority_.passing_identity(Holder::Server, "Covey server", {hosts.begin(), hosts.end()},
                                              kServerCertificateSeconds);
      hosts_ = std::move(hosts);
    }
    return *identity_;
  }

 private:
  const Authority& authority_;
  std::set<std::string> own_hosts_{"localhost", "127.0.0.1", "::1"};
  std::set<std::string> hosts_;
  std::optional<Identity> identity_;
};

// No one renews it but whoever holds the authority.
void check_delegated_identity(const Authority& authority, const Hosting& hosting) {
  const std::optional<Identity> own = authority.delegated_identity();
  if (!own) return;
  const char* hint =
      "make it again, with `covey ca delegate` or `covey ca adopt`; a running server takes that up";
  if (!hosting.hosts.empty())
    throw bad_input("--host: a delegated server's names are those of its certificate", hint);
  if (const std::string fault = own->certificate.fault_under(own->authority); !fault.empty())
    throw bad_input("the server's certificate " + fault, hint);
  if (own->certificate.is_half_spent())
    log::warning(fmt::format("the server's certificate expires at {}; {}",
                             format_time(own->certificate.expires()), hint));
}

Sharing sharing_of(const Job& job) {
  const std::string why = why_clear(job);
  Sharing sharing{why.empty(), why, {}, job.server.weight_by_examples, job.server.screens};
  if (job.privacy) {
    sharing.noise_multiplier = noise_multiplier_of(job, job.clients.count);
    sharing.clip = job.privacy->adapts_clip ? 0 : job.privacy->clip;
  }
  for (int site = 0; site < job.clients.count && job.clients.count <= kMostMasked; ++site)
    sharing.sites.push_back(job.clients.name(site));
  sharing.is_encoded = job.compression.is_on() || job.round.buffer > 0;
  return sharing;
}

StoredTensors stored_graph(const std::string& graph, const Descriptor& file) {
  write_at(file.get(), 0, std::as_bytes(std::span(graph)), "hold the model's graph");
  return {file.get(), {{"model.pt2", kUint8, {std::ssize(graph)}}}};
}

}  // namespace

Plan plan_of(const Job& job, const ModelBrief& model, const std::string& run, double heartbeat_seconds) {
  Plan plan{run,
            0,
            settings_for_sites(job).to_yaml(),
            {.name = "", .clients = job.clients.count},
            model.outputs,
            !model.graph.empty(),
            !job.model.init.file.empty(),
            heartbeat_seconds,
            job.states_evaluation,
            job.trainer ? job.resolved.find("server")->to_yaml() : ""};
  plan.sharing = sharing_of(job);
  plan.sharing.is_only_statistics = model.is_only_statistics;
  plan.digest =
      checksum_of(KeptJobs::id_of(plan, "") + job.resolved.find("clients")->to_yaml(), model.fingerprint);
  return plan;
}

struct ServerEndpoint::Parts {
  Parts(const Job& own_job, const ModelBrief& model, const Authority& authority, const Hosting& hosting,
        RunRecord& record)
      : job(own_job),
        audit(authority.audit()),
        plan(plan_of(job, model, record.run(), hosting.heartbeat_seconds)),
        sessions(job, authority, hosting.heartbeat_seconds),
        service(authority, sessions, record, plan, stored_graph(model.graph, graph_file),
                [this](const Caller& caller, bool with_statistics) {
                  return overview(caller, with_statistics);
                }) {}

  Overview overview(const Caller& caller, bool with_statistics);
  std::string metrics();

  const Job& job;
  AuditLog& audit;
  const Plan plan;
  int64_t logged_sent = 0;
  int64_t logged_received = 0;
  Descriptor graph_file = memory_file("covey-graph");
  SiteSessions sessions;
  Service service;
  std::mutex mutex;
  Statistics statistics;
  RoundRecord latest;
  std::optional<Score> test;
  int64_t counted = 0;
  int64_t dropped = 0;
  bool is_finished = false;
  std::unique_ptr<Listener> listener;
  std::optional<MetricsPage> page;
};

Overview ServerEndpoint::Parts::overview(const Caller& caller, bool with_statistics) {
  const std::lock_guard lock(mutex);
  Overview result{job.name, "waiting", latest.round, job.rounds, sessions.overview()};
  const std::shared_ptr<PendingTask> pending = sessions.pending();
  const auto is_at_work = [](const SiteOverview& site) {
    return site.state == "working" || site.state == "ready";
  };
  if (is_finished) {
    result.state = "finished";
  } else if (pending && (pending->awaited().empty() || std::ranges::any_of(result.sites, is_at_work))) {
    result.state = pending->task().kind == Task::Kind::Evaluate ? "evaluating" : "training";
  }
  if (!with_statistics) return result;
  try {
    result.statistics =
        statistics ? statistics(caller.is_operator ? std::nullopt : std::optional(caller.name)) : "";
  } catch (const Error& error) {
    throw Refusal(Code::FAILED_PRECONDITION, error.what(), error.hint());
  }
  return result;
}

std::string ServerEndpoint::Parts::metrics() {
  const std::vector<SiteOverview> sites = sessions.overview();
  const std::lock_guard lock(mutex);
  MetricsText text;
  const auto count = [&](const char* name, const char* help, int64_t value) {
    text.add(name, help, static_cast<double>(value));
  };
  count("covey_round", "The last round that is complete.", latest.round);
  count("covey_rounds", "The rounds that the job asks for.", job.rounds);
  count("covey_sites", "The sites that the job lists.", std::ssize(sites));
  count("covey_sites_connected", "Those that are connected.",
        std::ssize(sites) - std::ranges::count(sites, "absent", &SiteOverview::state));
  count("covey_refusals_total", "Calls that were refused.", service.refusals());
  if (latest.epsilon) text.add("covey_epsilon", "The privacy spent.", *latest.epsilon);
  if (test && test->has_loss()) text.add("covey_test_loss", "At the last evaluation.", test->loss());
  if (const auto accuracy = !test                  ? std::nullopt
                            : test->has_accuracy() ? test->accuracy()
                                                   : test->named("accuracy")) {
    text.add("covey_test_accuracy", "At the last evaluation.", *accuracy);
  }
  for (const SiteOverview& site : sites) {
    text.add("covey_site_connected", "1 if the site is connected.", site.state != "absent" ? 1 : 0,
             {{"site", site.name}});
  }
  // The rest would show how many were drawn, and who.
  if (job.privacy) return text.text();
  text.add("covey_round_seconds", "How long the last round took.", latest.seconds);
  if (latest.train.has_loss()) text.add("covey_train_loss", "In the last round.", latest.train.loss());
  count("covey_updates_counted_total", "Updates that were combined.", counted);
  count("covey_updates_dropped_total", "Updates that were late or unusable.", dropped);
  count("covey_sent_bytes_total", "Of weights.", service.bytes_sent());
  count("covey_received_bytes_total", "Of weights.", service.bytes_received());
  for (const SiteOverview& site : sites) {
    text.add("covey_site_last_round", "In which the site answered.", site.last_round, {{"site", site.name}});
  }
  for (const SiteOverview& site : sites) {
    if (site.used_gpu) {
      text.add("covey_site_used_gpu", "1 if its last task used a GPU.", *site.used_gpu ? 1 : 0,
               {{"site", site.name}});
    }
  }
  return text.text();
}

ServerEndpoint::ServerEndpoint(const Job& job, const ModelBrief& model, const Authority& authority,
                               const Hosting& hosting, RunRecord& record, int first_round)
    : parts_(std::make_unique<Parts>(job, model, authority, hosting, record)) {
  parts_->latest.round = first_round;
  if (hosting.metrics) parts_->page.emplace(*hosting.metrics, [this] { return parts_->metrics(); });
  ServerIdentity identity(authority, hosting);
  const std::vector<std::string> names = identity().certificate.hosts();
  check_delegated_identity(authority, hosting);
  const int64_t window = std::clamp<int64_t>(kWindowBudget / job.cohort.value_or(job.clients.count),
                                             2 * kSmallestChunk, 16 * kMiB);
  parts_->listener = hosting.network->listen(hosting.listen, {parts_->service}, identity,
                                             {static_cast<int>(window), job.clients.count});
  const int port = parts_->listener->port();
  const Plan& plan = parts_->plan;
  const std::string id = KeptJobs(authority.folder()).keep(plan, model.graph, job.resolved.to_yaml() + "\n");
  parts_->audit.add("job", {{"job", id},
                            {"run", plan.run},
                            {"name", job.name},
                            {"masked", plan.sharing.is_masked},
                            {"after_round", first_round}});
  log::note(plan.sharing.is_masked ? "updates are masked, so this server sees only their sums"
                                   : "updates are not masked, since " + plan.sharing.why_clear);
  log::note(fmt::format("listening at {}, with a certificate for {}",
                        Address{hosting.listen.host, port}.text(), join(names)));
  if (hosting.metrics) {
    log::note(fmt::format("metrics at http://{}/metrics",
                          Address{hosting.metrics->host, parts_->page->port()}.text()));
  }
}

ServerEndpoint::~ServerEndpoint() {
  parts_->page.reset();
  parts_->sessions.end_all();
  parts_->listener.reset();
}

SiteSessions& ServerEndpoint::sessions() {
  return parts_->sessions;
}

void ServerEndpoint::offer_statistics(Statistics statistics) {
  const std::lock_guard lock(parts_->mutex);
  parts_->statistics = std::move(statistics);
}

void ServerEndpoint::note_round(const RoundRecord& record) {
  const std::lock_guard lock(parts_->mutex);
  Json facts{{"run", parts_->plan.run}, {"round", record.round}, {"masked", record.is_masked}};
  // The rest would show who was drawn.
  if (!record.hides_clients) {
    const int64_t sent = parts_->service.bytes_sent();
    const int64_t received = parts_->service.bytes_received();
    facts["sites"] = record.clients;
    facts["bytes"] = sent - std::exchange(parts_->logged_sent, sent);
    facts["bytes_received"] = received - std::exchange(parts_->logged_received, received);
  }
  parts_->audit.add("round", facts, false);
  parts_->latest = record;
  if (record.scores.test) parts_->test = record.scores.test;
  parts_->counted += std::ssize(record.clients);
  parts_->dropped += std::ssize(record.dropped);
}

void ServerEndpoint::note_finished() {
  const std::lock_guard lock(parts_->mutex);
  parts_->is_finished = true;
  parts_->audit.add("finished", {{"run", parts_->plan.run}, {"round", parts_->latest.round}});
  parts_->service.note_finished();
}

}  // namespace covey::net
