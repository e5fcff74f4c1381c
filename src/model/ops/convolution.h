// The op behind convolutions and dense layers, which are convolutions of one tap.
#pragma once

#include "model/emitter.h"
#include "model/ops.h"

namespace covey {

// Its parameters are the weight, kept as [tap][input channel of a group][output channel], and the bias.
struct Convolution final : Op {
  Windows windows;  // over all the input's channels
  int outputs = 0;
  int groups = 1;
  bool is_transposed = false;  // then the two directions change places, and the members describe the way back

  void forward(Emitter& out) const override;
  void backward(Emitter& out) const override;

 private:
  int group_inputs() const { return windows.channels / groups; }
  int group_outputs() const { return outputs / groups; }
  Extent input_pixels() const {
    return per_row(windows.images.size * windows.down.inputs * windows.across.inputs);
  }
  Extent output_pixels() const {
    return per_row(windows.images.size * windows.down.outputs * windows.across.outputs);
  }
  bool is_pointwise() const;

  // The same op without the taps that only ever lie on padding, as most do on the smallest images.
  Convolution trimmed() const;
  void emit_output(Emitter& out, Ref input, Ref target) const;
  void emit_input_gradients(Emitter& out, Ref gradient, Ref target) const;
  void emit_weight_gradient(Emitter& out, Ref input, Ref gradient) const;

  Operand input_patches(Ref input) const;
  Operand gradient_patches(Ref gradient) const;
  void emit_input_gradient(Emitter& out, Ref gradient, Ref weights, Ref target) const;

  int first_weight_ = 0;  // of the taps that are left
};

// Checks the bias, and settles the layouts of both tensors.
void claim_weights(Graph& graph, const LayerWeights& layer, const Layout& weight_layout, int64_t outputs);

}  // namespace covey
