#include "app/executors.h"

#include <algorithm>

#include "app/tuning_store.h"
#include "base/log.h"
#include "base/text.h"
#include "cluster/distributed_trainer.h"
#include "federation/round.h"

namespace covey {

void NativeExecutor::open_devices(std::span<Variant* const> variants, const JobOptions& options,
                                  cluster::Coordinator* launched) {
  const Job& job = variants.front()->job;
  const std::vector<gpu::GpuInfo> gpus = usable_gpus(options.device, job);
  coordinator_ = launched;
  // A job's default is `all`, and a small cohort is faster on one GPU than on several.
  if (launched == nullptr && gpus.size() > 1 && (options.gpus || !gpu::parse_gpu_list(job.gpus).empty())) {
    threads_ = std::make_unique<GpuThreads>(gpus, runs_);
    coordinator_ = &threads_->coordinator();
    // In the saved job, `all` would mean any one of them.
    std::vector<std::string> indices(gpus.size());
    std::ranges::transform(gpus, indices.begin(),
                           [](const gpu::GpuInfo& gpu) { return std::to_string(gpu.index); });
    for (Variant* variant : variants) variant->job.resolved.set("gpus", Document::scalar(join(indices, ",")));
  }
  if (coordinator_ == nullptr) {
    device_ = open_one_of(gpus, job);
    return;
  }
  std::vector<std::string> labels(variants.size());
  std::ranges::transform(variants, labels.begin(), &Variant::label);
  device_ = open_assigned(coordinator_->survey(labels, resources_with(gpus)), gpus, job);
  if (gpus.empty()) usual_parallel_ = coordinator_->usual_threads();
}

void NativeExecutor::start(std::optional<int> parallel, std::optional<int> earlier_parallel) {
  const std::optional<int> wanted = parallel           ? parallel
                                    : earlier_parallel ? earlier_parallel
                                                       : usual_parallel_;
  engine_ = runs_.make_engine(device_, {0, ranks()}, wanted);
  if (!parallel && earlier_parallel && engine_->parallel() < *earlier_parallel) {
    throw bad_input(
        fmt::format("the run used --parallel {}, and the memory free now allows only {}", *earlier_parallel,
                    engine_->parallel()),
        fmt::format("free some memory, or pass --parallel {}, which changes the results by rounding",
                    engine_->parallel()));
  }
  if (coordinator_ != nullptr) coordinator_->open(engine_->parallel(), tuning(), runs_.terms(device_));
  for (int run = 0; run < std::ssize(runs_.jobs); ++run) {
    trainers_.push_back(coordinator_ != nullptr
                            ? std::make_unique<cluster::DistributedTrainer>(engine_, run, *coordinator_)
                            : std::make_unique<NativeTrainer>(engine_, run));
  }
}

std::string NativeExecutor::device_name() const {
  return (ranks() > 1 ? fmt::format("{} x ", ranks()) : "") + device_.device->usage().name;
}

std::string NativeExecutor::tuning() const {
  return device_.gpu() != nullptr ? tuning_in_use(*device_.gpu()) : "";
}

std::string program_of(const Job& job) {
  const TrainerSpec& trainer = job.trainer.value();
  return trainer.app.empty() ? join(trainer.command, " ") : trainer.app;
}

void note_program_log(const Job& job, const workers::ClientFolders& folders) {
  log::note(fmt::format("{}: `{}`, with its log in {}", job.name, program_of(job),
                        folders.log(job.own_index).string()));
}

}  // namespace covey
