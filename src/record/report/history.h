// What a report shows of one run folder. Its size does not grow with the number of rounds.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <span>

#include "base/files.h"
#include "record/report/series.h"

namespace covey::report {

struct Task {
  std::string client;
  std::vector<std::string> gpus;
  double start = 0;
  double seconds = 0;
  bool left_gpu_idle = false;
};

struct PastRound {
  int round = 0;
  double seconds = 0;
  std::vector<std::string> clients;
  std::vector<size_t> ranks;  // of each of those, or none if all are 0
  std::vector<Task> tasks;    // none for the native engine
};

struct Drops {
  int64_t count = 0;
  int last_round = 0;
  std::string last_reason;
};

struct DeviceRecord {
  std::string name;
  std::string uuid;  // empty on the CPU
  std::optional<double> busy;
  std::optional<double> peak_bytes;
};

struct Holding {
  std::string client;
  int64_t examples = 0;
  std::vector<int64_t> by_class = {};
};

struct Holdings {
  int64_t clients = 0;
  int64_t examples = 0;
  int64_t least = 0;
  double median = 0;
  int64_t most = 0;
  std::vector<std::string> classes;
  std::vector<Holding> sample;
};

struct History {
  Path folder;
  std::string label;
  std::map<std::string, std::string> job;

  // From the summary, where there is one.
  std::string status = "running, or killed";
  std::string error;
  std::optional<double> resumed_from;
  std::optional<double> seconds;
  std::optional<double> seconds_per_round;
  std::optional<double> evaluation_seconds;
  std::vector<DeviceRecord> devices;
  std::map<std::string, double> privacy;
  std::map<std::string, std::vector<std::pair<std::string, double>>>
      worst_clients;  // by curve, the worst first

  int rounds = 0;
  int64_t damaged_lines = 0;
  std::map<std::string, std::vector<Bucket>> curves;
  std::map<std::string, double> last;  // each curve's latest value
  double round_seconds = 0;
  std::optional<double> task_seconds;  // the part of those in which some client's task ran
  std::deque<PastRound> last_rounds;
  std::map<std::string, Drops> drops;
  int64_t drop_count = 0;
  int64_t void_rounds = 0;
  std::optional<Holdings> holdings;
};

// The keys in which the runs' jobs differ. What people vary on purpose comes first.
std::vector<std::string> differing_settings(std::span<const History> runs);
std::string setting_of(const History& run, const std::string& key);

// Each curve has at most `buckets`. Throws bad input if the folder's files cannot be read.
History read_history(const Path& folder, int buckets);

}  // namespace covey::report
