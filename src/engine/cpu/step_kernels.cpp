// The kernels of a step, other than the matrix product.
#include <algorithm>
#include <cmath>
#include <span>

#include "engine/cpu/kernels.h"

namespace covey::cpu {
namespace {

void for_each_example(const Context& context, int64_t floats_each, const std::function<void(int64_t)>& body) {
  context.thread_pool.share_range(context.slot().rows, ceil_div(kPieceFloats, floats_each),
                                  [&](int64_t begin, int64_t end) {
                                    for (int64_t row = begin; row < end; ++row) body(row);
                                  });
}

template <class Stored>
void standardise(const Gather& op, const Frame& frame, int example, float* out) {
  const Stored* values = static_cast<const Stored*>(frame.values) + int64_t{example} * op.width;
  if (op.channels == 1) {
    const float scale = frame.scale[0];
    const float shift = frame.shift[0];
    for (int i = 0; i < op.width; ++i) out[i] = static_cast<float>(values[i]) * scale + shift;
    return;
  }
  for (int pixel = 0; pixel < op.width; pixel += op.channels) {
    for (int c = 0; c < op.channels; ++c) {
      out[pixel + c] = static_cast<float>(values[pixel + c]) * frame.scale[c] + frame.shift[c];
    }
  }
}

// Row `row` of an optional buffer.
float* row_of(const Context& context, const Ref& ref, int64_t row, int64_t width) {
  return ref.base == nullptr ? nullptr : context.cursor.at(ref) + row * width;
}

// A piece at a time, so that what passes from link to link stays in the nearest cache.
void run_links(std::span<const Pointwise> links, const Context& context) {
  constexpr int kPiece = 1024;
  const int64_t count = int64_t{context.cursor.size(links[0].images, context.frame)} * links[0].width;
  context.thread_pool.share_range(count, kPieceFloats, [&](int64_t begin, int64_t end) {
    alignas(64) float unstored[2][kPiece];
    for (int64_t first = begin; first < end; first += kPiece) {
      const float* in = row_of(context, links[0].in, first, 1);
      for (const Pointwise& link : links) {
        float* out = link.out.base != nullptr ? row_of(context, link.out, first, 1)
                                              : unstored[in == unstored[0] ? 1 : 0];
        context.simd.pointwise(link, context.slot(),
                               {in, row_of(context, link.other, first, 1), out, static_cast<int>(first),
                                static_cast<int>(std::min<int64_t>(kPiece, end - first))});
        in = out;
      }
    }
  });
}

}  // namespace

void run(const Gather& op, const Context& context) {
  const auto fetch = context.frame.is_uint8 ? standardise<uint8_t> : standardise<float>;
  for_each_example(context, op.width, [&](int64_t row) {
    fetch(op, context.frame, context.cursor.example(static_cast<int>(row), context.frame),
          row_of(context, op.out, row, op.width));
  });
}

void run(const Pointwise& op, const Context& context) {
  run_links({&op, 1}, context);
}

void run(const Chain& op, const Context& context) {
  run_links(std::span(op.links).first(op.count), context);
}

void run(const CrossEntropy& op, const Context& context) {
  Slot& slot = context.slot();
  for (int row = 0; row < slot.rows; ++row) {
    const float* logits = row_of(context, op.logits, row, op.classes);
    const int label = context.frame.labels[context.cursor.example(row, context.frame)];
    const float* best = std::max_element(logits, logits + op.classes);
    float total = 0;
    for (int c = 0; c < op.classes; ++c) total += std::exp(logits[c] - *best);
    slot.loss_sum += std::log(total) + (*best - logits[label]);
    slot.correct += best - logits == label ? 1 : 0;

    float* gradient = row_of(context, op.gradient, row, op.classes);
    for (int c = 0; c < op.classes && gradient != nullptr; ++c) {
      gradient[c] =
          (std::exp(logits[c] - *best) / total - (c == label ? 1.0F : 0.0F)) / static_cast<float>(slot.rows);
    }
  }
}

}  // namespace covey::cpu
