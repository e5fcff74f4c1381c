#include "support/reference_network.h"

#include <algorithm>
#include <cmath>

namespace covey::testing {
namespace {

// Fills as many images as `like` has, by calling value(image, channel, y, x).
template <class Value>
Activation make_images(const Activation& like, int64_t channels, int64_t height, int64_t width, Value value) {
  Activation images{like.shape, {}};
  std::ranges::copy(Shape{channels, height, width}, images.shape.end() - 3);
  for (int64_t i = 0, count = element_count(images.shape); i < count; ++i) {
    const int64_t plane = i / width / height;
    images.values.push_back(value(plane / channels, plane % channels, i / width % height, i % width));
  }
  return images;
}

struct Images {
  const std::vector<double>& values;
  int64_t channels;
  int64_t height;
  int64_t width;

  explicit Images(const Activation& in)
      : values(in.values), channels(in.shape.end()[-3]), height(in.shape.end()[-2]), width(in.shape.back()) {}

  double at(int64_t image, int64_t channel, int64_t y, int64_t x) const {
    if (y < 0 || x < 0 || y >= height || x >= width) return 0;
    return values[((image * channels + channel) * height + y) * width + x];
  }
};

int64_t positions(int64_t size, const Sliding& sliding) {
  return (size + 2 * sliding.pad - (sliding.kernel - 1) * sliding.dilation - 1) / sliding.stride + 1;
}

ParameterId find_or_add(Graph& graph, const Parameter& parameter) {
  const auto found = std::ranges::find(graph.parameters(), parameter.name, &Parameter::name);
  return found == graph.parameters().end() ? graph.add_parameter(parameter)
                                           : static_cast<ParameterId>(found - graph.parameters().begin());
}

}  // namespace

Layer sliding_conv_layer(const std::string& name, int outputs, const Sliding& down, const Sliding& across,
                         int groups) {
  const auto add = [=](Graph& graph, ValueId input) {
    const Shape filters{outputs, graph.value(input).shape.end()[-3] / groups, down.kernel, across.kernel};
    const auto parameter = [&](const char* suffix, const Shape& shape, Parameter::Start start) {
      return find_or_add(graph, {.name = name + suffix,
                                 .shape = shape,
                                 .start = start,
                                 .fan_in = element_count(filters) / outputs});
    };
    const LayerWeights layer{parameter(".weight", filters, Parameter::Start::Weight),
                             parameter(".bias", {outputs}, Parameter::Start::Bias)};
    return convolve(graph, input, layer, down, across, groups);
  };
  const auto apply = [=](const Activation& in, const Weights& weights, const Draws& /*draws*/) {
    const std::vector<double>& filters = weights.at(name + ".weight");
    const std::vector<double>& bias = weights.at(name + ".bias");
    const Images images(in);
    const int64_t inputs = images.channels / groups;
    const auto output = [&](int64_t image, int64_t out, int64_t y, int64_t x) {
      double sum = bias[out];
      const double* filter = &filters[out * inputs * down.kernel * across.kernel];
      const int64_t first = out / (outputs / groups) * inputs;
      for (int64_t c = first; c < first + inputs; ++c) {
        for (int64_t i = 0; i < down.kernel; ++i) {
          for (int64_t j = 0; j < across.kernel; ++j) {
            sum += *filter++ * images.at(image, c, y * down.stride + i * down.dilation - down.pad,
                                         x * across.stride + j * across.dilation - across.pad);
          }
        }
      }
      return sum;
    };
    return make_images(in, outputs, positions(images.height, down), positions(images.width, across), output);
  };
  return {add, apply};
}

Layer conv_layer(const std::string& name, const ConvSettings& settings) {
  Layer layer = sliding_conv_layer(
      name, settings.outputs, {settings.kernel_height, settings.pad_height, settings.stride},
      {settings.kernel_width, settings.pad_width, settings.stride}, settings.groups);
  layer.add = [=](Graph& graph, ValueId input) { return conv2d(graph, input, name, settings); };
  return layer;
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
  return pool_layer(size, size);
}

Layer pool_layer(int tall, int wide) {
  return {[=](Graph& graph, ValueId input) {
            return max_pool(graph, input, {tall, 0, tall}, {wide, 0, wide});
          },
          [=](const Activation& in, const Weights& /*weights*/, const Draws& /*draws*/) {
            const Images images(in);
            const auto largest = [&](int64_t image, int64_t c, int64_t y, int64_t x) {
              double best = -HUGE_VAL;
              for (int i = 0; i < tall * wide; ++i) {
                best = std::max(best, images.at(image, c, y * tall + i / wide, x * wide + i % wide));
              }
              return best;
            };
            return make_images(in, images.channels, images.height / tall, images.width / wide, largest);
          }};
}

Layer reshape_layer(const Shape& shape) {
  return {[=](Graph& graph, ValueId input) { return reshape(graph, input, shape); },
          [=](const Activation& in, const Weights& /*weights*/, const Draws& /*draws*/) {
            return Activation{shape, in.values};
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
