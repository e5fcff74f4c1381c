#include "record/run_folder.h"

#include <array>
#include <ctime>

#include "base/error.h"
#include "record/keras_file.h"
#include "record/log_lines.h"

namespace covey {
namespace {

namespace fs = std::filesystem;

constexpr const char* kRunsFolder = "runs";
constexpr const char* kTimeFormat = "%Y%m%d-%H%M%S";

Path named_for(const std::string& job_name, std::time_t time) {
  std::tm parts{};
  localtime_r(&time, &parts);
  std::array<char, 32> stamp{};
  return Path(kRunsFolder) /
         (job_name + "-" +
          std::string(stamp.data(), std::strftime(stamp.data(), stamp.size(), kTimeFormat, &parts)));
}

// A sweep's folder holds a folder for each run, named KEY=VALUE.
bool holds_sweep(const Path& folder) {
  std::error_code unreadable;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, unreadable)) {
    if (entry.path().filename().string().find('=') != std::string::npos &&
        fs::exists(entry.path() / "checkpoint", unreadable)) {
      return true;
    }
  }
  return false;
}

}  // namespace

Path newest_run(const std::string& job_name, bool of_sweep) {
  Path newest;
  std::error_code no_runs;
  for (const fs::directory_entry& entry : fs::directory_iterator(kRunsFolder, no_runs)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with(job_name + "-")) continue;
    std::tm parts{};
    const char* end = strptime(name.c_str() + job_name.size() + 1, kTimeFormat, &parts);
    if (end != nullptr && *end == '\0' && holds_sweep(entry.path()) == of_sweep) {
      newest = std::max(newest, entry.path());
    }
  }
  if (newest.empty()) {
    throw bad_input(fmt::format("--resume: there is no {} named {}/{}-TIMESTAMP", of_sweep ? "sweep" : "run",
                                kRunsFolder, job_name),
                    "name the run's folder with --out");
  }
  return newest;
}

Path unused_run_path(const std::string& job_name) {
  std::error_code unreachable;
  std::time_t time = std::time(nullptr);
  while (fs::exists(named_for(job_name, time), unreachable)) ++time;
  return named_for(job_name, time);
}

RunFolder::RunFolder(const std::optional<Path>& out, const std::string& job_name, bool resume)
    : RunFiles(out      ? *out
               : resume ? newest_run(job_name, false)
                        : Path(job_name)),
      resume_(resume),
      named_by_time_(!out && !resume) {
  std::error_code unreachable;
  if (named_by_time_ || !fs::is_directory(path_, unreachable)) return;
  if (fs::exists(checkpoints(), unreachable)) {
    lock();
    if (resume) restore_line_ends(metrics());
  } else if (holds_sweep(path_)) {
    throw bad_input(
        fmt::format("{} holds a sweep, not one run", path_.string()),
        resume ? "repeat its --sweep flags, or name one of its folders with --out" : "choose another --out");
  }
  refuse_to_overwrite();
}

void RunFolder::claim() {
  if (named_by_time_ && !lock_) {
    // Runs that start together take successive seconds.
    const std::string job_name = path_;
    make_folder(kRunsFolder);
    std::error_code problem;
    std::time_t time = std::time(nullptr);
    do {
      path_ = named_for(job_name, time++);
    } while (!fs::create_directory(path_, problem) && !problem);
  }
  make_folder(path_);
  if (!lock_) {
    lock();
    // Nothing was there to resume when the run was planned, so whatever is there now is another run's.
    resume_ = false;
    refuse_to_overwrite();
  }
  make_folder(checkpoints());
}

void RunFolder::withdraw() {
  std::error_code not_empty;
  if (fs::exists(job(), not_empty)) return;
  for (const auto& client : fs::directory_iterator(clients(), not_empty)) {
    for (const Path& folder : {client.path() / "state", client.path()}) fs::remove(folder, not_empty);
  }
  for (const Path& path :
       {clients(), checkpoints(), path_ / "sites.json", statistics(), path_ / ".lock", path_}) {
    fs::remove(path, not_empty);
  }
  if (named_by_time_) fs::remove(kRunsFolder, not_empty);
}

void RunFolder::lock() {
  lock_ = std::make_unique<File>(path_ / ".lock", File::Mode::Append);
  if (!lock_->try_lock()) {
    throw bad_input(fmt::format("{} is in use by another run", path_.string()),
                    "wait for that run to end, or choose another --out");
  }
}

void RunFolder::refuse_to_overwrite() const {
  if (fs::exists(checkpoints())) {
    if (resume_) return;
    throw bad_input(fmt::format("{} already holds a run", path_.string()),
                    "add --resume to go on with it, or choose another --out");
  }
  for (const Path& file : {job(), metrics(), model(), summary(), client_scores(), best_model(),
                           path_ / kKerasFile, path_ / "adapter"}) {
    if (!fs::exists(file)) continue;
    throw bad_input(
        fmt::format("a run in {} would overwrite {}, and there is no checkpoint folder to resume from",
                    path_.string(), file.string()),
        "choose another --out");
  }
}

}  // namespace covey
