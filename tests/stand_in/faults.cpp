#include "stand_in/faults.h"

#include <cstdlib>

#include "engine/cuda/kernels/product_arguments.h"

namespace covey::stand_in {
namespace {

void spoil_product(const std::string& kernel, cuda::MatMulArguments& arguments) {
  MatMul& op = arguments.op;
  const bool is_slab = kernel.starts_with("slab_");
  if (fault() == "pooled_slab" && is_slab && op.pooling.of == Pooling::Of::Output) op.epilogue.bias = {};
  if (fault() == "pooled_gradient" && op.pooling.of == Pooling::Of::Right && kernel.starts_with("matmul_"))
    op.epilogue.descend = false;
  if (fault() == "pooled_patches" && op.pooling.of == Pooling::Of::Left)
    op.pooling.across.windows = Divisor(1);
  if (fault() == "product_dropout") ++op.epilogue.dropout.ordinal;
  if (fault() == "bias_sums") arguments.sums_epilogue.descend = false;
  if (fault() == "tickets") arguments.tickets = nullptr;
  // The last column of the output alone, and only in a product too large for the self-check.
  if (fault() == "tile_edge" && op.k.size > 700 && op.k.per == Extent::Per::Once && !arguments.wide_out)
    --op.n.size;
  if (fault() == "overrun" && op.scope == MatMul::Scope::Wave) ++op.m.size;
}

}  // namespace

std::string_view fault() {
  const char* name = std::getenv("COVEY_STAND_IN_FAULT");
  return name == nullptr ? "" : name;
}

bool spoil(const std::string& kernel, void* argument) {
  if (fault().empty()) return true;
  if (kernel.starts_with("matmul_") || kernel.starts_with("slab_") || kernel.starts_with("first_")) {
    spoil_product(kernel, *static_cast<cuda::MatMulArguments*>(argument));
  } else if (fault() == "dropout_gate" && kernel == "pointwise") {
    Pointwise& op = static_cast<cuda::Arguments<Pointwise>*>(argument)->op;
    if (op.function == Pointwise::Function::Dropout) op.other = {};
  } else if (fault() == "lone_sum" && kernel == "column_sums") {
    static_cast<cuda::MatMulArguments*>(argument)->op.k = {0};
  } else if (fault() == "joined_sums" && kernel == "short_sums") {
    static_cast<cuda::ShortSumArguments*>(argument)->sums[1].rows = {0};
  } else if (fault().starts_with("image_stage:") && kernel == "image_stages") {
    for (auto& stage : static_cast<cuda::ImageStageArguments*>(argument)->stages) {
      if (fault() == "image_stage:" + std::to_string(stage.kind)) stage.kind = -1;
    }
  }
  return fault() != "skip:" + kernel;
}

}  // namespace covey::stand_in
