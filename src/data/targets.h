// Reads labels as a loss needs them: as classes, as probabilities or as plain numbers.
#pragma once

#include <string>
#include <vector>

#include "data/columns.h"
#include "data/dataset.h"

namespace covey {

// For cross-entropy, binary cross-entropy, squared error, and a loss of the user's own.
enum class TargetKind { Class, Probability, Quantity, Any };

// What the job states.
struct TargetRules {
  TargetKind kind = TargetKind::Class;
  int64_t class_limit = 0;
  std::vector<std::string> class_names;
  std::vector<std::string> positive;  // if any, these labels are class 1 and all others class 0
  bool may_lack_positive = false;     // one site may have no such case
  bool trusts_labels = false;         // to be classes, however many they make
  int ignored = -100;
};

// Reads each split's labels in turn. The first split settles whatever the job does not state.
class TargetReader {
 public:
  TargetReader(TargetRules rules, Dataset& dataset);

  // Fills in the labels and targets of `examples`, and the dataset's classes and target width.
  void read(Column y, Examples& examples);

  // After `read`, which has seen only a patch of each.
  void read_whole_masks(const Scans& scans);

 private:
  void settle_class_names(const Column& y);
  void read_classes(const Column& y, Examples& examples);
  bool are_class_targets(const Column& y) const;
  bool are_classes(const Column& y) const;
  void read_class_targets(const Column& y, Examples& examples);
  void read_numbers(const Column& y, Examples& examples);

  TargetRules rules_;
  Dataset& dataset_;
  bool is_first_ = true;
  bool first_was_text_ = false;
};

// Gives data that has only classes the targets of another kind.
void derive_targets(TargetKind kind, Dataset& dataset);

}  // namespace covey
