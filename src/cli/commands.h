// The commands. Each prints its result to stdout, and throws an Error if it fails.
#pragma once

#include <string>
#include <vector>

#include "app/options.h"

namespace covey {

// The flags under which `covey run` does something other than run.
struct RunMode {
  bool explain = false;
  bool profile = false;
  bool check = false;
  bool json = false;
  bool loopback = false;
};

void run_command(const JobOptions& job_options, const RunOptions& options, const RunMode& mode);
void tune_command(const JobOptions& job_options, const RunOptions& options);
void data_command(const JobOptions& options, bool json, const std::optional<Path>& out);
void eval_command(const JobOptions& options, const Path& weights_file, bool json);
void predict_command(const PredictOptions& options);
void export_command(const ModelChoice& choice, const Path& out);

// Returns the exit status, since a fault that it finds is its result and not its failure.
int doctor_command(const DoctorOptions& options, bool json);

void schema_command(bool of_site);

void gpus_command(bool json);

void init_command(const Path& folder, const std::string& template_name);

// The first is the default.
std::vector<std::string> template_names();

}  // namespace covey
