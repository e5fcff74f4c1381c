// All that a run needs to go on, and its form as a file. docs/run-folder.md describes the bytes.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "federation/server.h"
#include "record/round_times.h"

namespace covey {

// What a run trains, and on what.
struct RunSetup {
  std::map<std::string, std::string> identity;  // must never change: the model, the data, the seed
  std::map<std::string, std::string> settings;  // may change on resuming, though the results then do too
  std::string device;
  int parallel = 0;
  bool shares_cohort = false;  // with the other runs of a sweep, which changes its rounding
  ServerSetup server;
};

// How far a run has come.
struct RunProgress {
  int round = 0;
  int64_t log_bytes = 0;  // of metrics.jsonl, up to and including this round
  double seconds = 0;
  RoundTimes round_times;
  std::optional<Score> test;  // the latest
  int test_round = 0;
  std::optional<double> epsilon;  // spent so far, under privacy
};

struct Checkpoint {
  RunSetup setup;
  RunProgress progress;
  ModelState model;
};

// The result points into the checkpoint.
Pieces encode_checkpoint(const Checkpoint& checkpoint);

// Empty if the bytes are damaged. Throws bad input if they are sound but from a newer version.
std::optional<Checkpoint> decode_checkpoint(std::string_view bytes, const std::string& origin);

}  // namespace covey
