#include "workers/own_loop.h"

#include "base/log.h"

namespace covey::workers {

OwnLoop::OwnLoop(const Job& job, ClientFolders& folders, GpuChoice& gpus)
    : job_(job), pool_(job, folders, gpus, 1) {
  pool_.run({{.kind = Task::Kind::Weights, .client = job.own_index}}, {},
            [&](Outcome& outcome) { keep(outcome.reply.value()); });
}

void OwnLoop::keep(const Reply& reply) {
  latest_ = reply;
  latest_.stored = copy_packed(reply.stored, file_.get());
}

Placement OwnLoop::train(int round, const StoredTensors& model) {
  placement_.seconds = 0;
  if (has_finished_) return placement_;
  pool_.run({make_task(job_, Task::Kind::Train, job_.own_index, round)}, model, [&](Outcome& outcome) {
    has_exited_ = !outcome.reply;
    has_finished_ = has_exited_ || outcome.reply->swarm.has_finished;
    if (has_exited_) {
      log::warning(
          "the script exited without on_train_end(), so it never had the final model, and its training since "
          "the last merge is not counted");
      latest_.stored = copy_packed(model, file_.get());
      return;
    }
    keep(*outcome.reply);
    placement_ = outcome.placement;
  });
  return placement_;
}

void OwnLoop::finish(int round, const StoredTensors& model) {
  if (std::exchange(has_exited_, true)) return;
  const Descriptor file = memory_file("covey-model");
  pool_.run({make_task(job_, Task::Kind::Evaluate, job_.own_index, round)}, copy_packed(model, file.get()),
            [&](Outcome& outcome) {
              if (outcome.reply || outcome.had_retired) return;
              throw failure(fmt::format("the script {} after it was given the final model", outcome.failure),
                            pool_.hint_for(outcome));
            });
}

}  // namespace covey::workers
