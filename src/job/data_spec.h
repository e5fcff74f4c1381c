// The `data` section of a job.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "job/client_list.h"
#include "job/split_spec.h"
#include "job/transform_spec.h"

namespace covey {

class Section;

constexpr int64_t kMostClasses = 1000000;

struct PartitionSpec {
  std::string kind = "iid";
  int clients = 100;
  double alpha = 0.5;
  int shards = 2;  // for each client
};

struct SyntheticSpec {
  std::vector<int64_t> shape;
  int classes = 0;
  int clients = 0;
  int examples = 0;  // for each client
  int test = 0;
};

struct TextSpec {
  bool by_words = false;
  int length = 0;
  int most_tokens = 0;
  std::vector<std::string> vocabulary;  // empty unless it is listed

  bool operator==(const TextSpec&) const = default;
};

struct DataSpec {
  std::optional<SplitSpec> train;
  std::optional<SplitSpec> test;
  std::optional<SyntheticSpec> synthetic;
  std::optional<PartitionSpec> partition;  // only if the job states one
  int partition_default = PartitionSpec().clients;
  std::string layout;
  std::vector<float> mean;
  std::vector<float> deviation;
  std::vector<int64_t> shape;  // empty unless stated
  int classes = 0;             // 0 unless stated
  std::vector<std::string> class_names;
  std::vector<std::string> positive;  // the labels that become class 1, if stated
  std::string loss;                   // the job's, which decides how labels are read
  std::optional<TextSpec> text;
  int ignored_label = -100;
  bool takes_named_arrays = false;          // beside x and y, as a user's model or loss may
  std::vector<std::string> allowed_arrays;  // of those, at a site
  std::vector<std::string> features;        // empty unless stated
  std::map<std::string, std::vector<std::string>> categories;
  float divisor = 0;               // of uint8 and of 16-bit images; 0 unless stated
  std::string missing = "refuse";  // or drop, mean or median; unused if there are `fill_values`
  std::vector<float> fill_values;
  std::string standardize = "none";
  bool learns_scaling = false;  // in place of `mean` and `deviation`
  TransformSpec transform;

  ClientList clients;           // the job's, which name and order the data's
  std::optional<int> site;      // if all of the data is one client's: its place among them
  bool skips_training = false;  // `train` then only says how the test data is written
  bool ignores_labels = false;  // the test data is only to be predicted
  bool keeps_gaps = false;      // the data is only to be described, so no row is dropped or refused for one
  bool is_private = false;
  bool is_settled = false;  // a run's own job, which states all that was guessed from the data
  bool resumes = false;     // so the data has been accepted before

  bool learns_from_all() const { return learns_scaling || missing == "mean"; }
};

// With `is_at_sites`, the training data is elsewhere.
DataSpec parse_data(const Section& job, const Path& folder, const std::string& loss,
                    const ClientList& clients = {}, bool is_at_sites = false, bool is_settled = false);

}  // namespace covey
