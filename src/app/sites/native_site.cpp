#include "app/sites/native_site.h"

#include "app/load_data.h"
#include "app/open_device.h"
#include "app/run_inputs.h"
#include "app/sites/shared_model.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "engine/local_work.h"
#include "engine/native_trainer.h"
#include "federation/round.h"
#include "model/initializer.h"

namespace covey {
namespace {

// What the server, and so every member, may be told: nothing that the site's data or file holds.
// Empty if the job is not the cause.
std::optional<std::string> summary_of_misfit(DataSpec spec) {
  const auto can_be_read = [&] {
    try {
      load_data_with_readings(spec, 0);
      return true;
    } catch (const Error&) {
      return false;
    }
  };
  spec.classes = 0;
  spec.class_names.clear();
  spec.positive.clear();
  if (can_be_read()) return "its labels are not those of the job's data.classes or data.positive";
  spec.features.clear();
  spec.categories.clear();
  spec.shape.clear();
  spec.mean = {0};
  spec.deviation = {1};
  if (can_be_read())
    return "its inputs are not those of the job's data.shape, data.features or data.categories";
  return std::nullopt;
}

// Each site would scale its images by those that it happens to have.
void refuse_own_divisor(const Job& job, const Reading& images, const SiteFile& site) {
  if (job.data.divisor != 0 || images.divisor == 0 || images.divisor == UINT16_MAX) return;
  throw Misfit(bad_input(fmt::format("{}: the 16-bit images reach about {}, and the job has no data.divisor",
                                     site.file.string(), images.divisor),
                         "have the job state it, so that every site scales its images alike"),
               "it needs the job to state data.divisor");
}

class NativeSite final : public net::SiteTrainer {
 public:
  NativeSite(Job job, const SiteFile& site, const net::Plan& plan) : job_(std::move(job)) {
    LoadedData loaded = load_site_data(job_, site, plan.outputs);
    facts_.terms = data_terms(job_.data, loaded);
    const int tested = loaded.dataset.test.count();
    facts_.evaluates = tested >= site.min_examples;
    if (tested > 0 && !facts_.evaluates) {
      log::warning(fmt::format("data.test has {}, and allow.min_examples is {}, so this site sends no scores",
                               format_count(tested, "example"), site.min_examples));
    }
    inputs_ = RunInputs(std::move(loaded));
    const RunInputs::Prepared prepared = inputs_.prepare(job_);
    used_examples_ = require_enough_examples(job_, site, inputs_.dataset(), inputs_.graph());
    layout_ = expected_weights(inputs_.graph());
    opened_ = open_device(site.device, job_);
    trainer_.emplace(opened_.make_engine(inputs_.graph(), inputs_.dataset(), {prepared.options}), 0);
    facts_.devices = trainer_->usage();
    const int held = inputs_.dataset().clients.size(0);
    log::note(fmt::format(
        "{}: {} on {}, {}, with {}{}", job_.name, plan.has_graph ? "the job's own model" : job_.model.name,
        facts_.devices[0].name, opened_.precision, format_count(held, "example"),
        used_examples_ < held ? fmt::format(", of which an update is made from {}", used_examples_) : ""));
  }

  net::SiteFacts facts() override {
    facts_.devices = trainer_.value().usage();
    return facts_;
  }

