#pragma once

#include <memory>

#include "engine/cpu/simd.h"
#include "engine/device.h"
#include "engine/precision.h"

namespace covey::cpu {

// In bf16 or TF32, factors are rounded as a GPU rounds them. That shows what it does to a model, and is no
// faster.
std::unique_ptr<Device> open_device(Precision precision = Precision::Fp32, const Simd& simd = chosen_simd(),
                                    const Switches& switches = {});

// Whether the plan, which is for the CPU, has a convolution that rounds otherwise than a plain product.
bool trains_by_winograd(const Plan& plan);

// Runs one instruction for every client that a launch covers, each in scratch memory of its own. All the
// pointers are into the host's memory.
void run_as_on_gpu(const Instruction& instruction, const Coverage& coverage, Precision precision);

// With this many threads. The bytes are those of a stream that stays in each core's nearest cache.
PeakRates measure_peak_rates(int threads);

}  // namespace covey::cpu
