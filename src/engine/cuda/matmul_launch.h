// The ways that a GPU can compute a product, and the choice among them. No device is needed.
#pragma once

#include "engine/cuda/product_kernels.h"
#include "engine/cuda/target.h"
#include "gpu/stream.h"

namespace covey::cuda {

// Whether a bound Ref starts on 16 bytes for every client.
bool aligned_to_four(const Ref& ref);

struct ProductLaunch {
  const ProductKernel* kernel = nullptr;
  MatMulArguments arguments;  // all but `partials` and `tickets`
  KernelFit fit = {};
  int resident = 0;
  gpu::Grid grid = {};
  bool adds_apart = false;
  double cycles = 0;  // estimated

  KernelChoice choice() const { return {kernel->name, arguments.parts, adds_apart}; }
  int64_t partial_units() const;
};

// A product, perhaps with the sums of its right operand's columns, which some kernels take too.
struct Product {
  const MatMul& op;
  const MatMul* sums = nullptr;
};

MatMulArguments arguments_of(const MatMul& op, const Coverage& coverage, const Target& target);

// All that the switches allow, or those of them that they prefer. Throws bad input if there is none.
std::vector<ProductLaunch> candidate_launches(const Product& product, const Coverage& coverage,
                                              const Target& target);

// The one that the tuning names, or else the best by estimate.
ProductLaunch choose_launch(const Product& product, const Coverage& coverage, const Target& target);

// What a product's time depends on, other than how many clients it covers.
std::string signature_of(const MatMul& op, const Coverage& coverage, Precision precision);

}  // namespace covey::cuda
