// The ops that a graph is built from. Each function adds what it needs and returns its output, or throws bad
// input if the shapes do not fit. Images are [channels, height, width], with or without a count before them.
#pragma once

#include <array>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "model/graph.h"
#include "model/instructions/pointwise.h"
#include "model/instructions/recurrence.h"
#include "model/instructions/windows.h"

namespace covey {

// The op tests walk this table, and fail for an entry that has no cases.
// clang-format off
constexpr auto kOpKinds = std::to_array<std::string_view>({
    "add", "all_examples", "arrange", "attention", "average_pool", "broadcast", "by_mode", "concatenate",
    "contract", "conv", "crop", "curve", "depthwise_conv", "draw", "dropout", "embedding", "expand", "fetch",
    "label_loss", "linear", "max_pool", "multiply", "norm", "pad", "pair", "parameter", "recurrence", "relu",
    "resample", "slice", "softmax", "sum", "sum_examples", "take", "transposed_conv", "transposed_linear",
    "view"});
// clang-format on

// Throws bad input, saying what does not fit, unless `fits`.
void require_fit(bool fits, const std::string& problem);

// Views, which move nothing if the layout can express them.
ValueId reshape(Graph& graph, ValueId input, const Shape& shape);
ValueId permute(Graph& graph, ValueId input, const std::vector<int>& order);
ValueId detach(Graph& graph, ValueId input);

// The same tensor, copied if need be: into this layout, or into one with a stride for each axis.
ValueId arrange(Graph& graph, ValueId input, const Layout& layout);
ValueId with_strides(Graph& graph, ValueId input);

// The parameter as a shared value, so that any op can take it.
ValueId parameter_value(Graph& graph, ParameterId parameter);
ValueId constant(Graph& graph, const Shape& shape, std::vector<float> values);
ValueId filled(Graph& graph, const Shape& shape, float value);

// From a shared value to a copy for each example, and from such values to their shared sum.
ValueId for_each_example(Graph& graph, ValueId input);
ValueId sum_examples(Graph& graph, ValueId input, bool mean);
ValueId batch_size(Graph& graph, const Shape& ones);

// The examples' values, each of shape [1, ...], as one shared value of so many rows. Those beyond the batch
// repeat the first, and must get no gradient.
ValueId all_examples(Graph& graph, ValueId input, int rows);

// One value in training, and the other in evaluation. What only the other needs is not computed.
ValueId by_mode(Graph& graph, ValueId training, ValueId evaluation);

// Part of each example's row of targets, or with `Fetch::kClass`, its class.
ValueId fetch(Graph& graph, int first, const Shape& shape);
ValueId draw(Graph& graph, const Shape& shape, bool is_normal);

ValueId slice(Graph& graph, ValueId input, int axis, int64_t first, int64_t count, int64_t step = 1);
ValueId concatenate(Graph& graph, const std::vector<ValueId>& inputs, int axis);
ValueId pad(Graph& graph, ValueId input, const Shape& before, const Shape& after, float value);

// Shapes must be of one rank. Axes of size 1 are repeated, and summed axes are left with size 1.
ValueId add(Graph& graph, ValueId left, ValueId right, float right_factor = 1);
ValueId multiply(Graph& graph, ValueId left, ValueId right);
ValueId expand(Graph& graph, ValueId input, const Shape& shape);
ValueId sum(Graph& graph, ValueId input, const std::vector<int>& axes, bool mean);

ValueId pair(Graph& graph, Pairing pairing, ValueId left, ValueId right);
ValueId where(Graph& graph, ValueId condition, ValueId chosen, ValueId otherwise);
ValueId contract(Graph& graph, ValueId left, ValueId right,
                 const std::vector<int>& axes);          // sums their product
ValueId largest(Graph& graph, ValueId input, int axis);  // the first of equal values gets the gradient

// One term of an output that is a fixed weighted sum of the inputs along an axis.
struct ResampleTerm {
  int64_t output = 0;
  int64_t input = 0;
  float weight = 1;
};

ValueId resample(Graph& graph, ValueId input, int axis, int64_t outputs, std::vector<ResampleTerm> terms);
ValueId cumulative_sum(Graph& graph, ValueId input, int axis);

// Each output is the input that `source` gives for it.
ValueId reorder(Graph& graph, ValueId input, int axis, int64_t outputs,
                const std::function<int64_t(int64_t)>& source);
ValueId flip(Graph& graph, ValueId input, int axis);

struct Interpolation {
  enum class Kind { Nearest, NearestExact, Linear, Cubic };

