#include "app/ranks.h"

#include <sched.h>
#include <unistd.h>

#include <array>

#include "app/sweep.h"
#include "app/tuning_store.h"
#include "base/log.h"
#include "base/machine.h"
#include "base/signals.h"
#include "base/text.h"
#include "cluster/threads.h"
#include "record/resume.h"

namespace covey {
namespace {

// It trains from runs that the root has read.
class GpuThreadSetup : public cluster::RankSetup {
 public:
  GpuThreadSetup(std::vector<gpu::GpuInfo> gpus, const RunGroup& runs)
      : gpus_(std::move(gpus)), runs_(runs) {}

  cluster::RankResources survey(const std::vector<std::string>& /*labels*/) override {
    return resources_with(gpus_);
  }
  void load() override {}

  Engine& open(const cluster::DeviceAssignment& assigned, Share share, int parallel,
               const std::string& tuning) override {
    opened_ = open_assigned(assigned, gpus_, job(0));
    if (opened_.gpu() != nullptr) adopt_tuning(*opened_.gpu(), tuning);
    engine_ = runs_.make_engine(opened_, share, parallel);
    return *engine_;
  }

  cluster::RankTerms terms() const override { return runs_.terms(opened_); }
  const Job& job(int run) const override { return *runs_.jobs.at(run); }

 private:
  std::vector<gpu::GpuInfo> gpus_;
  const RunGroup& runs_;
  OpenDevice opened_;
  std::shared_ptr<Engine> engine_;
};

// It reads the job and the data for itself. Whatever it would say of them, the root says too.
class LaunchedRankSetup final : public cluster::RankSetup {
 public:
  LaunchedRankSetup(const JobOptions& job_options, const RunOptions& options)
      : job_options_(job_options), options_(options) {}

  cluster::RankResources survey(const std::vector<std::string>& labels) override {
    const log::Hush hush;
    own_.reset();
    variants_ = load_variants(job_options_, options_.sweeps);
    std::erase_if(variants_,
                  [&](const Variant& each) { return std::ranges::count(labels, each.label) == 0; });
    if (variants_.size() != labels.size()) {
      throw bad_input("its --sweep is not rank 0's", "give every rank the same command");
    }
    return own_.emplace(usable_gpus(job_options_.device, variants_.front().job), runs_.emplace())
        .survey(labels);
  }

  void load() override {
    const log::Hush hush;
    for (Variant& variant : variants_) runs_.value().add(variant.job);
  }

  Engine& open(const cluster::DeviceAssignment& assigned, Share share, int parallel,
               const std::string& tuning) override {
    Engine& engine = own_.value().open(assigned, share, parallel, tuning);
    // From here on, a rank that died of a signal would take the root with it before its checkpoint.
    catch_stop_signals();
    return engine;
  }

  cluster::RankTerms terms() const override { return own_.value().terms(); }
  const Job& job(int run) const override { return own_.value().job(run); }

 private:
  const JobOptions& job_options_;
  const RunOptions& options_;
  std::vector<Variant> variants_;
  std::optional<RunGroup> runs_;
  std::optional<GpuThreadSetup> own_;
};

}  // namespace

RunInputs::Prepared& RunGroup::add(Job& job) {
  jobs.push_back(&job);
  return prepared.emplace_back(inputs.prepare(job));
}

std::shared_ptr<Engine> RunGroup::make_engine(const OpenDevice& opened, Share share,
                                              std::optional<int> parallel) const {
  std::vector<EngineOptions> all;
  for (const RunInputs::Prepared& run : prepared) {
    EngineOptions& options = all.emplace_back(run.options);
    options.cohort = cluster::cohort_share(options.cohort, share.count);
    options.share = share;
    options.parallel = parallel;
    // Only the root steps.
    if (share.index > 0) options.optimizer_states.clear();
  }
  return opened.make_engine(inputs.graph(), inputs.dataset(), all);
}

cluster::RankTerms RunGroup::terms(const OpenDevice& opened) const {
  cluster::RankTerms terms{{"the device", opened.device->usage().kind},
                           {"the precision", opened.precision},
                           {"COVEY_KERNELS", in_quotes(chosen_switches().text())}};
  for (size_t run = 0; run < jobs.size(); ++run) {
    RunSetup setup = describe_setup(*jobs[run], prepared[run].data_fingerprint, {});
    setup.identity.merge(setup.settings);
    setup.identity["evaluate.every"] = std::to_string(jobs[run]->evaluate.every);
    setup.identity["evaluate.metrics"] = join(jobs[run]->evaluate.metrics);
    setup.identity["rounds"] = std::to_string(jobs[run]->rounds);
    if (jobs[run]->model.is_imported())
      setup.identity["model"] = fmt::format("{:016x}", prepared[run].model.structure);
    for (const auto& [key, value] : setup.identity) {
      terms[(key == "data" ? "the data's checksum" : key) +
            (run > 0 ? fmt::format(" of run {}", run + 1) : "")] = value;
    }
  }
  return terms;
}

cluster::RankResources resources_with(const std::vector<gpu::GpuInfo>& gpus) {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  cpu_set_t bound{};
  sched_getaffinity(0, sizeof bound, &bound);
  const std::string_view mask(reinterpret_cast<const char*>(&bound), sizeof bound);
  cluster::RankResources resources{host.data(), std::hash<std::string_view>()(mask), usable_cores(), {}};
  for (const gpu::GpuInfo& gpu : gpus) resources.gpus.push_back(gpu.key());
  return resources;
}

OpenDevice open_assigned(const cluster::DeviceAssignment& assigned, std::vector<gpu::GpuInfo> gpus,
                         const Job& job) {
  std::erase_if(gpus, [&](const gpu::GpuInfo& gpu) { return gpu.key() != assigned.gpu; });
  return open_one_of(std::move(gpus), job, {assigned.turn, assigned.sharers});
}

GpuThreads::GpuThreads(const std::vector<gpu::GpuInfo>& gpus, const RunGroup& runs)
    : ranks_(cluster::connect_threads(static_cast<int>(gpus.size()))), coordinator_(*ranks_.front()) {
  for (size_t rank = 1; rank < ranks_.size(); ++rank) {
    threads_.emplace_back([gpus, &runs, &group = *ranks_[rank]] {
      GpuThreadSetup setup(gpus, runs);
      cluster::help(group, setup);
    });
  }
}

void help_as_rank(cluster::Group& group, const JobOptions& job_options, const RunOptions& options) {
  LaunchedRankSetup setup(job_options, options);
  cluster::help(group, setup);
}

}  // namespace covey
