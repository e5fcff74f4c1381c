#pragma once

#include <memory>

#include "engine/cpu/simd.h"
#include "engine/device.h"

namespace covey::cpu {

std::unique_ptr<Device> open_device(const Simd& simd = chosen_simd());

}  // namespace covey::cpu
