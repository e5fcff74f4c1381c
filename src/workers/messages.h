// The messages of docs/protocol.md, as values.
#pragma once

#include <string>
#include <vector>

#include "federation/host_model.h"
#include "job/job.h"

namespace covey::workers {

struct Task {
  enum class Kind { Weights, Train, Evaluate };

  Kind kind = Kind::Train;
  int client = 0;
  int round = 0;
  int seed = 0;
  Standing standing = {};
  std::string details = {};  // JSON, for Covey's own workers

  std::string describe() const;  // "round 3", "the evaluation of round 3"
};

Task make_task(const Job& job, Task::Kind kind, int client, int round, Standing standing = {});

// What a script for Swarm Learning says with its replies.
struct SwarmSettings {
  std::optional<int> quorum = {};
  std::optional<std::string> aggregate = {};
  std::optional<double> weight = {};
  bool has_finished = false;
};

struct Reply {
  StoredTensors stored;
  int64_t examples = 0;
  std::map<std::string, Tally> metrics;
  std::map<std::string, Omission> left_out;
  std::vector<std::string> buffers;
  std::string structure;
  SwarmSettings swarm;

  Metrics as_metrics() const {
    return {.count = examples, .is_from_program = true, .reported = metrics, .left_out = left_out};
  }
};

// With numbers and truth values as such.
std::string json_of(const Document& document);

// The same in every task of a round, so it is made once.
std::string describe_tensors(const std::vector<TensorInfo>& tensors);

// As a third file.
bool comes_with_data(const Job& job, const Task& task);

std::string welcome_message(const Job& job, int client, const Path& state_dir);
std::string task_message(const Job& job, const Task& task, const Path& state_dir, const std::string& tensors);
std::string stop_message(bool is_final);

// Both throw bad input that says what is wrong with the line. A reply's tensors lie within its file.
void check_hello(const std::string& line);
Reply parse_reply(const std::string& line, int file);

}  // namespace covey::workers
