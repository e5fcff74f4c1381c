// Attention, a head at a time. A band of queries has its scores in the cache only while it is worked on.
#include <algorithm>

#include "engine/cpu/kernels.h"
#include "engine/cpu/storage.h"
#include "engine/kernels/grid_point.h"

namespace covey::cpu {
namespace {

constexpr int kBandQueries = 48;

// Element (free, summed) is at free * along + summed * across.
struct Factor {
  const float* data;
  int64_t along;
  int64_t across;
};

// Rows with room for the whole vectors that a product writes.
struct Sums {
  float* data;
  int stride;

  Sums(std::vector<float>& storage, int rows, int columns)
      : data(room_in(storage, int64_t{rows} * round_up(columns, kColumnUnit))),
        stride(round_up(columns, kColumnUnit)) {}

  float* row(int64_t index) const { return data + index * stride; }
  Factor by_row() const { return {data, stride, 1}; }
  Factor by_column() const { return {data, 1, stride}; }

  void copy_to(float* target, int64_t apart, int rows, int columns) const {
    for (int index = 0; index < rows; ++index) std::copy_n(row(index), columns, target + index * apart);
  }
};

void multiply_small(const Simd& simd, const Factor& a, const Factor& b, int m, int n, int k, const Sums& sums,
                    bool adds = false) {
  constexpr int kSide = 96;
  static_assert(kSide * kSide <= kPackedFloats && kSide % kColumnUnit == 0);
  int64_t offsets[4][kSide];
  const auto spaced = [](int64_t* result, int first, int size, int64_t stride) {
    const int count = std::min(int{kSide}, size - first);
    for (int i = 0; i < count; ++i) result[i] = (first + i) * stride;
    return count;
  };
  Block block{a.data, offsets[0], offsets[1], b.data, offsets[2], offsets[3], b.along == 1,
              0,      0,          0,          true,   nullptr,    sums.stride};
  for (int row = 0; row < m; row += kSide) {
    block.rows = spaced(offsets[0], row, m, a.along);
    for (int column = 0; column < n; column += kSide) {
      block.columns = spaced(offsets[2], column, n, b.along);
      block.sums = sums.row(row) + column;
      for (int step = 0; step < k; step += kSide) {
        block.steps = spaced(offsets[1], step, k, a.across);
        spaced(offsets[3], step, k, b.across);
        block.from_zero = step == 0 && !adds;
        simd.multiply(block);
      }
    }
  }
}

// Some of a head's queries, with their probabilities over the keys that any of them sees.
struct Band {
  const Context& context;
  const AttentionHead& head;
  int first;
  int queries = std::min(kBandQueries, head.in.queries - first);
  int keys = head.in.is_causal ? std::min(head.in.keys, first + queries) : head.in.keys;
  int64_t apart = int64_t{head.in.heads} * head.in.channels;  // one position from the next
  int64_t values_apart = int64_t{head.in.heads} * head.in.value_channels;

  Sums probabilities(float* softmax, bool is_known) const {
    const AttentionInputs& in = head.in;
    thread_local std::vector<float> storage;
    const Sums scores(storage, queries, keys);
    multiply_small(context.simd, {in.query.base + head.query(first), apart, 1},
                   {in.key.base + head.key(0), apart, 1}, queries, keys, in.channels, scores);
    for (int row = 0; row < queries; ++row) {
      context.simd.weigh_keys(head, first + row, scores.row(row), keys,
                              softmax + int64_t{2} * head.line(first + row), is_known);
    }
    return scores;
  }

  // For all its queries, in rows of all the keys. Null if there is no dropout.
  const float* dropout_factors() const {
    if (head.in.dropout == 0) return nullptr;
    thread_local std::vector<float> storage;
    float* factors = room_in(storage, int64_t{queries} * head.in.keys);
    context.simd.dropout_factors(context.slot(), head.in.ordinal, head.in.dropout, head.element(first, 0),
                                 queries * head.in.keys, factors);
    return factors;
  }

