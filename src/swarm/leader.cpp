#include "swarm/leader.h"

#include <array>
#include <csignal>

#include "base/signals.h"
#include "federation/round_loop.h"
#include "net/pki/digest.h"
#include "record/reports.h"
#include "record/run_start.h"
#include "swarm/waiting.h"
#include "tensor/safetensors.h"

namespace covey::swarm {
namespace {

// Turns the one round of a term into the checkpoint and the entry that the leader offers its peers.
class RoundProposal final : public RoundCommitter {
 public:
  // `watch` began with the term's work on the round. The references must outlive this.
  RoundProposal(const Job& job, Trainer& trainer, const PeerDispatcher& peers, const Stopwatch& watch,
                Checkpoint& checkpoint, Entry& entry)
      : job_(job), trainer_(trainer), peers_(peers), watch_(watch), checkpoint_(checkpoint), entry_(entry) {}

  std::optional<int> next_round() override {
    return checkpoint_.progress.round < entry_.round ? std::optional(entry_.round) : std::nullopt;
  }

  void log_round(const RoundRecord& record) override {
    RoundRecord led = record;
    led.leader = entry_.leader;
    led.seconds += loading_seconds_;
    SwarmNote& note = checkpoint_.swarm.value();
    note.line = metrics_line(led);
    note.train = record.train;
    note.dropped = record.dropped;
    checkpoint_.progress.add(led, std::ssize(note.line));
    checkpoint_.progress.seconds += watch_.seconds();
  }

  void commit(const RoundRecord& record) override {
    entry_.contributors = record.clients;
    entry_.scripts_finished = peers_.have_all_finished();
    checkpoint_.model = trainer_.model().save();
    require_finite(job_, record.round, checkpoint_.model);
    if (entry_.ends(job_)) require_learning(job_, trainer_, true);
  }

  // Nothing has been stored yet, so there is nothing to mend.
  void fail(const std::exception_ptr& cause, bool /*is_model_logged*/) override {
    std::rethrow_exception(cause);
  }

 private:
  const Job& job_;
  Trainer& trainer_;
  const PeerDispatcher& peers_;
  const Stopwatch& watch_;
  Checkpoint& checkpoint_;
  Entry& entry_;
  const double loading_seconds_ = watch_.seconds();
};

class Term {
 public:
  Term(PeerContext& context, const LeaderInputs& inputs, const View& view, const std::stop_token& stop)
      : context_(context),
        job_(context.job),
        inputs_(inputs),
        view_(view),
        stop_(stop),
        dispatcher_(context, view.term, stop),
        entry_{.round = view.round() + 1,
               .leader = view.leader,
               .contributors = {},
               .model_sha256 = "",
               .state_sha256 = "",
               .term = view.term} {}

  void run() {
    pause_at("elected");
    const Offer offer = store(view_.head ? next_round(*context_.replica.held()) : first_model());
    pause_at("merged");
    dispatcher_.replicate(offer);
    pause_at("stored");
    commit();
    pause_at("committed");
  }

 private:
  // For rehearsing a leader's failure.
  void pause_at(const char* stage) const {
    const char* wanted = std::getenv("COVEY_SWARM_PAUSE");
    // Not in a term that was won at an election, so that the one who takes over goes on.
    if (wanted == nullptr || view_.term != view_.head_revision) return;
    if (wanted == fmt::format("{} {}", stage, entry_.round)) (void)std::raise(SIGSTOP);
  }

  Checkpoint first_model() {
    net::RemoteTrainer trainer(job_, dispatcher_, context_.folder.path(), {});
    if (job_.trainer) dispatcher_.await_first_listed();
    StartingModel model;
    try {
      model = inputs_.starting_model(trainer);
    } catch (const Error& error) {
      if (error.exit_status() != kExitBadInput) throw;
      throw Divergence(kExitBadInput, error.what(), error.hint());
    }
    SwarmNote note;
    // The job's own come last, and may be changed.
    note.buffers.assign(model.buffers.begin(), model.buffers.end() - std::ssize(job_.server.buffers));
    note.metadata = model.state.metadata;
    return {inputs_.setup, {}, std::move(model.state), note};
  }

