// What the metrics need to know of a model's outputs, in a form that adds up over clients.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "job/evaluate_spec.h"

namespace covey {

// How outputs are read. Each example has one row of `width` outputs, or one for each of its positions.
struct OutputForm {
  enum class Kind {
    Unknown,
    Classes,  // a row has one label
    Binary,   // each output has a label of its own, 0 or 1
    Numbers,  // each has a target
  };

  Kind kind = Kind::Unknown;
  int width = 1;
  int ignored = -100;        // the class that counts nowhere
  bool are_chances = false;  // else logits

  int labels_in_row() const { return kind == Kind::Classes ? 1 : width; }

  // Turns a row's outputs into probabilities. Numbers stay as they are.
  void to_chances(std::span<const float> row, std::span<double> chances) const;
};

struct ClassCounts {
  int64_t labels = 0;
  int64_t predicted = 0;
  int64_t hits = 0;
};

// The examples that have one score for a class.
struct ScoreBin {
  float log_odds = 0;
  uint32_t positives = 0;
  uint32_t negatives = 0;
};

struct ErrorSums {
  double count = 0;
  double mean = 0;     // of the targets
  double scatter = 0;  // their summed squared distance from it
  double absolute = 0;
  double squared = 0;

  ErrorSums& operator+=(const ErrorSums& other);
};

// Each part is filled only if a metric reads it.
struct Predictions {
  OutputForm::Kind kind = OutputForm::Kind::Unknown;
  int width = 0;
  std::map<int, ClassCounts> classes = {};                // a binary output k has the classes 2k and 2k + 1
  std::map<std::pair<int, int>, int64_t> confusion = {};  // by label and prediction
  int64_t top5_hits = 0;
  std::vector<std::vector<ScoreBin>> ranks =
      {};                              // for each class or binary output; for two classes, the second
  std::vector<ErrorSums> errors = {};  // for each output

  void add(const EvaluateSpec& wanted, const OutputForm& form, std::span<const float> outputs,
           std::span<const float> labels);

  // One of another kind or width than the first is left out.
  Predictions& operator+=(const Predictions& other);

  // Turns the scores into a histogram, whose bins are the same wherever it is made.
  void coarsen();
  int bins_in_unit() const { return std::clamp(2048 / std::max(width, 1), 2, 256); }  // of the log odds

  // Those of the wanted metrics that these predictions define, as scikit-learn has them.
  std::map<std::string, double> values(const EvaluateSpec& wanted) const;

  // A row for each label. Empty unless it was wanted.
  std::vector<std::vector<int64_t>> confusion_matrix() const;
};

bool reads_outputs(const EvaluateSpec& wanted);
bool counts_classes(const EvaluateSpec& wanted);

// Why that metric cannot be had of such outputs. Empty if it can.
std::string misfit_of(const std::string& metric, const OutputForm& form);

}  // namespace covey
