// What a server and its sites tell each other, as plain values.
#pragma once

#include <memory>

#include "federation/codecs/encoding.h"
#include "federation/secure/summands.h"
#include "job/site_file.h"
#include "tensor/stored_tensors.h"

namespace covey::net {

// How what a site has worked out is to leave it.
struct Sharing {
  bool is_masked = false;
  std::string why_clear = {};
  std::vector<std::string> sites = {};  // all that the job lists, if they are few enough to mask

  // Of the server's keys, those that a masked site applies to itself.
  bool weighs_by_examples = false;
  bool screens = false;
  double noise_multiplier = 0;  // under privacy for each client
  double clip = 0;              // the same, unless it adapts

  bool is_only_statistics = false;  // another plan will follow, with what they teach
  bool is_encoded = false;          // its tasks will say how, so only the server holds this

  bool is_private() const { return noise_multiplier > 0; }
};

// What a site must know to get ready.
struct Plan {
  std::string run;
  uint64_t digest = 0;  // changes if the site must get ready again
  std::string settings;
  Membership membership;
  int outputs = 0;  // of a native job's model
  bool has_graph = false;
  bool has_init = false;
  double heartbeat_seconds = 0;
  bool states_evaluation = false;
  std::string server = {};  // the job's keys of that name, for a program to compare with its own
  Sharing sharing = {};
};

// Either side takes the other for dead after this many heartbeats' time with no word.
constexpr double kSilentHeartbeats = 4;

// What gives a native site's numbers their meaning. Each is empty where there is nothing to compare.
struct DataTerms {
  std::vector<std::string> columns = {};
  std::vector<std::string> labels = {};
  std::string input_type = {};

  bool operator==(const DataTerms&) const = default;
};

// Throws a Misfit with the first difference. Otherwise fills in what `bound` lacks.
void bind_terms(const DataTerms& own, DataTerms& bound);

// What a ready site says of itself.
struct SiteFacts {
  std::vector<DeviceUsage> devices;
  bool evaluates = false;
  DataTerms terms = {};
  bool knows_later_tasks = false;
};

struct Task {
  enum class Kind { Weights, Train, Evaluate, Finish, Mask, Statistics };

  Kind kind = Kind::Train;
  int round = 0;
  uint64_t model_checksum = 0;
  uint64_t id = 0;
  int chunk_bytes = 0;
  std::string last_drop = {};
  Metadata metadata = {};  // of the final model
  Standing standing = {};
  TensorNames frozen = {};
  std::string masking = {};  // an order of masking.proto
  uint64_t serial = 0;       // random, if an earlier answer to the like cannot serve again
  Summands known = {};       // statistics come in two tasks, and the second has what the first has shown
  uint64_t upload = 0;       // the site's own, which was cut
  int64_t uploaded = 0;      // after so many bytes
  UpdateEncoding encoding = {};

  bool has_model() const { return kind == Kind::Train || kind == Kind::Evaluate || kind == Kind::Finish; }
  bool needs_quorum() const { return kind == Kind::Train || kind == Kind::Statistics; }
  std::string describe() const;  // "round 3", "the evaluation of round 3"
};

constexpr const char* kSiteLogHint = "see that site's own log; then resume the run";

// A sign that a site's column does not mean what the others' does.
struct Finding {
  std::string text;
  bool is_grave = false;  // enough to stop a run
};

constexpr int kMostFindings = 20;  // of one site

struct Answer {
  ClientReport report = {};
  StoredTensors stored = {};
  std::shared_ptr<const void> holder = {};  // keeps the tensors' file
  std::vector<std::string> buffers = {};    // these two come with starting weights
  std::string structure = {};
  std::optional<int> used_examples = {};  // for the site's own log: the distinct ones in a native update
  bool has_finished = false;     // a script that owns its loop has ended it, and these are its last weights
  Predictions predictions = {};  // these two come with an evaluation
  Tallies validation = {};
  std::string masking = {};  // a reply of masking.proto
  Summands statistics = {};
  std::vector<Finding> findings = {};
  uint64_t upload = 0;      // random, so that a transfer that is cut can be told from another
  bool is_missing = false;  // it only stands in for one that did not come
};

struct SiteOverview {
  std::string name;
  std::string state;   // absent, preparing, idle or working; under privacy the last two are `ready`
  int last_round = 0;  // in which it answered; 0 under privacy
  std::vector<DeviceUsage> devices = {};
  std::optional<bool> used_gpu = {};
  std::string problem = {};
};

struct Overview {
  std::string job;
  std::string state;  // waiting, training, evaluating or finished
  int round = 0;      // the last that is complete
  int rounds = 0;
  std::vector<SiteOverview> sites = {};
  std::optional<std::string> statistics = {};  // if they are wanted: JSON, or empty until there are any
};

}  // namespace covey::net