  Checkpoint next_round(const State& earlier) {
    const Stopwatch watch;
    net::RemoteTrainer trainer(job_, dispatcher_, context_.folder.path(), inputs_.score);
    {
      ModelState model = earlier.load_model();
      model.weights = context_.replica.completed(std::move(model.weights));
      trainer.set_model(model, inputs_.roles(earlier.note.buffers), earlier.offer.round,
                        inputs_.setup.frozen);
    }
    RunStart start{inputs_.setup, earlier.progress, earlier.setup};
    prepare_server(job_, trainer, start);
    Checkpoint next{start.setup, start.progress, {}, earlier.note};
    next.swarm.value().earlier_checksum = earlier.log_end().checksum;
    RoundProposal proposal(job_, trainer, dispatcher_, watch, next, entry_);
    run_rounds(std::array{RunParts{job_, trainer, *start.server, proposal}});
    return next;
  }

  Offer store(Checkpoint checkpoint) {
    SwarmNote& note = checkpoint.swarm.value();
    note.term = entry_.term;
    entry_.model_sha256 = net::in_hex(net::sha256(encode_model(checkpoint.model.weights, note.metadata)));
    checkpoint.take_out_frozen();
    Offer offer = context_.replica.store(checkpoint)->offer;
    entry_.state_sha256 = offer.sha256;
    return offer;
  }

  bool try_to_commit() const {
    const Ledger& ledger = context_.ledger;
    const std::shared_ptr<const View> now = context_.membership.view();
    std::vector<const Member*> next = line_of_succession(job_, *now, entry_.leader);
    std::erase_if(next, [&](const Member* peer) { return !context_.links.fault_of(*peer).empty(); });
    // The first fails too if the successor's lease has just ended.
    if (!entry_.ends(job_) && !next.empty() && ledger.commit(view_, entry_, next.front())) return true;
    if (ledger.commit(view_, entry_, nullptr)) return true;
    // An earlier try may have worked, and only its answer been lost.
    const std::optional<Entry> committed = ledger.entry(entry_.round);
    return committed && committed->term == entry_.term;
  }

  void commit() const {
    do {
      try {
        if (try_to_commit()) return;
        throw StepDown("etcd refused its commit, since it has lost the lead");
      } catch (const EtcdDown&) {
        throw_if_stopped();
      }
    } while (rest(stop_, 0.2));
  }

  PeerContext& context_;
  const Job& job_;
  const LeaderInputs& inputs_;
  const View& view_;
  const std::stop_token& stop_;
  PeerDispatcher dispatcher_;
  Entry entry_;
};

}  // namespace

std::vector<const Member*> line_of_succession(const Job& job, const View& view, const std::string& last) {
  std::vector<const Member*> line;
  size_t passed = 0;
  for (int index = 0; index < job.clients.count; ++index) {
    const std::string name = job.clients.name(index);
    if (const Member* peer = view.member(name); peer != nullptr && peer->may_lead) line.push_back(peer);
    if (name == last) passed = line.size();
  }
  std::rotate(line.begin(), line.begin() + static_cast<std::ptrdiff_t>(passed), line.end());
  return line;
}

void lead(PeerContext& context, const LeaderInputs& inputs, const View& view, const std::stop_token& stop) {
  try {
    Term(context, inputs, view, stop).run();
  } catch (const net::NoQuorum& late) {
    throw StepDown(late.what());
  } catch (const Divergence& fault) {
    const std::string hint = fault.hint() + "; a changed job needs --change-job, or another `name`";
    const Error halt(fault.exit_status(), fault.what(), hint);
    context.ledger.halt(view.term, halt);
    throw Error(halt);
  }
}

}  // namespace covey::swarm
