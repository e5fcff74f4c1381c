#include "support/reference_network.h"

#include <algorithm>
#include <cmath>

namespace covey::testing {
namespace {

// Fills an image by calling value(channel, y, x).
template <class Value>
Activation make_image(int64_t channels, int64_t height, int64_t width, Value value) {
  Activation image{{channels, height, width}, {}};
  for (int64_t i = 0; i < channels * height * width; ++i) {
    image.values.push_back(value(i / width / height, i / width % height, i % width));
  }
  return image;
}

double pixel(const Activation& image, int64_t channel, int64_t y, int64_t x) {
  if (y < 0 || x < 0 || y >= image.shape[1] || x >= image.shape[2]) return 0;
  return image.values[(channel * image.shape[1] + y) * image.shape[2] + x];
}

}  // namespace

Layer conv_layer(const std::string& name, const ConvSettings& settings) {
  return {[=](Graph& graph, ValueId input) { return conv2d(graph, input, name, settings); },
          [=](const Activation& in, const Weights& weights, const Draws& /*draws*/) {
            const std::vector<double>& filters = weights.at(name + ".weight");
            const std::vector<double>& bias = weights.at(name + ".bias");
            const int64_t tall = settings.kernel_height;
            const int64_t wide = settings.kernel_width;
            const int64_t stride = settings.stride;
            return make_image(settings.outputs,
                              (in.shape[1] + settings.pad_height * int64_t{2} - tall) / stride + 1,
                              (in.shape[2] + settings.pad_width * int64_t{2} - wide) / stride + 1,
                              [&](int64_t out, int64_t y, int64_t x) {
                                double sum = bias[out];
                                const double* filter = &filters[out * in.shape[0] * tall * wide];
                                for (int64_t c = 0; c < in.shape[0]; ++c) {
                                  for (int64_t i = 0; i < tall; ++i) {
                                    for (int64_t j = 0; j < wide; ++j) {
                                      sum += *filter++ * pixel(in, c, y * stride + i - settings.pad_height,
                                                               x * stride + j - settings.pad_width);
                                    }
                                  }
                                }
                                return sum;
                              });
          }};
}

Layer linear_layer(const std::string& name, int outputs) {
  return {[=](Graph& graph, ValueId input) { return linear(graph, input, name, outputs); },
          [=](const Activation& in, const Weights& weights, const Draws& /*draws*/) {
            Activation out{{outputs}, weights.at(name + ".bias")};
            const double* weight = weights.at(name + ".weight").data();
            for (double& sum : out.values) {
              for (const double value : in.values) sum += *weight++ * value;
            }
            return out;
          }};
}

Layer pool_layer(int size) {
  return {[=](Graph& graph, ValueId input) { return max_pool2d(graph, input, size); },
          [=](const Activation& in, const Weights& /*weights*/, const Draws& /*draws*/) {
            return make_image(
                in.shape[0], in.shape[1] / size, in.shape[2] / size, [&](int64_t c, int64_t y, int64_t x) {
                  double best = -HUGE_VAL;
                  for (int i = 0; i < size * size; ++i) {
                    best = std::max(best, pixel(in, c, y * size + i / size, x * size + i % size));
                  }
                  return best;
                });
          }};
}

Layer relu_layer() {
  return {relu, [](Activation in, const Weights& /*weights*/, const Draws& /*draws*/) {
            for (double& value : in.values) value = std::max(value, 0.0);
            return in;
          }};
}

Layer flatten_layer() {
  return {flatten, [](const Activation& in, const Weights& /*weights*/, const Draws& /*draws*/) {
            return Activation{{std::ssize(in.values)}, in.values};
          }};
}

Layer dropout_layer(float rate) {
  return {[=](Graph& graph, ValueId input) { return dropout(graph, input, rate); },
          [=](Activation in, const Weights& /*weights*/, const Draws& draws) {
            if (!draws.training) return in;
            const int64_t count = std::ssize(in.values);
            const int64_t pixels = count / in.shape[0];
            for (int64_t i = 0; i < count; ++i) {
              // Draws are numbered through the batch, channels last.
              const int64_t number = draws.row * count + i % pixels * in.shape[0] + i / pixels;
              const uint32_t draw =
                  random_block(draws.key, number / 4, draws.step, draws.site, 0).words[number % 4];
              in.values[i] *= draw * 0x1p-32 < rate ? 0 : 1 / (1.0 - rate);
            }
            return in;
          },
          true};
}

Graph Network::graph() const {
  Graph result(input);
  for (const Layer& layer : layers) layer.add(result, result.output());
  return result;
}

std::vector<double> Network::logits(Activation example, const Weights& weights, Draws draws) const {
  for (const Layer& layer : layers) {
    example = layer.apply(example, weights, draws);
    draws.site += layer.is_dropout ? 1 : 0;
  }
  return example.values;
}

double cross_entropy(const std::vector<double>& logits, int label) {
  double total = 0;
  for (const double logit : logits) total += std::exp(logit - logits[label]);
  return std::log(total);
}

}  // namespace covey::testing
