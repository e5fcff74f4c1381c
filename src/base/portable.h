// Marks for code that the host compiler and nvcc both compile.
#pragma once

// Always inlined on the host too: a copy compiled for AVX-512 must never stand in for the plain one.
#ifdef __CUDACC__
#define COVEY_PORTABLE __host__ __device__ __forceinline__
#define COVEY_KEEP_LOOP
#define COVEY_WHOLE_LOOP _Pragma("unroll")
#else
#define COVEY_PORTABLE [[gnu::always_inline]] inline
// GCC would unroll a short loop before it could vectorise it.
#define COVEY_KEEP_LOOP _Pragma("GCC unroll 1")
#define COVEY_WHOLE_LOOP _Pragma("GCC unroll 16")
#endif

namespace covey {

template <class T>
COVEY_PORTABLE constexpr T smaller(T a, T b) {
  return b < a ? b : a;
}

template <class T>
COVEY_PORTABLE constexpr T larger(T a, T b) {
  return a < b ? b : a;
}

template <class T, class U>
COVEY_PORTABLE constexpr T ceil_div(T value, U divisor) {
  return static_cast<T>((value + divisor - 1) / divisor);
}

template <class T, class U>
COVEY_PORTABLE constexpr T round_up(T value, U multiple) {
  return static_cast<T>(ceil_div(value, multiple) * multiple);
}

}  // namespace covey
