// A run's folder, which one process at a time may hold and which is never overwritten.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/files.h"

namespace covey {

// Each is runs/NAME-TIMESTAMP. The first throws bad input if there is none.
Path newest_run(const std::string& job_name, bool of_sweep);
Path unused_run_path(const std::string& job_name);

// Where each thing lies in one.
class RunFiles {
 public:
  explicit RunFiles(Path path) : path_(std::move(path)) {}

  const Path& path() const { return path_; }
  Path checkpoints() const { return path_ / "checkpoint"; }
  Path latest_checkpoint() const { return checkpoints() / "latest.ckpt"; }
  Path previous_checkpoint() const { return checkpoints() / "previous.ckpt"; }
  bool has_checkpoint() const {
    return std::filesystem::exists(latest_checkpoint()) || std::filesystem::exists(previous_checkpoint());
  }
  Path client_states() const { return checkpoints() / "clients.states"; }
  Path client_scores() const { return path_ / "clients.csv"; }
  Path best_model() const { return path_ / "best.safetensors"; }
  Path clients() const { return path_ / "clients"; }
  Path job() const { return path_ / "job.yaml"; }
  Path metrics() const { return path_ / "metrics.jsonl"; }
  Path model() const { return path_ / "model.safetensors"; }
  Path summary() const { return path_ / "summary.json"; }
  Path statistics() const { return path_ / "statistics.json"; }
  Path data_digest() const { return path_ / "data-spread.json"; }
  Path tuning() const { return path_ / "tuning.json"; }
  Path report() const { return path_ / "report.html"; }

 protected:
  Path path_;
};

class RunFolder : public RunFiles {
 public:
  // Checks the folder, and locks it if it holds a run. It creates nothing, so a refused job leaves no trace.
  // With no `out`, the folder is a new runs/NAME-TIMESTAMP or, to resume, the newest of those.
  RunFolder(const std::optional<Path>& out, const std::string& job_name, bool resume);

  // Creates and locks the folder, if that is still to do.
  void claim();

  // Undoes that, for a job that is refused before any checkpoint. What is not empty stays.
  void withdraw();

 private:
  void lock();
  void refuse_to_overwrite() const;

  bool resume_;
  bool named_by_time_;
  std::unique_ptr<File> lock_;
};

}  // namespace covey
