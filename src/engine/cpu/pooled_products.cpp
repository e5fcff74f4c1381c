// The products with a max-pool's gradient. One pixel of each window has any, and after a ReLU often none
// does, so these list the terms that are not zero and add up whole patches for those alone.
#include <algorithm>

#include "engine/cpu/products.h"
#include "engine/cpu/storage.h"

namespace covey::cpu {
namespace {

// The patches of this many pixels stay in the nearest caches.
constexpr int kPixelsAtOnce = 196;

// The floats of a patch, gathered into vectors of neighbours. A vector may run past its neighbours.
struct PatchVectors {
  std::vector<int> starts;  // each vector's offset in the image
  std::vector<int> packed;  // and in a row of vectors side by side
  std::vector<int> places;  // each float's offset in such a row
  int floats = 0;
  int group = 0;  // vectors that are added up together

  PatchVectors(std::span<const int64_t> offsets, int lanes) {
    for (size_t i = 0, lane = 0; i < offsets.size(); ++i, ++lane) {
      if (i == 0 || offsets[i] != offsets[i - 1] + 1 || std::cmp_equal(lane, lanes)) {
        lane = 0;
        starts.push_back(static_cast<int>(offsets[i]));
        packed.push_back(std::exchange(floats, floats + lanes));
      }
      places.push_back(packed.back() + static_cast<int>(lane));
    }
    group = ceil_div(count(), ceil_div(count(), kMostSparseVectors));
  }

  int count() const { return static_cast<int>(starts.size()); }
};

// Lists of terms, each with room for `capacity`.
struct TermLists {
  std::vector<Term> terms;
  std::vector<SparseRow> rows;

  void clear(int count, int capacity) {
    terms.resize(std::max(terms.size(), static_cast<size_t>(count) * capacity));
    rows.resize(count);
    for (int row = 0; row < count; ++row) rows[row] = {&terms[static_cast<size_t>(row) * capacity], 0, 0};
  }

  void count(const Context& context, const PatchVectors& vectors) const {
    if (context.multiply_adds == nullptr) return;
    int64_t listed = 0;
    for (const SparseRow& row : rows) listed += row.count;
    context.count(listed * std::ssize(vectors.places));
  }
};

// sums[column][patch] for some columns of the weights' gradient.
void add_up_columns(const Factors& factors, const MatrixView& patches, const PatchVectors& vectors,
                    int first_column, int columns, float* sums) {
  const Pooling& pooling = factors.op.pooling;
  const int taps = pooling.taps();
  const int windows = factors.k / pooling.pixels() * pooling.windows();
  const float* choices = factors.context.cursor.at(pooling.choice);
  thread_local TermLists lists;
  const int at_once = windows_at_once(pooling, patches.summed);
  std::vector<int64_t> pixels(static_cast<size_t>(at_once) * taps);
  for (int first = 0; first < windows; first += at_once) {
    const int count = std::min(at_once, windows - first);
    patches.summed.window_offsets(pooling, first * taps, count * taps, pixels.data());
    const int64_t origin = pixels.front();
    for (int64_t& pixel : pixels) pixel -= origin;
    lists.clear(columns, count);
    for (int column = 0; column < columns; ++column) {
      Term* const begin = lists.rows[column].terms;
      Term* next = begin;
      int64_t at = int64_t{first} * factors.n + first_column + column;
      for (int window = 0; window < count; ++window, at += factors.n) {
        const float gradient = factors.b[at];
        *next = {static_cast<int>(pixels[window * taps + static_cast<int>(choices[at])]), gradient};
        next += is_zero(gradient) ? 0 : 1;
      }
      lists.rows[column] = {begin, static_cast<int>(next - begin), column * vectors.floats};
    }
    lists.count(factors.context, vectors);
    for (int vector = 0; vector < vectors.count(); vector += vectors.group) {
      factors.context.simd.add_sparse({lists.rows.data(), columns, patches.data + origin,
                                       &vectors.starts[vector], sums, &vectors.packed[vector],
                                       std::min(vectors.group, vectors.count() - vector)});
    }
  }
}

// One image of the input's gradient, with a margin for the patches that reach off it.
struct Canvas {
  int top;  // where the image starts
  int left;
  int height;
  int width;
  std::vector<int64_t> patch;  // offsets from a pixel of the pool's input

