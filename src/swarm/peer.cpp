#include "swarm/peer.h"

#include <future>

#include "base/log.h"
#include "base/signals.h"
#include "base/text.h"
#include "net/pki/digest.h"
#include "net/stored_json.h"
#include "record/derived_files.h"
#include "swarm/follower.h"
#include "swarm/waiting.h"
#include "tensor/safetensors.h"

namespace covey::swarm {
namespace {

constexpr double kModelFileSeconds = 5;

Path record_file(const RunFolder& folder) {
  return folder.path() / "swarm.json";
}

// Keeps model.safetensors a few seconds behind at most, and level at the end.
class ModelFile {
 public:
  ModelFile(Path path, const Replica& replica, const Participant& participant)
      : path_(std::move(path)), replica_(replica), participant_(participant) {}

  void note(const Entry& entry, SharedState state) {
    const std::lock_guard lock(noting_);
    sha256_ = entry.model_sha256;
    unwritten_ = std::move(state);
  }

  void flush_if_due() {
    if (since_tried_.seconds() < kModelFileSeconds) return;
    try {
      flush();
    } catch (const std::exception& error) {
      // The last flush meets it again, if it lasts.
      if (!std::exchange(has_warned_, true)) log::warning(error.what());
    }
    since_tried_.restart();
  }

  void flush() {
    const std::lock_guard one_at_a_time(writing_);
    std::unique_lock lock(noting_);
    const SharedState state = unwritten_;
    const std::string sha256 = sha256_;
    lock.unlock();
    if (!state) return;
    const Tensors weights = replica_.completed(load(state->weights));
    const Pieces bytes = encode_model(weights, state->note.metadata);
    if (net::in_hex(net::sha256(bytes)) != sha256) {
      throw failure(
          fmt::format("the model of round {} does not match the ledger's SHA-256", state->offer.round),
          "check this machine's disk and memory, and that every peer runs the same Covey");
    }
    write_in_pieces(path_, bytes);
    write_derived_files(path_, weights, participant_.own_metadata);
    lock.lock();
    if (unwritten_ == state) unwritten_.reset();
  }

