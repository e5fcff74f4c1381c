// How many bits of each factor a matrix product keeps. Its sums, and all else, are always float32.
#pragma once

#include <string_view>

namespace covey {

enum class Precision : int { Fp32, Tf32, Bf16 };

constexpr const char* name_of(Precision precision) {
  return precision == Precision::Fp32 ? "fp32" : precision == Precision::Tf32 ? "tf32" : "bf16";
}

// A job's `precision`, where `auto` means `automatic`.
constexpr Precision precision_named(std::string_view name, Precision automatic) {
  for (const Precision precision : {Precision::Fp32, Precision::Tf32, Precision::Bf16}) {
    if (name == name_of(precision)) return precision;
  }
  return automatic;
}

}  // namespace covey
