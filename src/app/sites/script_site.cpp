#include "app/sites/script_site.h"

#include "app/executors.h"
#include "base/log.h"

namespace covey {

ScriptSite::ScriptSite(Job job, const SiteFile& site, const Path& folder)
    : job_(std::move(job)),
      encoder_(folder),
      gpus_(workers::choose_gpus(job_, site.device)),
      folders_(folder / "clients", job_.clients, false),
      script_(job_, folders_, gpus_),
      wishes_(script_.latest().swarm) {
  note_program_log(job_, folders_);
}

net::Answer ScriptSite::perform(const net::Task& task, const StoredTensors& model) {
  const workers::Reply& latest = script_.latest();
  if (task.kind == net::Task::Kind::Weights && has_trained_) {
    throw bad_input("a leader asked for this peer's starting weights, and it now has only its trained ones",
                    "an honest leader never does: check the peers' logs");
  }
  if (task.kind == net::Task::Kind::Weights)
    return {{}, latest.stored, nullptr, latest.buffers, latest.structure};
  if (task.kind != net::Task::Kind::Train) return {};
  has_trained_ = true;
  if (const std::string difference =
          first_difference(latest.stored.tensors, model.tensors, "this peer's script");
      !difference.empty()) {
    throw bad_input(difference, "give every peer's script the same model");
  }
  const bool had_finished = script_.has_finished();
  Placement placement = script_.train(task.round, model);
  if (placement.used_gpu == false && !std::exchange(has_warned_of_gpu_, true)) {
    log::warning(fmt::format("{}: the script held a GPU and never used it; {}", task.describe(),
                             script_.pool().hint_for_unused_gpu()));
  }
  if (gpus_.gives_none()) placement.used_gpu = false;
  if (script_.has_finished() && !had_finished) {
    log::note("the script has finished; its last weights count until the others have too");
  }
  net::Answer answer{.report = {.train = latest.as_metrics(),
                                .fault = "",
                                .placement = placement,
                                .weight = wishes_.weight.value_or(1)},
                     .stored = latest.stored,
                     .has_finished = script_.has_finished()};
  encoder_.encode(task, model, answer);
  return answer;
}

}  // namespace covey
