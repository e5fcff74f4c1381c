#include "swarm/leader.h"

#include <csignal>

#include "base/machine.h"
#include "base/signals.h"
#include "net/pki/digest.h"
#include "record/reports.h"
#include "record/run_start.h"
#include "swarm/waiting.h"
#include "tensor/safetensors.h"

namespace covey::swarm {
namespace {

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
    RunStart start{inputs_.setup, earlier.progress, earlier.setup, {}, "", nullptr};
    start.setup.server = resumed_setup(job_, start);
    net::RemoteTrainer trainer(job_, dispatcher_, context_.folder.path(), inputs_.score);
    trainer.set_model(earlier.load_model(), inputs_.roles(earlier.note.buffers), earlier.offer.round);
    Server server(job_, trainer, start.setup.server, usable_cores());
    Round round(job_, trainer, server, entry_.round);
    const Assignment assignment = round.assignment();
    trainer.train(*assignment.request, assignment.take);
    RoundRecord record = round.finish();
    record.seconds = watch.seconds();
    record.leader = entry_.leader;
    evaluate_if_due(job_, trainer, record);

    SwarmNote note = earlier.note;
    note.line = metrics_line(record);
    note.earlier_checksum = earlier.log_end().checksum;
    note.train = record.train;
    note.dropped = record.dropped;
    start.progress.add(record, std::ssize(note.line));
    start.progress.seconds += watch.seconds();
    entry_.contributors = record.clients;
    entry_.scripts_finished = dispatcher_.have_all_finished();
    Checkpoint next{start.setup, start.progress, trainer.model().save(), note};
    require_finite(job_, record.round, next.model);
    require_learning(job_, trainer, entry_.ends(job_));
    return next;
  }

  Offer store(Checkpoint checkpoint) {
    SwarmNote& note = checkpoint.swarm.value();
    note.term = entry_.term;
    entry_.model_sha256 = net::in_hex(net::sha256(encode_model(checkpoint.model.weights, note.metadata)));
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
