// Examples, in memory or mapped from a disk, and which client owns which.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "base/large_array.h"
#include "data/scans.h"
#include "tensor/shape.h"

namespace covey {

// Images are stored channels-last, as the kernels read them. uint8 data stays uint8, a quarter of the size.
struct Examples {
  bool is_uint8 = false;  // else float32
  int64_t example_bytes = 0;
  LargeBytes values;
  std::vector<int32_t> labels;     // each example's class; all 0 where the targets are not classes
  LargeArray<float> targets = {};  // `Dataset::target_width` for each example
  std::map<std::string, LargeArray<float>> named = {};  // by the key of a `NamedArray`

  // Under data.patches. A training example is then a whole scan, and `values` has only its middle. A test
  // example is one tile of a scan.
  Scans scans = {};

  int count() const { return static_cast<int>(labels.size()); }
};

class Clients {
 public:
  Clients() = default;

  // `owners` holds each example's client. With no `names`, clients are named by their number from 0.
  Clients(std::span<const int32_t> owners, int count, std::vector<std::string> names = {});

  // With each one's examples.
  Clients(const std::vector<std::vector<int32_t>>& examples, std::vector<std::string> names);

  int count() const { return static_cast<int>(starts_.size()) - 1; }
  std::string name(int client) const { return names_.empty() ? std::to_string(client) : names_[client]; }
  int size(int client) const { return starts_[client + 1] - starts_[client]; }
  int largest_size() const { return largest_size_; }

  // In file order.
  std::span<const int32_t> examples(int client) const {
    return std::span(examples_).subspan(starts_[client], size(client));
  }

  // These clients, in this order and under these names.
  Clients chosen(std::span<const int> clients, std::vector<std::string> names) const;

  uint64_t fingerprint(uint64_t seed) const;

 private:
  std::vector<int32_t> starts_{0};
  std::vector<int32_t> examples_;
  std::vector<std::string> names_;
  int largest_size_ = 0;
};

// For each test client, the training client of that name in any usual spelling, or kNoClient.
constexpr int kNoClient = -1;
std::vector<int> matching_clients(const Clients& tested, const Clients& training);

// An array beside x and y, which a model or a loss may ask for by its name.
struct NamedArray {
  std::string key;  // see `array_key`
  Shape shape;      // of one example
  bool is_integer = false;
  bool is_uint8 = false;
  float low = 0;
  float high = 0;
  int first = -1;  // in an example's row of targets, once it is asked for
};

// The name in lower case, and without what may part its words.
std::string array_key(const std::string& name);

struct Dataset {
  Shape shape;  // of one example, as PyTorch has it: [features] or [channels, height, width]
  int classes = 0;
  std::vector<std::string> class_names;  // may be empty
  int target_width = 0;                  // 0 where an example has one class, in `labels`
  Shape label_shape;                     // of one example's targets, as the data has them
  bool has_labels = true;
  bool labels_are_integers = false;
  bool has_class_targets = false;  // the targets are classes, one for each position, or are ignored
  int tokens = 0;                  // how many ids the inputs are drawn from, if they were texts
  std::string input_key = "x";
  bool inputs_are_integers = false;              // as read, with no divisor
  std::map<std::string, std::string> spellings;  // of the arrays' names, by their keys
  std::vector<NamedArray> arrays;
  Examples train;
  Examples test;
  Clients clients;
  Clients test_clients;   // none, unless the test data names them
  std::string partition;  // the kind that made the clients; empty if the data has its own

  // One for each channel. A model sees (value - mean) / deviation, after uint8 is divided by 255.
  std::vector<float> mean;
  std::vector<float> deviation;

  float background = 0;  // the value that pads an image, before those two

  // How many values a model must give for each example, or for each of its positions.
  int outputs() const { return labels_are_classes() ? classes : target_width; }

  // Whether a label is a class, be there one for each example or for each position.
  bool labels_are_classes() const { return target_width == 0 || has_class_targets; }

  // Whether `Examples::labels` tell the examples apart.
  bool has_class_labels() const { return classes > 0 && !has_class_targets; }

  // The floats of an example's targets, followed by the named arrays that are asked for.
  int target_row_width() const;
  LargeArray<float> target_rows(const Examples& examples) const;

  // Equal for equal content, wherever and however the files were stored.
  uint64_t fingerprint() const;
};

}  // namespace covey