 private:
  Path path_;
  const Replica& replica_;
  const Participant& participant_;
  std::string sha256_;
  SharedState unwritten_;
  std::mutex noting_;
  std::mutex writing_;
  Stopwatch since_tried_;
  bool has_warned_ = false;
};

}  // namespace

Peer::Peer(const Job& job, const RunFolder& folder, PeerSetup setup)
    : job_(job),
      folder_(folder),
      setup_(std::move(setup)),
      identity_(setup_.identity.load()),
      folder_id_(net::in_hex(net::secret_bytes(8))),
      etcd_(setup_.open_etcd(setup_.etcd)),
      ledger_(*etcd_, identity_.authority.fingerprint(), job.name) {
  if (std::filesystem::exists(record_file(folder))) {
    net::read_stored(record_file(folder), [&](const net::Json& stored) {
      stored.at("run").get_to(run_);
      // A copy that another peer starts from is not the same folder.
      if (stored.at("peer") == identity_.name()) stored.at("folder").get_to(folder_id_);
    });
    try {
      earlier_ = read_state(folder.latest_checkpoint());
    } catch (const DamagedCheckpoint&) {
      // None was made yet, or the replica will warn of it and fetch another.
    }
  } else if (std::filesystem::exists(folder.job()) || std::filesystem::exists(folder.latest_checkpoint())) {
    throw bad_input(fmt::format("{} holds a run that is not a swarm's", folder.path().string()),
                    "choose another --out");
  }
  endpoint_.emplace(*setup_.network, setup_.identity, setup_.listen);
  net::BackOff back_off(0.1, 0.5);
  // Members of etcd that were started a moment ago have yet to elect their own leader.
  for (const Stopwatch watch;; back_off.sleep()) {
    try {
      etcd_->check_endpoints();
      break;
    } catch (const EtcdDown&) {
      if (watch.seconds() > setup_.lease_seconds / 2) throw;
    }
  }
}

Application Peer::application(const JobTerms& terms) const {
  const net::Address address = setup_.advertise.value_or(
      net::Address{setup_.listen.is_wildcard() ? net::own_host_names().front() : setup_.listen.host,
                   endpoint_.value().port()});
  const bool has_model = std::filesystem::exists(folder_.latest_checkpoint());
  return {{identity_.name(), address.text(), folder_id_, setup_.may_lead},
          terms,
          run_,
          earlier_    ? earlier_->offer.round
          : has_model ? 0
                      : -1,
          setup_.changes_job,
          setup_.lease_seconds,
          earlier_ != nullptr};
}

std::optional<int> Peer::look_ahead(const JobTerms& terms) {
  const View view = ledger_.read();
  require_admissible(view, application(terms), ledger_);
  if (view.round() > job_.rounds) {
    throw bad_input(
        fmt::format("the swarm has run {} rounds, and the job asks for {}", view.round(), job_.rounds),
        fmt::format("set rounds to at least {}", view.round()));
  }
  return view.head && view.head->ends(job_) ? std::optional(view.round()) : std::nullopt;
}

SharedState Peer::run(const Participant& participant) {
  Application own = application(participant.terms);
  earlier_.reset();
  const net::SiteFacts facts =
      participant.trainer != nullptr ? participant.trainer->facts() : net::SiteFacts();
  own.member.evaluates = facts.evaluates;
  for (const DeviceUsage& device : facts.devices) {
    if (device.kind == "cuda") own.member.gpus.push_back(device.name);
  }
  Membership membership(ledger_, own);
  net::write_stored(record_file(folder_),
                    {{"run", membership.run()}, {"peer", membership.name()}, {"folder", folder_id_}});
  log::note(fmt::format("in the swarm as {}, at {}; its ledger is under {}", in_quotes(membership.name()),
                        own.member.address, printable(ledger_.prefix())));
  participant.joined(membership.run());
  Replica replica(folder_, participant.starting_weights);
  Links links(*setup_.network, setup_.identity, membership.run(), setup_.lease_seconds);
  TaskQueue task_queue(replica, participant.patience_seconds);
  PeerContext context{job_, folder_, ledger_, membership, replica, links, task_queue};
  endpoint_.value().open(context);
  const std::shared_ptr<void> close_endpoint(nullptr, [&](void* /*nothing*/) {
    task_queue.close(true);
    endpoint_.reset();
  });
  serve(context, participant);
  linger(membership);
  return replica.held();
}

void Peer::serve(PeerContext& context, const Participant& participant) {
  ModelFile model_file(folder_.model(), context.replica, participant);
  Follower follower(context, participant.leader_inputs, [&](const Entry& entry, const SharedState& state) {
    model_file.note(entry, state);
    participant.adopted(entry, *state);
  });
  std::packaged_task<void(std::stop_token)> following([&](const std::stop_token& stop) {
    try {
      follower.run(stop);
    } catch (const std::exception&) {
      context.task_queue.close(true);
      model_file.flush();
      throw;
    }
    context.task_queue.close(false);
    model_file.flush();
  });
  std::future<void> followed = following.get_future();
  const std::jthread follower_thread(std::move(following));
  const std::jthread watcher([&](const std::stop_token& stop) {
    while (rest(stop, 0.2)) {
      context.task_queue.interrupt_if_stale();
      model_file.flush_if_due();
    }
  });
  while (participant.trainer != nullptr && !context.task_queue.is_closed()) {
    throw_if_stopped();
    context.task_queue.serve(*participant.trainer);
  }
  followed.get();
}

// A peer that has the final model may be the only one to give it.
void Peer::linger(Membership& membership) const {
  const auto is_done = [](const auto& entry) { return entry.second.is_done; };
  try {
    membership.declare_done();
    std::shared_ptr<const View> view = membership.view();
    for (const Stopwatch watch; !std::ranges::all_of(view->members, is_done) && stop_signal() == 0;) {
      if (watch.seconds() > std::max(job_.round.grace, setup_.lease_seconds) &&
          !endpoint_.value().is_sending(setup_.lease_seconds))
        break;
      view = membership.view_after(view->revision, 0.1);
    }
  } catch (const Error& error) {
    log::warning(fmt::format("cannot tell whether the others have the final model: {}", error.what()));
  }
}

}  // namespace covey::swarm
