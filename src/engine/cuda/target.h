// All that decides which kernels a GPU is given.
#pragma once

#include <functional>

#include "engine/cuda/tuning.h"
#include "engine/precision.h"
#include "engine/switches.h"

namespace covey::cuda {

// The room for cut products' parts is dealt out in units of this many floats and one ticket.
constexpr int kPartialUnitFloats = 64;

struct Target {
  Precision precision = Precision::Fp32;
  int multiprocessors = 1;
  bool copies_asynchronously = true;

  // How many blocks of a kernel fit on a multiprocessor, given their threads and shared bytes. 0 if none
  // does.
  std::function<int(const std::string&, int, int)> resident_blocks;

  Switches switches = {};
  Tuning tuning = {};

  float* partials = nullptr;
  uint32_t* tickets = nullptr;  // all 0 between launches

  // Products are cut only until they fill the GPU, which takes up to three quarters of this.
  int64_t partial_units() const { return int64_t{multiprocessors} * 768; }

  DeviceTraits traits() const { return {false, precision != Precision::Fp32, switches}; }
};

// For counting, where there is no driver to ask.
Target h100_target(Precision precision, const Switches& switches = {});

}  // namespace covey::cuda
