// Opens a job's `LocalTrainer` and owns what it runs on. A simulation, a site, a peer and --loopback all get
// theirs here.
#pragma once

#include <span>

#include "app/ranks.h"
#include "app/sweep.h"
#include "engine/native_trainer.h"
#include "workers/worker_trainer.h"

namespace covey {

// The native engine, for one run or for several that train as one cohort. The devices are opened and the runs
// added, in either order, before `start`. The jobs must outlive it.
class NativeExecutor {
 public:
  NativeExecutor() = default;

  // With the first job's data, already read.
  explicit NativeExecutor(LoadedData data) : runs_{RunInputs(std::move(data))} {}

  // `wanted` is auto, cpu or cuda.
  void open_one_device(const std::string& wanted, const Job& job) { device_ = open_device(wanted, job); }

  // Splits the cohort over the ranks of `launched`, unless that is null, or over the GPUs that were listed.
  void open_devices(std::span<Variant* const> variants, const JobOptions& options,
                    cluster::Coordinator* launched);

  // Reads its data and model. The result may be changed until the next is added.
  RunInputs::Prepared& add_run(Job& job) { return runs_.add(job); }

  // Makes the engine. With no `parallel`, throws bad input if memory no longer allows that of earlier rounds.
  void start(std::optional<int> parallel = {}, std::optional<int> earlier_parallel = {});

  const RunGroup& runs() const { return runs_; }
  const OpenDevice& device() const { return device_; }  // rank 0's
  int ranks() const { return coordinator_ != nullptr ? coordinator_->size() : 1; }
  std::string device_name() const;

  // Once started.
  const Engine& engine() const { return *engine_; }
  NativeTrainer& trainer(size_t run = 0) { return *trainers_.at(run); }
  std::string tuning() const;  // empty if it uses none

 private:
  RunGroup runs_;
  std::unique_ptr<GpuThreads> threads_;
  cluster::Coordinator* coordinator_ = nullptr;
  OpenDevice device_;
  std::optional<int> usual_parallel_;
  std::shared_ptr<Engine> engine_;
  std::vector<std::unique_ptr<NativeTrainer>> trainers_;
};

// The user's own program. The job must outlive it, and its end stops the workers.
struct ProgramExecutor {
  workers::GpuChoice gpus;
  workers::ClientFolders folders;
  workers::WorkerTrainer trainer;

  ProgramExecutor(const Job& job, workers::GpuChoice choice, workers::ClientFolders client_folders,
                  int parallel)
      : gpus(std::move(choice)), folders(std::move(client_folders)), trainer(job, folders, gpus, parallel) {}
};

// The job's program, as messages name it.
std::string program_of(const Job& job);

// At a site, whose one client is the job's own.
void note_program_log(const Job& job, const workers::ClientFolders& folders);

}  // namespace covey
