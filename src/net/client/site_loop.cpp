#include "net/client/site_loop.h"

#include <fcntl.h>

#include "base/log.h"
#include "base/process.h"
#include "base/signals.h"
#include "base/text.h"
#include "base/units.h"
#include "net/pki/digest.h"
#include "net/refusal.h"
#include "net/transport/back_off.h"

namespace covey::net {
namespace {

class SiteLoop {
 public:
  SiteLoop(Uplink& uplink, const SiteHooks& hooks) : uplink_(uplink), hooks_(hooks) {}

  void run() {
    while (!is_finished_) {
      const Uplink::Orders orders = uplink_.wait(serial_);
      if (std::exchange(serial_, orders.serial) != orders.serial) {
        is_pending_ = true;
        delay_ = 0;
        after_failure_ = BackOff(5, 300);
      }
      // A server that has restarted no longer knows.
      if (std::exchange(sessions_, orders.sessions) != orders.sessions && misfit_ && orders.plan &&
          orders.plan->digest == digest_)
        uplink_.declare_misfit(misfit_->summary(), misfit_->is_lasting());
      if (trainer_) trainer_->idle();
      if (orders.plan && is_pending_ && since_try_.seconds() >= delay_) {
        try_to_follow(*orders.plan, orders.task);
      }
    }
  }

 private:
  void try_to_follow(const Plan& plan, const std::optional<Task>& task) {
    try {
      if (task && task->kind == Task::Kind::Finish) return finish(plan, *task);
      if (plan.digest != digest_) return prepare(plan);
      is_pending_ = false;
      if (task && trainer_) answer(*task);
    } catch (const Misfit& misfit) {
      uplink_.declare_misfit(misfit.summary(), misfit.is_lasting());
      if (!uplink_.stays()) throw;
      log::warning(fmt::format("{}; waiting for another job ({})", misfit.what(), misfit.hint()));
      answer_.reset();
      trainer_.reset();
      misfit_ = misfit;
      digest_ = plan.digest;
    } catch (const Refusal& refusal) {
      if (refusal.code() == Code::INVALID_ARGUMENT) log::warning(refusal.what());
      if (refusal.code() == Code::INVALID_ARGUMENT && task) uplink_.report_failure(*task);
      is_pending_ = refusal.is_passing();
      delay_ = 1;
    } catch (const Error&) {
      if (!trainer_ && !should_stop()) uplink_.declare_misfit("it could not get ready; its own log says why");
      throw;
    }
    since_try_.restart();
  }

  void prepare(const Plan& plan) {
    answer_.reset();
    trainer_.reset();
    digest_.reset();
    misfit_.reset();
    std::optional<TemporaryFolder> folder;
    const Path graph = plan.has_graph ? folder.emplace().path() / "model.pt2" : Path();
    if (plan.has_graph) {
      uplink_.fetch_graph(
          opened(open(graph.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600), "store the model's graph"));
    }
    if (hooks_.receive && !is_admitted(plan, hooks_.receive(plan, graph))) return;
    const Stopwatch watch;
    trainer_ = hooks_.prepare(plan, graph);
    digest_ = plan.digest;
    // Giving up a late task costs a program's start. A site that always paid that could never catch up.
    patience_seconds_ = 1 + 2 * watch.seconds();
    uplink_.declare_ready(plan, trainer_->facts());
  }

  // False if the server has gone on to something else first.
  bool is_admitted(const Plan& plan, const std::function<bool()>& may_run) {
    for (int64_t serial = -1; !may_run();) {
      if (serial < 0) uplink_.declare_delay("waits for its operator to approve the job");
      const Uplink::Orders orders = uplink_.wait(serial);
      if (!orders.plan || orders.plan->digest != plan.digest || orders.task) return false;
      serial = orders.serial;
    }
    return true;
  }

  // The frozen tensors of the last model serve again, if the whole then has the task's checksum.
  StoredTensors fetch_model(const Task& task) {
    if (!task.frozen.empty() && !model_.tensors.empty()) {
      if (!changing_file_) changing_file_ = memory_file("covey-changing");
      const StoredTensors changing = uplink_.fetch_changing(task, changing_file_);
      const Descriptor file = std::move(changing_file_);
      if (first_difference(changing.tensors, without(model_.tensors, task.frozen), "").empty()) {
        overwrite(model_, load(changing));
        if (checksum_of_stored(model_) == task.model_checksum) return model_;
      }
    }
    model_ = {};
    return model_ = uplink_.fetch_model(task, model_file_);
  }

  void answer(const Task& task) {
    // A server that restarts, or a connection that is cut, asks for the same again.
    if (answer_ && answered_.id == task.id) return uplink_.submit(task, *answer_);
    answer_.reset();
    answer_ = perform(task, task.has_model() ? fetch_model(task) : StoredTensors());
    if (!answer_) return;
    answer_->upload = random_id();
    answered_ = task;
    // Orders may have changed meanwhile, so they are read again before the answer is sent.
    serial_ = -1;
  }

  std::optional<Answer> perform(const Task& task, const StoredTensors& model) {
    const std::shared_ptr<void> watched = uplink_.watch_over(task, patience_seconds_);
    try {
      return trainer_->perform(task, model);
    } catch (const Error& error) {
      if (error.exit_status() != kExitFailed) throw;
      if (should_stop()) {
        log::warning(fmt::format("gave up {}, which the server no longer wants", task.describe()));
        return std::nullopt;
      }
      delay_ = after_failure_.next_seconds();
      log::warning(
          fmt::format("{}; {}; trying again in {}", error.what(), error.hint(), format_duration(delay_)));
      uplink_.report_failure(task);
      is_pending_ = true;
      return std::nullopt;
    }
  }

  void finish(const Plan& plan, const Task& task) {
    answer_.reset();
    const StoredTensors model = fetch_model(task);
    hooks_.keep_final_model(plan, task, load(model));
    is_finished_ = true;
    try {
      uplink_.submit(task, {});
    } catch (const Refusal&) {
      // The site has all that it needs.
    }
    uplink_.leave(plan);
    if (!trainer_) return;
    trainer_->settle(task.round, task.standing);
    trainer_->dismiss(task.round, model);
  }

  Uplink& uplink_;
  const SiteHooks& hooks_;
  const Descriptor model_file_ = memory_file("covey-model");
  Descriptor changing_file_;  // only while they are coming
  StoredTensors model_;       // the last that came whole into that file
  std::unique_ptr<SiteTrainer> trainer_;
  std::optional<uint64_t> digest_;  // of the plan that the trainer is for, or that the site does not fit
  double patience_seconds_ = 0;
  std::optional<Misfit> misfit_;
  int64_t sessions_ = 0;
  int64_t serial_ = -1;
  bool is_pending_ = false;  // the latest order is still to be carried out
  double delay_ = 0;
  Stopwatch since_try_;
  BackOff after_failure_;
  std::optional<Answer> answer_;
  Task answered_;
  bool is_finished_ = false;
};

}  // namespace

void serve_job(Uplink& uplink, const SiteHooks& hooks) {
  SiteLoop(uplink, hooks).run();
}

}  // namespace covey::net
