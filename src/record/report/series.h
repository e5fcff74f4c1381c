// A curve in bounded memory, however many rounds it has.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace covey::report {

// The values of neighbouring rounds.
struct Bucket {
  double round = 0;
  double mean = 0;
  double low = 0;
  double high = 0;
  int64_t count = 1;
};

class Series {
 public:
  // `most` is even. A long series has between half as many buckets and that many.
  explicit Series(size_t most) : most_(most) {}

  void add(int round, double value);
  const std::vector<Bucket>& buckets() const { return buckets_; }

 private:
  size_t most_;
  int64_t width_ = 1;
  std::vector<Bucket> buckets_;
};

}  // namespace covey::report