  Kind kind = Kind::Nearest;
  double step = 1;  // the distance between outputs, in inputs
  bool aligns_corners = false;
};

ValueId interpolate(Graph& graph, ValueId input, int axis, int64_t outputs, const Interpolation& how);

// `indices` has the input's shape, except on the axis.
ValueId take(Graph& graph, ValueId input, int axis, ValueId indices);

ValueId relu(Graph& graph, ValueId input);
ValueId apply(Graph& graph, ValueId input, const Curve& curve);
ValueId mish(Graph& graph, ValueId input);
ValueId selu(Graph& graph, ValueId input);
ValueId prelu(Graph& graph, ValueId input, ValueId slopes);  // which broadcast
ValueId dropout(Graph& graph, ValueId input, float rate);
ValueId softmax(Graph& graph, ValueId input, int axis, bool logarithm);

// How a window moves along one axis.
struct Sliding {
  int64_t kernel = 1;
  int64_t pad = 0;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t extra_pad = 0;   // at the far end only
  bool rounds_up = false;  // PyTorch's ceil_mode
};

// Along the last axis.
ValueId linear(Graph& graph, ValueId input, const LayerWeights& layer);
ValueId transposed_linear(Graph& graph, ValueId input,
                          const LayerWeights& layer);  // weights [inputs, outputs]
ValueId convolve(Graph& graph, ValueId input, const LayerWeights& layer, const Sliding& down,
                 const Sliding& across, int64_t groups);

// The reverse of a convolution, whose input would have been `outputs`: [channels, height, width]. It adds no
// bias.
ValueId convolve_transposed(Graph& graph, ValueId input, ParameterId weight, const Sliding& down,
                            const Sliding& across, int64_t groups, const Shape& outputs);

// The same two on [count, channels, depth, height, width].
using Slidings = std::array<Sliding, 3>;
ValueId convolve_volumes(Graph& graph, ValueId input, const LayerWeights& layer, const Slidings& slidings,
                         int64_t groups);
ValueId convolve_volumes_transposed(Graph& graph, ValueId input, ParameterId weight, const Slidings& slidings,
                                    int64_t groups, const Shape& outputs);

ValueId embedding(Graph& graph, ValueId indices, ParameterId table, int64_t padding);

ValueId max_pool(Graph& graph, ValueId input, const Sliding& down, const Sliding& across);
ValueId average_pool(Graph& graph, ValueId input, const Sliding& down, const Sliding& across,
                     const Averaging& averaging);
ValueId adaptive_average_pool(Graph& graph, ValueId input, int64_t height, int64_t width);
ValueId adaptive_max_pool(Graph& graph, ValueId input, int64_t height, int64_t width);

// Every pool of volumes is one of their slices, and then one in depth. `pool` takes images, and whether their
// rows are the slices.
ValueId pool_volumes(Graph& graph, ValueId input, const std::function<ValueId(ValueId, bool)>& pool);

struct AttentionSettings {
  float scale = 1;
  bool is_causal = false;
  float dropout = 0;
  std::optional<ValueId> mask = {};  // [heads, queries, keys], any of which may be 1
  bool mask_is_boolean = false;
};

// Each is [heads, positions, channels].
ValueId attend(Graph& graph, ValueId query, ValueId key, ValueId value, const AttentionSettings& settings);

// One direction of one layer, with PyTorch's weights.
struct RecurrentLayer {
  Cell cell = Cell::Lstm;
  LayerWeights of_input = {};
  LayerWeights of_state = {};
  bool is_reversed = false;
};

// From [positions, features] and the first state to the state at each position. A state is the hidden values,
// followed in an LSTM by the cell's.
ValueId recur(Graph& graph, ValueId input, ValueId initial, const RecurrentLayer& layer);

struct NormSettings {
  LayerWeights layer = {};
  float epsilon = 0;
  float least_deviation = 0;

  // BatchNorm's. The statistics are optional; evaluation uses them, and so does training if they are `fixed`.
  ParameterId running_mean = kNoParameter;
  ParameterId running_variance = kNoParameter;
  float momentum = 0;
  bool fixed = false;
  bool keeps_biased_variance = false;  // as Keras does
};

// These two take [count, channels, ...].
ValueId batch_norm(Graph& graph, ValueId input, const NormSettings& settings);
ValueId group_norm(Graph& graph, ValueId input, int64_t groups, const NormSettings& settings);
ValueId layer_norm(Graph& graph, ValueId input, const Shape& last_axes, const NormSettings& settings);

// To mean 0 and deviation 1. As in TensorFlow, the deviation counts as at least 1 / sqrt(size).
ValueId standardize(Graph& graph, ValueId input);

struct CropSettings {
  int64_t height = 0;
  int64_t width = 0;
  bool random = false;  // in training; else the centre
  int64_t pad = 0;
  bool flips = false;  // in training
  float fill = 0;      // of the padding, before the data's mean and std
};

// Of the graph's input.
ValueId crop(Graph& graph, const CropSettings& settings);

}  // namespace covey