  net::Answer perform(const net::Task& task, const StoredTensors& model) override {
    NativeTrainer& trainer = trainer_.value();
    if (const std::string difference = first_difference(layout_, model.tensors, "this site's model");
        !difference.empty()) {
      throw Misfit(bad_input(difference, "check that the site and the server run the same Covey"),
                   "its model's tensors are not the server's");
    }
    const Stopwatch watch;
    trainer.model().restore({load(model)});
    net::Answer answer;
    if (task.kind == net::Task::Kind::Evaluate) {
      if (facts_.evaluates) answer.report.train = trainer.evaluate().value_or(Score());
      if (!std::isfinite(answer.report.train.loss_sum)) answer.report.fault = "its test loss is not finite";
      return answer;
    }
    trainer.train({{client_task(job_, trainer, task.round, 0)}, job_.local.in_round(task.round), task.round},
                  [&](Updates& updates) {
                    answer.report = updates.reports().front();
                    updates.add_to_sum(std::array{answer.report.fault.empty() ? 1.0F : 0.0F});
                  });
    // A step along its own update alone gives the site's weights, with its counters and statistics.
    trainer.model().step({}, 1);
    answer.used_examples = used_examples_;
    answer.stored = store(trainer.model().save().weights, file_.get());
    const DeviceUsage usage = trainer.usage().front();
    Placement& placement = answer.report.placement.emplace(
        Placement{.used_gpu = usage.kind == "cuda", .seconds = watch.seconds()});
    if (usage.uuid) placement.gpus = {*usage.uuid};
    if (usage.uuid) placement.peak_memory_bytes = usage.peak_memory_bytes;
    return answer;
  }

 private:
  Job job_;
  net::SiteFacts facts_;
  RunInputs inputs_;
  int used_examples_ = 0;
  std::vector<TensorInfo> layout_;
  OpenDevice opened_;
  std::optional<NativeTrainer> trainer_;
  Descriptor file_ = memory_file("covey-reply");
};

}  // namespace

LoadedData load_site_data(const Job& job, const SiteFile& site, int outputs) {
  LoadedData loaded;
  try {
    loaded = load_data_with_readings(job.data, job.seed);
  } catch (const Error& error) {
    if (error.exit_status() != kExitBadInput) throw;
    const std::optional<std::string> summary = summary_of_misfit(job.data);
    if (!summary) throw Misfit(error, "its data cannot be read; its own log says why");
    throw Misfit(bad_input(fmt::format("{} does not fit the job: {}", site.file.string(), error.what()),
                           "the job's shape, columns and classes bind every site: correct the data, or have "
                           "the job changed"),
                 *summary);
  }
  const Dataset& dataset = loaded.dataset;
  if (outputs > 0 && loaded.train) refuse_own_divisor(job, *loaded.train, site);
  // Each site would number them by the names that it happens to have.
  if (outputs > 0 && job.data.class_names.empty() && !dataset.class_names.empty()) {
    throw Misfit(
        bad_input(fmt::format("{}: the labels are names ({}), and the job does not say which number each has",
                              site.file.string(), first_few(dataset.class_names)),
                  "have the job list them, in order, under data.classes"),
        "its labels are names, and the job's data.classes lists none");
  }
  if (outputs > 0 && dataset.outputs() != outputs) {
    const std::string difference = fmt::format("has {} for each example, and the job's model gives {}",
                                               format_count(dataset.outputs(), "target"), outputs);
    throw Misfit(bad_input(fmt::format("{}: the data {}", site.file.string(), difference),
                           "name the same labels as the job does"),
                 "its labels are not as many as the model's outputs");
  }
  return loaded;
}

int require_enough_examples(const Job& job, const SiteFile& site, const Dataset& dataset,
                            const Graph& graph) {
  const LocalWork work{job.local.batch, job.local.epochs, job.local.steps, graph.least_batch()};
  const int held = dataset.clients.size(0);
  const auto used = static_cast<int>(std::min<int64_t>(work.row_count(held), work.epoch_rows(held)));
  if (used >= site.min_examples) return used;
  throw Misfit(
      bad_input(
          fmt::format("{}: an update would be made from {} of this site's {}, and allow.min_examples is {}",
                      site.file.string(), used, format_count(held, "example"), site.min_examples),
          std::string(held >= site.min_examples ? "have the job raise local.steps or local.batch"
                                                : "add data") +
              "; or lower allow.min_examples, though an update of few examples can give them away"),
      "an update would be made from fewer examples than its allow.min_examples");
}

std::unique_ptr<net::SiteTrainer> make_native_site(Job job, const SiteFile& site, const net::Plan& plan) {
  return std::make_unique<NativeSite>(std::move(job), site, plan);
}

}  // namespace covey