  void drop(const Sums& values, const float* factors) const {
    for (int64_t row = 0; row < queries && factors != nullptr; ++row) {
      std::transform(values.row(row), values.row(row) + keys, factors + row * head.in.keys, values.row(row),
                     std::multiplies());
    }
  }
};

void for_each_head(const AttentionInputs& in, const Context& context,
                   const std::function<void(const AttentionHead&)>& body) {
  const int64_t work = int64_t{in.queries} * in.keys * in.channels;
  context.thread_pool.share_range(
      int64_t{context.slot().rows} * in.heads, ceil_div(8 * kPieceFloats, work),
      [&](int64_t begin, int64_t end) {
        for (int64_t index = begin; index < end; ++index)
          body({in, static_cast<int>(index / in.heads), static_cast<int>(index % in.heads)});
      });
}

// From the gradients of a band's probabilities to those of its products, in place.
void through_softmax(const Band& band, const Sums& chances, const Sums& gradients) {
  for (int row = 0; row < band.queries; ++row) {
    const float* chance = chances.row(row);
    float* gradient = gradients.row(row);
    const float mean = sum_of(band.keys, Solo{}, [&](int key) { return chance[key] * gradient[key]; });
    const float scale = band.head.in.scale;
    for (int key = 0; key < band.keys; ++key) gradient[key] = chance[key] * (gradient[key] - mean) * scale;
  }
}

void differentiate(const AttentionGradient& op, const AttentionHead& head, const Context& context) {
  const AttentionInputs& in = op.in;
  const Simd& simd = context.simd;
  thread_local std::vector<float> storage[4];
  const Sums of_keys(storage[0], in.keys, in.channels);
  const Sums of_values(storage[1], in.keys, in.value_channels);
  for (const Sums& sums : {of_keys, of_values}) std::fill(sums.data, sums.row(in.keys), 0.0F);
  for (int first = 0; first < in.queries; first += kBandQueries) {
    const Band band{context, head, first};
    const float* gradient = op.gradient.base + head.result(first);
    const Sums chances = band.probabilities(op.softmax.base, true);
    const float* factors = band.dropout_factors();
    const Sums of_scores(storage[2], band.queries, band.keys);
    multiply_small(simd, {gradient, band.values_apart, 1},
                   {in.value.base + head.value(0), band.values_apart, 1}, band.queries, band.keys,
                   in.value_channels, of_scores);
    band.drop(of_scores, factors);
    through_softmax(band, chances, of_scores);
    band.drop(chances, factors);
    multiply_small(simd, chances.by_column(), {gradient, 1, band.values_apart}, band.keys, in.value_channels,
                   band.queries, of_values, true);
    multiply_small(simd, of_scores.by_column(), {in.query.base + head.query(first), 1, band.apart}, band.keys,
                   in.channels, band.queries, of_keys, true);
    const Sums of_queries(storage[3], band.queries, in.channels);
    multiply_small(simd, of_scores.by_row(), {in.key.base + head.key(0), 1, band.apart}, band.queries,
                   in.channels, band.keys, of_queries);
    of_queries.copy_to(op.of_query.base + head.query(first), band.apart, band.queries, in.channels);
  }
  of_keys.copy_to(op.of_key.base + head.key(0), int64_t{in.heads} * in.channels, in.keys, in.channels);
  of_values.copy_to(op.of_value.base + head.value(0), int64_t{in.heads} * in.value_channels, in.keys,
                    in.value_channels);
}

}  // namespace

void run(Attention op, const Context& context) {
  context.bind(op);
  const AttentionInputs& in = op.in;
  for_each_head(in, context, [&](const AttentionHead& head) {
    for (int first = 0; first < in.queries; first += kBandQueries) {
      const Band band{context, head, first};
      const Sums chances = band.probabilities(op.softmax.base, false);
      band.drop(chances, band.dropout_factors());
      thread_local std::vector<float> storage;
      const Sums results(storage, band.queries, in.value_channels);
      multiply_small(context.simd, chances.by_row(), {in.value.base + head.value(0), 1, band.values_apart},
                     band.queries, in.value_channels, band.keys, results);
      results.copy_to(op.out.base + head.result(first), band.values_apart, band.queries, in.value_channels);
    }
  });
}

void run(AttentionGradient op, const Context& context) {
  context.bind(op);
  for_each_head(op.in, context, [&](const AttentionHead& head) { differentiate(op, head, context); });
}

}  // namespace covey::cpu
