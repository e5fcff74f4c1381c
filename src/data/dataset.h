// Examples in memory, and which client owns which.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "tensor/shape.h"

namespace covey {

// Images are stored channels-last, as the kernels read them. uint8 data stays uint8, a quarter of the size.
struct Examples {
  bool is_uint8 = false;  // else float32
  int64_t example_bytes = 0;
  std::vector<std::byte> values;
  std::vector<int32_t> labels;      // each example's class; all 0 where the targets are not classes
  std::vector<float> targets = {};  // `Dataset::target_width` for each example

  int count() const { return static_cast<int>(labels.size()); }
};

class Clients {
 public:
  Clients() = default;

  // `owners` holds each example's client. With no `names`, clients are named by their number from 0.
  Clients(std::span<const int32_t> owners, int count, std::vector<std::string> names = {});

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

struct Dataset {
  Shape shape;  // of one example, as PyTorch has it: [features] or [channels, height, width]
  int classes = 0;
  std::vector<std::string> class_names;  // may be empty
  int target_width = 0;                  // 0 under cross-entropy, which reads the labels
  Examples train;
  Examples test;
  Clients clients;
  Clients test_clients;   // none, unless the test data names them
  std::string partition;  // the kind that made the clients; empty if the data has its own

  // One for each channel. A model sees (value - mean) / deviation, after uint8 is divided by 255.
  std::vector<float> mean;
  std::vector<float> deviation;

  float background = 0;  // the value that pads an image, before those two

  // How many values a model must give for each example.
  int outputs() const { return target_width != 0 ? target_width : classes; }

  // Equal for equal content, wherever and however the files were stored.
  uint64_t fingerprint() const;
};

}  // namespace covey
