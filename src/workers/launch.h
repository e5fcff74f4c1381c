// How a worker is started: its command, its environment and its container.
#pragma once

#include "doctor/start_repaired.h"
#include "gpu/lease.h"
#include "job/job.h"
#include "workers/client_folders.h"
#include "workers/mount_guards.h"
#include "workers/scratch.h"

namespace covey::workers {

// Shows a program only the lease's GPUs, and tells its framework to take memory as it needs it. A variable
// that the user has set to do otherwise is left alone.
void confine_to(const gpu::Lease& lease, Environment& environment);

class Launcher {
 public:
  virtual ~Launcher() = default;

  // The first fault that the workers' environment still has, as a sentence, or nothing.
  virtual std::string unrepaired_fault() const = 0;

  virtual Path new_socket() = 0;

  struct Started {
    std::string program_name;
    std::unique_ptr<Process> process;
  };

  // The worker connects to `socket`, and prints to `output`. `lease` may be null. Throws bad input if a
  // folder that the job names is missing.
  virtual Started start(int client, const Path& socket, int output, const gpu::Lease* lease) = 0;
};

// Starts the job's own command, under a supervisor.
class ProgramLauncher final : public Launcher {
 public:
  // `threads` is each worker's share of the cores. With `hides_gpus`, a worker with no lease sees no GPU.
  ProgramLauncher(const Job& job, const ClientFolders& folders, int threads, bool hides_gpus);

  std::string unrepaired_fault() const override;
  Path new_socket() override { return scratch_.new_socket(); }
  Started start(int client, const Path& socket, int output, const gpu::Lease* lease) override;

 private:
  Program program(int client, const Path& socket, const gpu::Lease* lease);
  Environment variables(const Environment& inherited, const Environment& marks,
                        const gpu::Lease* lease) const;
  std::vector<Mount> own_mounts(int client, const std::vector<Mount>& users) const;

  const Job& job_;
  const TrainerSpec& spec_;
  const ClientFolders& folders_;
  int threads_;
  bool hides_gpus_;
  Scratch scratch_;
  std::optional<MountGuards> guards_;  // with a container
  std::optional<doctor::Diagnosis>
      diagnosis_;  // of the first worker, whose Python is taken to be that of all
};

}  // namespace covey::workers
