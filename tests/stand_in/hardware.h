// The host version of engine/cuda/kernels/hardware.cuh.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string>

#include "stand_in/block.h"

namespace covey::stand_in {

struct Kernel {
  void (*run)(const void* argument) = nullptr;
  size_t argument_bytes = 0;
  int most_threads = 0;
  int most_blocks = 0;               // on a multiprocessor, by its registers
  int most_shared_bytes = 48 << 10;  // until the host asks for more
};

std::map<std::string, Kernel>& kernels();

template <class Argument, void (*kBody)(const Argument&)>
bool add_kernel(const char* name, int threads, int blocks) {
  static_assert(std::is_trivially_copyable_v<Argument> && sizeof(Argument) <= 4096);
  kernels()[name] = {[](const void* argument) { kBody(*static_cast<const Argument*>(argument)); },
                     sizeof(Argument), threads, blocks};
  return true;
}

// Set by COVEY_STAND_IN_FAULT=mma, to show that a card which computes wrongly is caught.
bool tensor_cores_are_faulty();

}  // namespace covey::stand_in

#define COVEY_DEVICE inline
#define COVEY_UNROLL
#define COVEY_UNROLL_TWICE
#define COVEY_UNROLL_FOUR
#define COVEY_TENSOR_CORES 1

// NOLINTBEGIN(bugprone-macro-parentheses): these are declarations
#define COVEY_KERNEL(name, Arguments, threads, blocks)                                                     \
  static void name(const Arguments& args);                                                                 \
  static const bool name##_added = ::covey::stand_in::add_kernel<Arguments, name>(#name, threads, blocks); \
  static void name(const Arguments& args)
// NOLINTEND(bugprone-macro-parentheses)

namespace covey::cuda::hw {

using stand_in::barrier;
using stand_in::commit_copies;
using stand_in::load_matrices;
using stand_in::shared_memory;

inline int thread() {
  return stand_in::thread_index();
}
inline int block_x() {
  return stand_in::block_place().x;
}
inline int block_y() {
  return stand_in::block_place().y;
}
inline int block_z() {
  return stand_in::block_place().z;
}
inline int blocks_x() {
  return stand_in::block_place().blocks_x;
}

template <class T>
T shuffle_xor(T value, int bits) {
  return std::bit_cast<T>(stand_in::shuffle_xor(std::bit_cast<uint32_t>(value), bits));
}

inline void atomic_max(uint32_t* target, uint32_t value) {
  *target = value > *target ? value : *target;
}
inline bool take_ticket(uint32_t* ticket, uint32_t count) {
  if (*ticket >= count) stand_in::violation("a ticket must be 0 when its launch starts");
  *ticket = (*ticket + 1) % count;
  return *ticket == 0;
}
// Blocks run one at a time.
inline void fence() {}
template <int kCount>
void load_from_others(float (&values)[kCount], const float* source) {
  if (std::bit_cast<uintptr_t>(source) % sizeof values != 0)
    stand_in::violation("a load must be aligned to its size");
  std::copy_n(source, kCount, values);
}
inline uint32_t bits_of(float value) {
  return std::bit_cast<uint32_t>(value);
}
inline float from_bits(uint32_t bits) {
  return std::bit_cast<float>(bits);
}

template <int kBytes>
void copy_async(float* target, const float* source, int present) {
  static_assert(kBytes == 4 || kBytes == 8 || kBytes == 16);
  stand_in::copy_async(target, source, kBytes, present);
}

template <int kPending>
void wait_for_copies() {
  stand_in::wait_for_copies(kPending);
}

// To nearest, with ties away from zero, once the tensor cores have dropped the low bits.
inline uint32_t to_tf32(float value) {
  return bits_of(value) + (std::isnan(value) ? 0 : 0x1000);
}

// To nearest, with ties to even.
inline uint32_t to_bf16_pair(float low, float high) {
  const auto rounded = [](float value) {
    return std::isnan(value) ? 0x7fffU : (bits_of(value) + 0x7fff + (bits_of(value) >> 16 & 1)) >> 16;
  };
  return rounded(high) << 16 | rounded(low);
}

inline void multiply(stand_in::Factors type, float (&sums)[4], const uint32_t (&a)[4],
                     const uint32_t (&b)[2]) {
  const uint32_t swapped[2] = {b[1], b[0]};
  stand_in::mma(type, sums, a, stand_in::tensor_cores_are_faulty() ? swapped : b);
}
inline void mma_tf32(float (&sums)[4], const uint32_t (&a)[4], const uint32_t (&b)[2]) {
  multiply(stand_in::Factors::Tf32, sums, a, b);
}
inline void mma_bf16(float (&sums)[4], const uint32_t (&a)[4], const uint32_t (&b)[2]) {
  multiply(stand_in::Factors::Bf16, sums, a, b);
}

}  // namespace covey::cuda::hw
