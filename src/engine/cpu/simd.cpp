#include "engine/cpu/simd.h"

#include <cstdlib>

#include "base/error.h"
#include "base/text.h"

namespace covey::cpu {

#ifdef __x86_64__
extern const Simd kAvx512;
extern const Simd kAvx2;
extern const Simd kSse2;
#else
extern const Simd kNeon;
#endif

std::vector<const Simd*> supported_simd() {
#ifdef __x86_64__
  std::vector<const Simd*> found;
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq")) found.push_back(&kAvx512);
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) found.push_back(&kAvx2);
  found.push_back(&kSse2);
  return found;
#else
  return {&kNeon};
#endif
}

const Simd& chosen_simd() {
  const char* wanted = std::getenv("COVEY_SIMD");
  std::vector<std::string> names;
  for (const Simd* simd : supported_simd()) {
    if (wanted == nullptr || *wanted == '\0' || std::string_view(wanted) == simd->name) return *simd;
    names.emplace_back(simd->name);
  }
  throw bad_input(
      fmt::format("COVEY_SIMD: this processor runs {}, not {}", join(names, " or "), in_quotes(wanted)),
      "unset the variable to use the best");
}

}  // namespace covey::cpu
