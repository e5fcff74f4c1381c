// The `trainer` section of a job whose clients are the user's own program.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "job/document.h"

namespace covey {

class Section;

struct Mount {
  std::string source;  // absolute, or begins with {state_dir}
  std::string target;
  std::string options;
};

struct ContainerSpec {
  std::string engine;
  std::string image;
  std::string gpus;  // a GPU list, which narrows the job's
  std::vector<Mount> mounts;
  std::vector<std::string> args;
};

// In its texts, {job_dir} has been expanded. {client}, {index} and {state_dir} have not.
struct TrainerSpec {
  std::vector<std::string> command;
  std::string api;
  std::string app;  // may be empty
  std::string format;
  std::optional<int> gpus_per_client;  // empty: auto
  std::optional<int64_t> gpu_memory;
  int retries = 2;
  Document config;
  std::map<std::string, std::string> env;
  std::string workdir;
  Path job_dir;
  std::optional<ContainerSpec> container;
  bool checks_strategy = true;  // that a Flower app's own is the job's
  bool keeps_state = true;      // for a client, from task to task
  std::vector<Path> keys = {};  // files that this process was given, and that a container must not read

  // For a job with `data`. app/ fills in the last two, and the second gives a client's arrays as an .npz.
  bool takes_data = false;
  uint64_t data_fingerprint = 0;
  std::function<std::string(int client)> data_of = {};

  // Whether a worker serves only one client.
  bool binds_workers() const;

  // Whether the program keeps its own place in its training, which is lost if it is started again.
  bool owns_loop() const { return api == "swarm"; }
};

// Of a job or a site's file, before it is parsed.
bool names_swarm_api(const Document& file);

// Where sites train, each has its own command, and the job needs none.
TrainerSpec parse_trainer(const Section& job, const Path& folder, bool needs_command);

}  // namespace covey