  explicit Canvas(const Factors& factors) {
    const Operand& a = factors.op.a;
    const int kernel_width = a.summed.middle;
    const int kernel_height = factors.k / a.summed.inner / kernel_width;
    const int dy = -a.summed.moves[0].y;
    const int dx = -a.summed.moves[1].x;
    top = a.top;
    left = a.left;
    height = std::max(top + a.free.middle, a.height + (kernel_height - 1) * dy);
    width = std::max(left + a.free.inner, a.width + (kernel_width - 1) * dx);
    const Walk walk{
        0, kernel_width, factors.n, {int64_t{dy} * width * factors.n, int64_t{dx} * factors.n, 1}};
    patch.resize(static_cast<size_t>(kernel_height) * kernel_width * factors.n);
    walk.offsets(0, static_cast<int>(patch.size()), patch.data());
  }
};

// [filter][patch]. Rows are a cache line longer than they need be, or a power of two would share its sets.
int filter_stride(const PatchVectors& vectors) {
  return (vectors.floats / kColumnUnit | 1) * kColumnUnit +
         (vectors.floats % kColumnUnit != 0 ? 2 * kColumnUnit : 0);
}

void paint_image(const Factors& factors, const Canvas& canvas, const PatchVectors& vectors,
                 const float* filters, int image, float* sums) {
  const Pooling& pooling = factors.op.pooling;
  const int taps = pooling.taps();
  const int channels = factors.op.a.channels;
  const int stride = filter_stride(vectors);
  const Walk walk{0,
                  pooling.down.pixels.value,
                  pooling.across.pixels.value,
                  {0, int64_t{canvas.width} * factors.n, factors.n}};
  thread_local TermLists lists;
  const int at_once = windows_at_once(pooling, walk);
  std::vector<int64_t> pixels(static_cast<size_t>(at_once) * taps);
  for (int first = 0; first < pooling.windows(); first += at_once) {
    const int count = std::min(at_once, pooling.windows() - first);
    walk.window_offsets(pooling, first * taps, count * taps, pixels.data());
    lists.clear(count * taps, channels);
    const int64_t start = (int64_t{image} * pooling.windows() + first) * channels;
    const float* gradients = factors.a + start;
    const float* choices = factors.context.cursor.at(pooling.choice) + start;
    for (int channel = 0; channel < channels; ++channel) {
      for (int window = 0, at = channel; window < count; ++window, at += channels) {
        SparseRow& row = lists.rows[window * taps + static_cast<int>(choices[at])];
        row.terms[row.count] = {channel * stride, gradients[at]};
        row.count += is_zero(gradients[at]) ? 0 : 1;
      }
    }
    for (int row = 0; row < count * taps; ++row) lists.rows[row].target = static_cast<int>(pixels[row]);
    lists.count(factors.context, vectors);
    for (int vector = 0; vector < vectors.count(); vector += vectors.group) {
      factors.context.simd.add_sparse({lists.rows.data(), count * taps, filters, &vectors.packed[vector],
                                       sums, &vectors.starts[vector],
                                       std::min(vectors.group, vectors.count() - vector)});
    }
  }
}

}  // namespace

int windows_at_once(const Pooling& pooling, const Walk& pixels) {
  // One padded image fits an int, but a batch of them need not. Each window may lie in an image of its own.
  const int64_t images = INT32_MAX / std::max<int64_t>(pixels.strides[0], 1);
  return static_cast<int>(std::clamp<int64_t>(images, 1, ceil_div(kPixelsAtOnce, pooling.taps())));
}

void multiply_by_pooled_right(const Factors& factors) {
  const Context& context = factors.context;
  thread_local std::vector<float> bordered;
  const MatrixView patches =
      view_of(factors.op.a, factors.a, factors.m, factors.k, bordered, context.thread_pool, kColumnUnit);
  std::vector<int64_t> offsets(factors.m);
  patches.free.offsets(0, factors.m, offsets.data());
  const PatchVectors vectors(offsets, context.simd.lanes);

  const int piece =
      std::min(64, round_up(ceil_div(factors.n, context.thread_pool.threads_per_lane()), kColumnUnit));
  context.thread_pool.share_range(factors.n, piece, [&](int64_t begin, int64_t end) {
    const auto columns = static_cast<int>(end - begin);
    thread_local std::vector<float> storage;
    float* sums = zeroed(storage, int64_t{columns} * vectors.floats);
    add_up_columns(factors, patches, vectors, static_cast<int>(begin), columns, sums);
    constexpr int kRows = 16;
    float turned[kRows * 64];
    for (int first = 0; first < factors.m; first += kRows) {
      const int rows = std::min(kRows, factors.m - first);
      for (int j = 0; j < columns; ++j) {
        for (int i = 0; i < rows; ++i) {
          turned[i * columns + j] = sums[j * vectors.floats + vectors.places[first + i]];
        }
      }
      finish(factors, {turned, columns, rows, columns, first, static_cast<int>(begin)});
    }
  });
}

void multiply_by_pooled_left(const Factors& factors) {
  const Context& context = factors.context;
  const Canvas canvas(factors);
  const PatchVectors vectors(canvas.patch, context.simd.lanes);
  const int channels = factors.op.a.channels;
  thread_local std::vector<float> turned;
  float* filters = zeroed(turned, int64_t{channels} * filter_stride(vectors));
  for (size_t i = 0; i < canvas.patch.size(); ++i) {
    for (int64_t channel = 0; channel < channels; ++channel) {
      filters[channel * filter_stride(vectors) + vectors.places[i]] = factors.b[i * channels + channel];
    }
  }

  const int height = factors.op.a.free.middle;
  const int width = factors.op.a.free.inner;
  context.thread_pool.share(factors.m / (height * width), [&](int64_t image) {
    thread_local std::vector<float> storage;
    float* sums = zeroed(storage, int64_t{canvas.height} * canvas.width * factors.n + kColumnUnit);
    paint_image(factors, canvas, vectors, filters, static_cast<int>(image), sums);
    for (int y = 0; y < height; ++y) {
      float* row = sums + (int64_t{canvas.top + y} * canvas.width + canvas.left) * factors.n;
      finish(factors, {row, factors.n, width, factors.n, (image * height + y) * width, 0});
    }
  });
}

}  // namespace covey::cpu
