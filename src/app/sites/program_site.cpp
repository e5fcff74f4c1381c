#include "app/sites/program_site.h"

#include "base/log.h"
#include "base/text.h"
#include "workers/starting_model.h"

namespace covey {
namespace {

class ProgramSite final : public net::SiteTrainer {
 public:
  ProgramSite(Job job, const SiteFile& site, const net::Plan& plan, const Path& folder)
      : job_(std::move(job)),
        gpus_(workers::choose_gpus(job_, site.device)),
        folders_(folder / "clients", job_.clients, false),
        pool_(job_, folders_, gpus_, 1),
        // Most NVFlare scripts expect training tasks alone.
        evaluates_(job_.trainer.value().api != "nvflare" || plan.states_evaluation) {
    const TrainerSpec& trainer = job_.trainer.value();
    log::note(fmt::format("{}: `{}`, with its log in {}", job_.name,
                          trainer.app.empty() ? join(trainer.command, " ") : trainer.app,
                          folders_.log(job_.own_index).string()));
    if (workers::is_asked_for_weights(trainer, plan.has_init || plan.outputs > 0)) keep_offer();
  }

  net::SiteFacts facts() override { return {pool_.scheduler().usage(), evaluates_}; }

  net::Answer perform(const net::Task& task, const StoredTensors& model) override {
    using Kind = workers::Task::Kind;
    if (task.kind == net::Task::Kind::Weights) return offer_;
    require_fit(model.tensors);
    const bool trains = task.kind == net::Task::Kind::Train;
    net::Answer answer;
    if (!trains && !evaluates_) return answer;
    pool_.run({workers::make_task(job_, trains ? Kind::Train : Kind::Evaluate, job_.own_index, task.round,
                                  task.standing)},
              model, [&](workers::Outcome& outcome) {
                if (!outcome.reply) {
                  throw failure(fmt::format("{}: the program {}", task.describe(), outcome.failure),
                                pool_.hint_for(outcome));
                }
                answer.report = {.examples = outcome.reply->examples,
                                 .train = outcome.reply->as_metrics(),
                                 .fault = "",
                                 .placement = outcome.placement};
                if (!trains) return;
                answer.report.fault =
                    first_difference(outcome.reply->stored.tensors, model.tensors, "the update");
                answer.report.remedy = pool_.hint_for(outcome);
                const auto file = std::make_shared<Descriptor>(duplicate(outcome.reply->stored.descriptor));
                answer.stored = outcome.reply->stored;
                answer.stored.descriptor = file->get();
                answer.holder = file;
                if (outcome.placement.used_gpu == false && !std::exchange(has_warned_of_gpu_, true)) {
                  log::warning(fmt::format("{}: the program held a GPU and never used it; {}",
                                           task.describe(), pool_.hint_for_unused_gpu()));
                }
              });
    if (!gpus_.request && !gpus_.is_left_to_program) answer.report.placement.value().used_gpu = false;
    return answer;
  }

  void settle(int round, const Standing& standing) override {
    pool_.scheduler().settle_state(job_.own_index, round, standing);
  }
  void idle() override { pool_.scheduler().attend(false); }
  void dismiss(int /*round*/, const StoredTensors& /*final_model*/) override { pool_.scheduler().dismiss(); }

 private:
  // A program offers its weights only before its first task, and the server may ask later.
  void keep_offer() {
    pool_.run({{.kind = workers::Task::Kind::Weights, .client = job_.own_index}}, {},
              [&](workers::Outcome& outcome) {
                const workers::Reply& reply = outcome.reply.value();
                const auto file =
                    std::make_shared<Descriptor>(unnamed_file(folders_.root(), "keep the starting weights"));
                offer_.stored = copy_packed(reply.stored, file->get());
                offer_.holder = file;
                offer_.buffers = reply.buffers;
                offer_.structure = reply.structure;
              });
  }

  void require_fit(const std::vector<TensorInfo>& model) const {
    if (offer_.stored.tensors.empty()) return;
    const std::string difference = first_difference(offer_.stored.tensors, model, "the site's program");
    if (!difference.empty()) {
      throw Misfit(bad_input(difference, "give every site's program the same model"),
                   "its program's tensors are not the model's");
    }
  }

  Job job_;
  workers::GpuChoice gpus_;
  workers::ClientFolders folders_;
  workers::Pool pool_;
  bool evaluates_;
  net::Answer offer_;
  bool has_warned_of_gpu_ = false;
};

}  // namespace

std::unique_ptr<net::SiteTrainer> make_program_site(Job job, const SiteFile& site, const net::Plan& plan,
                                                    const Path& folder) {
  make_folder(folder / "clients");
  job.servers_keys = parse_document(plan.server, "the server's job");
  return std::make_unique<ProgramSite>(std::move(job), site, plan, folder);
}

}  // namespace covey
