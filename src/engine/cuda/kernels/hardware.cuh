// All that the kernels ask of the hardware. The tests compile the same kernels against a host version of
// this header, so they must use no other CUDA built-in.
#pragma once

#include <cstdint>

#define COVEY_DEVICE __device__ __forceinline__

// Declares a kernel. `blocks` is how many should fit on a multiprocessor, which limits its registers.
#define COVEY_KERNEL(name, Arguments, threads, blocks) \
  extern "C" __global__ void __launch_bounds__(threads, blocks) name(const __grid_constant__ Arguments args)

#define COVEY_UNROLL _Pragma("unroll")
#define COVEY_UNROLL_TWICE _Pragma("unroll 2")
#define COVEY_UNROLL_FOUR _Pragma("unroll 4")

#if __CUDA_ARCH__ >= 800
#define COVEY_TENSOR_CORES 1
#else
#define COVEY_TENSOR_CORES 0
#endif

namespace covey::cuda::hw {

COVEY_DEVICE int thread() {
  return threadIdx.x;
}
COVEY_DEVICE int block_x() {
  return blockIdx.x;
}
COVEY_DEVICE int block_y() {
  return blockIdx.y;
}
COVEY_DEVICE int block_z() {
  return blockIdx.z;
}
COVEY_DEVICE int blocks_x() {
  return gridDim.x;
}

// The block's dynamic shared memory, aligned to 16 bytes.
COVEY_DEVICE void* shared_memory() {
  extern __shared__ __align__(16) unsigned char memory[];
  return memory;
}

// Every thread of the block must reach it.
COVEY_DEVICE void barrier() {
  __syncthreads();
}

// The value held by the lane whose number differs by these bits. All 32 lanes must call it.
template <class T>
COVEY_DEVICE T shuffle_xor(T value, int bits) {
  return __shfl_xor_sync(0xffffffffU, value, bits);
}

COVEY_DEVICE void atomic_max(uint32_t* target, uint32_t value) {
  atomicMax(target, value);
}
// Counts this block in. True for the last of `count`, which leaves the ticket at 0 for the next launch.
COVEY_DEVICE bool take_ticket(uint32_t* ticket, uint32_t count) {
  return atomicInc(ticket, count - 1) == count - 1;
}

// Other blocks see this thread's accesses before it ahead of those after it.
COVEY_DEVICE void fence() {
  __threadfence();
}

// Reads past the multiprocessor's own cache, which does not learn of what other blocks write.
template <int kCount>
COVEY_DEVICE void load_from_others(float (&values)[kCount], const float* source) {
  if constexpr (kCount == 4) {
    const float4 four = __ldcg(reinterpret_cast<const float4*>(source));
    values[0] = four.x;
    values[1] = four.y;
    values[2] = four.z;
    values[3] = four.w;
  } else {
    values[0] = __ldcg(source);
  }
}

COVEY_DEVICE uint32_t bits_of(float value) {
  return __float_as_uint(value);
}
COVEY_DEVICE float from_bits(uint32_t bits) {
  return __uint_as_float(bits);
}

// Starts copying `present` bytes from global to shared memory, and zeros for the rest of kBytes (4 or 16).
// Both addresses are aligned to kBytes. Before sm_80 the copy is done at once.
template <int kBytes>
COVEY_DEVICE void copy_async(float* target, const float* source, int present) {
#if __CUDA_ARCH__ >= 800
  const auto shared = static_cast<uint32_t>(__cvta_generic_to_shared(target));
  const size_t global = __cvta_generic_to_global(source);
  asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(shared), "l"(global), "n"(kBytes),
               "r"(present)
               : "memory");
#else
  if (kBytes == 16 && present == 16) {
    *reinterpret_cast<float4*>(target) = __ldg(reinterpret_cast<const float4*>(source));
  } else {
    COVEY_UNROLL
    for (int i = 0; i < kBytes / 4; ++i) target[i] = 4 * i < present ? __ldg(source + i) : 0;
  }
#endif
}

// Closes the group of this thread's copies begun since the last call.
COVEY_DEVICE void commit_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// Waits until at most the newest kPending groups of this thread's copies are unfinished.
template <int kPending>
COVEY_DEVICE void wait_for_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
#endif
}

// The warp loads four matrices of 8 rows by 4 floats from shared memory. Lane i gives the 16-byte aligned
// start of row i % 8 of matrix i / 8, and gets float i % 4 of row i / 4 of each. Only for tensor cores.
COVEY_DEVICE void load_matrices(float (&values)[4], const float* row) {
#if COVEY_TENSOR_CORES
  uint32_t bits[4];
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(bits[0]), "=r"(bits[1]), "=r"(bits[2]), "=r"(bits[3])
               : "r"(static_cast<uint32_t>(__cvta_generic_to_shared(row)))
               : "memory");
  COVEY_UNROLL
  for (int i = 0; i < 4; ++i) values[i] = from_bits(bits[i]);
#endif
}

#if COVEY_TENSOR_CORES
// Rounds to nearest. The tensor cores ignore the low 13 bits, which alone would shrink every product a
// little. The maximum keeps the GPU's NaN from wrapping round. cvt.rna does the same in up to four times as
// many instructions, with the moves that it needs.
COVEY_DEVICE uint32_t to_tf32(float value) {
  const uint32_t bits = bits_of(value);
  return max(static_cast<int>(bits + 0x1000), static_cast<int>(bits));
}

// The warp adds a 16x8 times an 8x8 matrix to a 16x8 one. With g = lane / 4 and t = lane % 4, a lane holds
//   a: (g, t), (g + 8, t), (g, t + 4), (g + 8, t + 4)                 as (row, k)
//   b: (t, g), (t + 4, g)                                             as (k, column)
//   sums: (g, 2t), (g, 2t + 1), (g + 8, 2t), (g + 8, 2t + 1)          as (row, column)
COVEY_DEVICE void mma_tf32(float (&sums)[4], const uint32_t (&a)[4], const uint32_t (&b)[2]) {
  asm volatile(
      "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, "
      "%1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

// Rounds each to nearest, with ties to even.
COVEY_DEVICE uint32_t to_bf16_pair(float low, float high) {
  uint32_t pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

// The same with 16 of k: a register holds k = 2t and 2t + 1 in place of t, and 2t + 8 and 2t + 9 for t + 4.
COVEY_DEVICE void mma_bf16(float (&sums)[4], const uint32_t (&a)[4], const uint32_t (&b)[2]) {
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
      "{%0, "
      "%1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}
#endif

}  // namespace covey::cuda::hw
