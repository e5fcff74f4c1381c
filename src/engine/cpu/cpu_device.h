#pragma once

#include <memory>

#include "engine/cpu/simd.h"
#include "engine/device.h"
#include "engine/precision.h"

namespace covey::cpu {

// With bf16, factors are rounded as a GPU rounds them. That shows what it does to a model, and is no faster.
std::unique_ptr<Device> open_device(Precision precision = Precision::Fp32, const Simd& simd = chosen_simd());

}  // namespace covey::cpu
