// The `data` section of a job.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "job/transform_spec.h"

namespace covey {

class Section;

constexpr int64_t kMostClasses = 1000000;

// Either one archive, or a file for each array.
struct SplitFiles {
  Path archive;
  Path x;
  Path y;
  Path client;
};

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

struct DataSpec {
  std::optional<SplitFiles> train;
  std::optional<SplitFiles> test;
  std::optional<SyntheticSpec> synthetic;
  std::optional<PartitionSpec> partition;  // only if the job states one
  std::string layout;
  std::vector<float> mean;
  std::vector<float> deviation;
  std::vector<int64_t> shape;  // empty unless stated
  int classes = 0;             // 0 unless stated
  std::vector<std::string> class_names;
  std::vector<std::string> positive;  // the labels that become class 1, if stated
  std::string loss;                   // the job's, which decides how labels are read
  std::string standardize = "none";
  TransformSpec transform;
};

DataSpec parse_data(const Section& job, const Path& folder, const std::string& loss);

}  // namespace covey
