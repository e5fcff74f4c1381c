// The rough sizes that sites sum before their updates: enough to choose each tensor's unit, and for each site
// to see whether it is far from the others.
#pragma once

#include "federation/privacy/secret_stream.h"
#include "federation/secure/ring.h"

namespace covey {

// To the nearest power of two, which is all that the sizes tell of a count or a norm.
double rough_size(double value);

struct RoughSizes {
  std::vector<double> bounds = {};  // for each part: no value is larger
  double examples = 0;              // in a sum, these two are medians. 0 is none.
  double norm = 0;

  // The first `wide_words` are wide numbers.
  static int64_t wide_words(int64_t parts) { return (parts + 1) * kWordsInWide; }
  static int64_t word_count(int64_t parts);

  // The last wide number is a tag, which adds up with the rest, and which no one can mend without the key.
  RingWords words(const SecretKey& key = {}) const;
  static bool is_true_sum(std::span<const uint32_t> sum, int64_t parts, const SecretKey& key, int sites);

  // Of `word_count` words.
  static RoughSizes of_sum(std::span<const uint32_t> sum, int64_t parts);
};

}  // namespace covey
