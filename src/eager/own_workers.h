// Workers that run Covey's own Python, python/covey_torch, in the user's environment.
#pragma once

#include <nlohmann/json.hpp>

#include "job/job_key.h"
#include "workers/pool.h"

namespace covey::eager {

class OwnWorkers {
 public:
  // `command` starts one, and `device` is auto, cpu or cuda.
  OwnWorkers(const Job& job, const std::vector<std::string>& clients, Words command,
             const std::string& device, std::optional<int> parallel);

  int parallel() const { return parallel_; }
  int client_count() const { return job_.clients.count; }
  workers::Scheduler& scheduler() { return pool_.scheduler(); }

  workers::Task task(workers::Task::Kind kind, int client, int round, const nlohmann::json& details) const;

  // As `Pool::run`, but every outcome has a reply. Throws if a worker failed or refused: Unsupported, if it
  // could not trace the user's code.
  void run(const std::vector<workers::Task>& tasks, const StoredTensors& model,
           const std::function<void(workers::Outcome&)>& take);

 private:
  const Job job_;  // as if it had a program
  workers::KeptFolder temporary_;
  workers::ClientFolders folders_{temporary_.path() / "clients", job_.clients, true};
  workers::GpuChoice gpus_;
  int parallel_;
  workers::Pool pool_{job_, folders_, gpus_, parallel_};
};

}  // namespace covey::eager
