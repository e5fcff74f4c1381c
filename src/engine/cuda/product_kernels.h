// The kernels that compute products, and which products each can take.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/cuda/kernels/product_arguments.h"

namespace covey::cuda {

struct ProductKernel {
  enum class Family { General, Slab, FirstLayer, Filters, FirstFilters, ColumnSums };

  std::string name;
  Family family;
  TileShape tile;
  bool tensor_cores;
  bool a_k_contiguous;
  bool b_k_contiguous;

  int threads() const { return family == Family::ColumnSums ? kThreads : kProductThreads; }
  bool takes_sums() const { return family == Family::Filters || family == Family::FirstFilters; }
};

const std::vector<ProductKernel>& product_kernels();

constexpr const char* kAddPartsKernel = "matmul_add_parts";

// All that a switch can name.
std::vector<std::string> switchable_kernels();

// Any kernel gives the right answer for any layout; the matching one copies 16 bytes at a time.
inline bool is_a_k_contiguous(const MatMul& op) {
  return runs_along_channels(op.a.summed);
}
inline bool is_b_k_contiguous(const MatMul& op) {
  return is_a_k_contiguous(op) && runs_along_channels(op.b.summed);
}

struct KernelFit {
  int shared_bytes = 0;
  int64_t slab_floats = 0;
};

// Empty if the kernel cannot compute the product. Otherwise it completes the arguments that are that kernel's
// own. `k` is the most that it can be.
std::optional<KernelFit> fit_kernel(const ProductKernel& kernel, int k, MatMulArguments& arguments);

}  // namespace covey::cuda
