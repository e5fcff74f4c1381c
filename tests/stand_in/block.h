// Runs one block of a kernel on the host, with a fiber for each thread.
//
// It is strict where a GPU may be: shared memory starts as NaN, an asynchronous copy poisons its target
// until it is waited for, warps run in a changing order and each as far ahead as barriers let it, and a
// barrier or warp-wide call that some thread misses stops the process.
#pragma once

#include <cstdint>
#include <functional>

namespace covey::stand_in {

struct BlockPlace {
  int x = 0;
  int y = 0;
  int z = 0;
  int blocks_x = 0;
};

enum class Factors { Tf32, Bf16 };

void run_block(const BlockPlace& place, int threads, int shared_bytes, const std::function<void()>& kernel);

// Reports a broken rule and aborts.
[[noreturn]] void violation(const char* rule);

// The rest is for the running thread.
const BlockPlace& block_place();
int thread_index();
void* shared_memory();
void barrier();
uint32_t shuffle_xor(uint32_t value, int bits);
void load_matrices(float* values, const float* row);
void mma(Factors type, float* sums, const uint32_t* a, const uint32_t* b);
void copy_async(void* target, const void* source, int bytes, int present);
void commit_copies();
void wait_for_copies(int pending_groups);

}  // namespace covey::stand_in
