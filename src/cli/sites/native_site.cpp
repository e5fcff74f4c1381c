#include "cli/sites/native_site.h"

#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/load_data.h"
#include "cli/open_device.h"
#include "cli/run_inputs.h"
#include "cli/sites/shared_model.h"
#include "engine/native_trainer.h"
#include "federation/round.h"
#include "model/initializer.h"

namespace covey {
namespace {

// What the server may be told. A reader's own message can hold a path, or a patient's value.
// Empty if the job is not the cause.
std::optional<std::string> summary_of_misfit(const DataSpec& bound) {
  DataSpec spec = bound;
  const auto can_be_read = [&] {
    try {
      return std::optional(load_data_with_readings(spec, 0));
    } catch (const Error&) {
      return std::optional<LoadedData>();
    }
  };
  spec.classes = 0;
  spec.class_names.clear();
  spec.positive.clear();
  if (can_be_read()) return "its labels are not those of the job's data.classes or data.positive";
  spec.features.clear();
  spec.shape.clear();
  spec.mean = {0};
  spec.deviation = {1};
  const std::optional<LoadedData> own = can_be_read();
  if (!own) return std::nullopt;
  std::vector<std::string> missing = bound.features;
  const std::vector<std::string> columns = column_names(*own);
  std::erase_if(missing, [&](const std::string& name) { return std::ranges::count(columns, name) > 0; });
  if (!missing.empty() && own->train && own->train->table) {
    return "its table lacks the columns " + first_few(missing);
  }
  return fmt::format("its examples have shape {}, and the job's data.shape is {}",
                     to_string(own->dataset.shape), to_string(bound.shape));
}

class NativeSite final : public net::SiteTrainer {
 public:
  NativeSite(Job job, const SiteFile& site, const net::Plan& plan) : job_(std::move(job)) {
    LoadedData loaded = load_site_data(job_, site, plan.outputs);
    facts_.terms = data_terms(job_.data, loaded);
    facts_.evaluates = loaded.dataset.test.count() > 0;
    inputs_ = RunInputs(std::move(loaded));
    const RunInputs::Prepared prepared = inputs_.prepare(job_);
    layout_ = expected_weights(inputs_.graph());
    opened_ = open_device(site.device, job_);
    trainer_.emplace(opened_.make_engine(inputs_.graph(), inputs_.dataset(), {prepared.options}), 0);
    facts_.devices = trainer_->usage();
    log::note(fmt::format("{}: {} on {}, {}, with {}", job_.name,
                          plan.has_graph ? "the job's own model" : job_.model.name, facts_.devices[0].name,
                          opened_.precision, format_count(inputs_.dataset().clients.size(0), "example")));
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
                   difference);
    }
    const Stopwatch watch;
    trainer.model().restore({load(model)});
    net::Answer answer;
    if (task.kind == net::Task::Kind::Evaluate) {
      answer.report.train = trainer.evaluate().value_or(Score());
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
                 "its data " + difference);
  }
  return loaded;
}

std::unique_ptr<net::SiteTrainer> make_native_site(Job job, const SiteFile& site, const net::Plan& plan) {
  return std::make_unique<NativeSite>(std::move(job), site, plan);
}

}  // namespace covey
