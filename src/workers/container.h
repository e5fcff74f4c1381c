// The command that runs a worker under Docker, Podman or Apptainer.
#pragma once

#include <set>

#include "gpu/inventory.h"
#include "job/trainer_spec.h"
#include "workers/supervisor.h"

namespace covey::workers {

struct ContainerRun {
  ContainerSpec spec;  // with every mark expanded
  std::string name;
  Words command;
  Environment variables;  // to set inside
  Path workdir;
  std::vector<Mount> own_mounts = {};       // their options are "ro" or none
  std::set<std::string> secret_names = {};  // of the variables that no command line may show
  Path scratch = {};  // a folder to make for this run alone, where no other user can reach it
  bool is_at_site = false;

  // The leased GPUs. Where there is no inventory to lease from, `unleased` may hold a GPU list instead.
  std::vector<gpu::GpuInfo> gpus = {};
  std::optional<std::string> unleased = {};
  bool is_jetson = false;
};

// `outside` is the environment of the engine itself.
Program in_container(const ContainerRun& run, Environment outside);

}  // namespace covey::workers
