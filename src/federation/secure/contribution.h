// What one site puts into a masked sum, before the masks.
#pragma once

#include <functional>

#include "federation/flat_update.h"
#include "federation/secure/sizes.h"
#include "federation/secure/summands.h"

namespace covey {

// A list of the summands, as all the sites of one sum lay it out.
struct SummandField {
  std::string name;
  int size = 0;
  bool holds_counts = false;
};

std::vector<SummandField> fields_of(const Summands& summands);

// A sum's words are a zero that shows whether the masks have cancelled, the fields of reals, those of counts,
// and then the parts: each tensor of the update, and again for each side sum. The first two are wide numbers.
int64_t wide_words_of(std::span<const SummandField> fields);
int64_t head_words_of(std::span<const SummandField> fields);  // all but the parts
Summands summands_in(std::span<const uint32_t> sum, std::span<const SummandField> fields);

class Contribution {
 public:
  // For what has no update.
  void assign(Summands summands);

  // Runs the job's reply stages on the update, as a server would. A faulty one, or with `update` null, is
  // zeros, and its fault is returned. Of the `tensors`, the `statistics` escape an algorithm's scale.
  struct Training {
    const Job& job;
    const RoundRequest& request;
    const StoredTensors& model;
    std::vector<std::string> tensors;
    TensorNames statistics;
  };
  std::string assign(const Training& training, ClientReport report, const StoredTensors* update);

  const Summands& summands() const { return summands_; }
  int64_t part_count() const { return std::ssize(parts_); }
  RoughSizes sizes(int sites) const;

  // How it is past the limits of the job's screening. Empty if it is not.
  std::string suspicion(const ServerSpec& server, const RoughSizes& sum) const;

  // Hands on all of its words, the head in one piece. Under privacy it adds one part in `sites` of the noise.
  void for_each_piece(std::span<const SummandField> fields, const RoughSizes& sum, int sites,
                      const std::function<void(std::span<uint32_t>)>& take) const;

 private:
  struct Part {
    FlatUpdate::Span tensor;
    double factor = 0;
  };

  Summands summands_;
  FlatUpdate update_;
  std::vector<Part> parts_;
  RoundRequest request_;
  int64_t examples_ = 0;
  bool is_scaled_ = false;
};

}  // namespace covey
