// All that a run needs to go on, and its form as a file. docs/run-folder.md describes the bytes.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "federation/round.h"
#include "record/round_times.h"

namespace covey {

// In a run's identity, unless it is the native one.
constexpr const char* kEngineKey = "engine";

// What a run trains, and on what.
struct RunSetup {
  std::map<std::string, std::string> identity;  // must never change: the model, the data, the seed
  std::map<std::string, std::string> settings;  // may change on resuming, though the results then do too
  std::string device;
  int parallel = 0;
  std::string kernels = {};    // their build, tuning and switches
  bool shares_cohort = false;  // with the other runs of a sweep, which changes its rounding
  ServerSetup server;
  TensorNames frozen =
      {};  // the tensors that checkpoints leave out, since the job gives them again; not stored
  std::string labels = {};  // what the data's were like, for predicting where there are none
};

// The evaluation that scored best, by the metric that the job watches.
struct BestScore {
  std::string metric;
  std::string split;
  int round = 0;
  double value = 0;
  int clients = 0;                          // that were scored
  std::map<std::string, double> test = {};  // that evaluation's scores
  int since = 0;                            // evaluations
};

// How far a run has come.
struct RunProgress {
  int round = 0;
  int64_t log_bytes = 0;  // of metrics.jsonl, up to and including this round
  double seconds = 0;
  double evaluation_seconds = 0;
  RoundTimes round_times;
  std::optional<Score> test;  // the latest
  std::optional<Score> validation;
  int test_round = 0;  // of those two
  std::optional<BestScore> best;
  std::optional<double> epsilon;         // spent so far, under privacy
  std::map<std::string, int64_t> drops;  // by client; a private run names none
  int void_rounds = 0;

  void add(const RoundRecord& record, int64_t line_bytes);
  void note_scores(const Evaluation& scores);
  // Compares the latest scores with the best. Returns whether they have taken its place.
  bool watch(const std::string& metric);
};

// What a swarm's checkpoint has besides, so that a peer needs nothing else to go on from it.
struct SwarmNote {
  int64_t term = 0;               // in which its leader made it
  std::string line;               // of its round, for the log
  uint64_t earlier_checksum = 0;  // of the log before that line
  Metrics train;
  std::vector<std::pair<std::string, std::string>> dropped;
  std::vector<std::string> buffers;  // those that the program named
  Metadata metadata;
};

struct Checkpoint {
  RunSetup setup;
  RunProgress progress;
  ModelState model;
  std::optional<SwarmNote> swarm = {};
  bool omits_frozen = false;

  // Leaves only the weights that are to be stored. Returns them all, if there were others.
  std::optional<Tensors> take_out_frozen();
};

// Another copy may serve instead. Its message says what is wrong with this one.
class DamagedCheckpoint : public Error {
 public:
  DamagedCheckpoint(const std::string& origin, std::string_view cause)
      : Error(kExitFailed, fmt::format("{} is damaged: {}", origin, cause), "check the disk") {}
};

// The result points into the checkpoint.
Pieces encode_checkpoint(const Checkpoint& checkpoint);

// Throws DamagedCheckpoint, or bad input if the bytes are sound but of another format.
Checkpoint decode_checkpoint(std::string_view bytes, const std::string& origin);

// The same, but it leaves the model empty and says where in the bytes its weights lie, and after them what
// sites are sent of the server's state.
Checkpoint outline_checkpoint(std::string_view bytes, const std::string& origin,
                              std::vector<TensorInfo>& weights);

}  // namespace covey
