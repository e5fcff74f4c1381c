// The job file as typed, checked values.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/files.h"
#include "job/algorithm_spec.h"
#include "job/client_list.h"
#include "job/data_spec.h"
#include "job/document.h"
#include "job/evaluate_spec.h"
#include "job/local_spec.h"
#include "job/model_spec.h"
#include "job/round_spec.h"
#include "job/server_spec.h"
#include "job/trainer_spec.h"

namespace covey {

struct Catalogue;

enum class JobRole {
  Simulation,
  Server,  // the clients are real sites, which have their own data and programs
  Site,    // the job as one of those sees it
  Peer,    // a server that takes turns with others
};

// The rounds of a job that goes on until its scripts end.
constexpr int kOpenEnded = INT32_MAX;

struct Job {
  Path file;
  JobRole role = JobRole::Simulation;
  std::string name;
  int rounds = 0;
  uint64_t seed = 0;
  std::optional<int> cohort;  // empty: all clients
  std::string cohort_origin;  // it can be checked only once the data is read
  std::string gpus;

  // Either the native engine trains, or the user's program does. Then only `model.init` is set of these five.
  ModelSpec model;
  std::string engine;
  std::string precision;
  DataSpec data;
  LocalSpec local;
  std::optional<TrainerSpec> trainer;
  ClientList clients;     // may be empty in a native simulation
  int own_index = 0;      // at a site
  Document servers_keys;  // at a site: the federation's `server`, if it has been told

  AlgorithmSpec algorithm;
  RoundSpec round;
  Compression compression;
  ServerSpec server;
  std::optional<PrivacySpec> privacy;          // for each client
  std::optional<PrivacySpec> example_privacy;  // in its place, under `unit: example`
  std::optional<bool> secure;                  // empty: wherever it can be
  EvaluateSpec evaluate;
  bool states_evaluation = false;

  // The same job with absolute paths and every default filled in.
  Document resolved;
  Document written;

  // "job.yaml:3: local.lr: PROBLEM", for what only a layer above can check.
  Error error(const std::string& key, const std::string& problem, const std::string& hint) const;

  bool has_sites() const { return role == JobRole::Server || role == JobRole::Peer; }
  bool allows_torch() const {
    return engine != "native" && role == JobRole::Simulation && !model.is_saved_file() && !example_privacy;
  }
  bool is_private() const { return privacy || example_privacy; }
  bool runs_nvflare_scripts() const { return trainer && trainer->api == "nvflare" && role != JobRole::Site; }
  bool scripts_own_loop() const { return trainer && trainer->owns_loop(); }
};

// As `apply_override`. A parameter may be set beside an algorithm that was written as a bare name.
void override_job(Document& job, const std::string& assignment, const std::string& flag);

// Whether it is the job.yaml in a run's folder.
bool is_job_of_run(const Path& file);

Job parse_job(const Document& document, const Path& file, const Catalogue& catalogue,
              JobRole role = JobRole::Simulation);

}  // namespace covey
