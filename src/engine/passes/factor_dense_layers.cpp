// Under SGD, a dense layer's weights after t steps are W = base(t) W0 + X' diag(age) G, where the rows of X
// and G are the inputs and output gradients that the client has seen, and `base` and `age` are scalars (see
// step_weights.h). So a client can keep X and G, and never W:
//
//   forward    x W  = base (x W0)  + ((x X') diag(age)) G
//   backward   g W' = base (g W0') + ((g G') diag(age)) X
//
// The products with W0 are shared by the cohort, and the sum of all its updates is one more product.
#include <algorithm>
#include <set>

#include "base/portable.h"
#include "engine/passes/passes.h"

namespace covey {
namespace {

constexpr Extent kPastRows{1, Extent::Per::PastRow};

// A buffer that is kept all round.
struct Kept {
  int id = 0;
  int width = 0;

  Ref in(Space space) const { return {space, id}; }
};

struct DenseLayer {
  ParameterId weight = 0;
  int offset = 0;  // of the matrix within it
  Kept inputs;
  Kept gradients;
  int label = kNoLayer;  // of its backward pass
};

// A product of plain matrices, with one row for each example.
bool is_dense(const MatMul& product, const Extent& rows) {
  return product.a.plain && product.b.plain && rows.per == Extent::Per::BatchRow && rows.size == 1;
}

// Those whose weights nothing but dense products touches.
std::vector<DenseLayer> find_dense_layers(Program& program) {
  std::vector<DenseLayer> layers;
  std::set<ParameterId> needed_whole;
  for (Instruction& instruction : program) {
    const auto* product = std::get_if<MatMul>(&instruction);
    const Ref* dense_use = nullptr;
    if (product != nullptr && product->epilogue.descend && is_dense(*product, product->k)) {
      layers.push_back({product->out.id,
                        product->out.offset,
                        {product->a.ref.id, product->m.size},
                        {product->b.ref.id, product->n.size},
                        instruction.layer});
      dense_use = &product->out;
    } else if (product != nullptr && is_dense(*product, product->m)) {
      dense_use = &product->b.ref;
    }
    for_each_ref(instruction, [&](const Ref& ref) {
      if (ref.space == Space::Local && &ref != dense_use) needed_whole.insert(ref.id);
    });
  }
  std::erase_if(layers, [&](const DenseLayer& layer) { return needed_whole.contains(layer.weight); });
  return layers;
}

bool pays(const DenseLayer& layer, int64_t rows) {
  return rows * (layer.inputs.width + layer.gradients.width) <=
         int64_t{layer.inputs.width} * layer.gradients.width;
}

// Appends the three products that stand in for one that read the client's weights.
void expand(const MatMul& product, int label, const DenseLayer& layer, Plan& plan, Program& program) {
  const bool forward = runs_along_channels(product.b.free);
  const Kept& alike = forward ? layer.inputs : layer.gradients;
  const Kept& other = forward ? layer.gradients : layer.inputs;

  MatMul shared = product;
  shared.b.ref.space = Space::Global;
  shared.epilogue = {};
  program.emplace_back(shared, label);

  const int overlap_width = round_up(plan.client_rows, 4);
  const Ref overlaps = plan.step.add_buffer(overlap_width);
  program.emplace_back(MatMul{.m = product.m,
                              .n = kPastRows,
                              .k = product.k,
                              .a = product.a,
                              .b = summed_along_rows(alike.in(Space::Past), alike.width),
                              .out = overlaps,
                              .out_stride = overlap_width,
                              .epilogue = {.scale_by_age = true}},
                       label);

  MatMul correction = product;
  correction.k = kPastRows;
  correction.a = summed_along_rows(overlaps, overlap_width);
  correction.b = summed_down_columns(other.in(Space::Past), other.width);
  correction.epilogue.addend = Epilogue::Addend::DecayedOutput;
  program.emplace_back(correction, label);
}

void rewrite_step(Plan& plan, const DenseLayer& layer) {
  const Ref weights{Space::Local, layer.weight};
  Program program;
  for (const Instruction& instruction : plan.step.instructions) {
    const auto* product = std::get_if<MatMul>(&instruction);
    if (product != nullptr && same_place(product->b.ref, weights)) {
      expand(*product, instruction.layer, layer, plan, program);
    } else if (product == nullptr || !same_place(product->out, weights)) {
      program.push_back(instruction);
    }
  }
  plan.step.instructions = std::move(program);
  plan.for_each_ref([&](Ref& ref) {
    const bool kept = ref.id == layer.inputs.id || ref.id == layer.gradients.id;
    if (ref.space == Space::Scratch && kept) ref.space = Space::Batch;
  });
}

void add_combining(Plan& plan, const DenseLayer& layer) {
  const auto& [weight, offset, inputs, gradients, label] = layer;
  plan.end.emplace_back(
      FindPeak{FindPeak::kKeptInput, inputs.in(Space::Past), {}, {inputs.width, kPastRows.per}}, label);
  plan.end.emplace_back(
      FindPeak{FindPeak::kKeptGradient, gradients.in(Space::Past), {}, {gradients.width, kPastRows.per}},
      label);

  const Kept weighted{plan.step.add_buffer(gradients.width).id, gradients.width};
  plan.combine.emplace_back(WeighHistory{inputs.in(Space::Past), gradients.in(Space::Past),
                                         weighted.in(Space::Past), inputs.width, gradients.width},
                            label);
  plan.combine.emplace_back(MatMul{.m = {inputs.width},
                                   .n = {gradients.width},
                                   .k = {1, Extent::Per::WaveRow},
                                   .a = summed_down_columns(inputs.in(Space::Wave), inputs.width),
                                   .b = summed_down_columns(weighted.in(Space::Wave), weighted.width),
                                   .out = {Space::Sum, weight, offset},
                                   .out_stride = gradients.width,
                                   .epilogue = {.addend = Epilogue::Addend::Output},
                                   .scope = MatMul::Scope::Wave},
                            label);
}

}  // namespace

std::vector<bool> factor_dense_layers(Plan& plan, const std::vector<Parameter>& parameters,
                                      std::optional<bool> force) {
  std::vector<bool> factored(parameters.size());
  for (const DenseLayer& layer : find_dense_layers(plan.step.instructions)) {
    if (parameters[layer.weight].is_personal || !force.value_or(pays(layer, plan.client_rows))) continue;
    rewrite_step(plan, layer);
    add_combining(plan, layer);
    factored[layer.weight] = true;
  }
  return factored;
}

}  // namespace covey
