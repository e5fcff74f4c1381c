#include "stand_in/block.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <numeric>
#include <random>
#include <vector>

#include "stand_in/fiber.h"

namespace covey::stand_in {
namespace {

constexpr int kWarp = 32;
constexpr int kPoison = 0xff;  // four of these are a NaN

enum class State { Ready, AtBarrier, AtShuffle, AtLoad, AtTf32, AtBf16, Done };

struct Copy {
  void* target;
  const void* source;
  int bytes;
  int present;
  int group;
};

struct Thread {
  Fiber fiber;
  State state = State::Done;
  std::vector<Copy> copies;
  int groups_committed = 0;

  // What it brings to a warp-wide call.
  uint32_t value = 0;
  int bits = 0;
  float* results = nullptr;
  const float* row = nullptr;
  const uint32_t* a = nullptr;
  const uint32_t* b = nullptr;
};

struct Block {
  BlockPlace place;
  std::vector<std::unique_ptr<Thread>> threads;
  int running = 0;
  std::byte* shared = nullptr;
  int shared_bytes = 0;
  std::minstd_rand random{1};  // NOLINT(cert-msc32-c,cert-msc51-cpp): a failure should repeat
};

Block block;

Thread& current() {
  return *block.threads[block.running];
}

void suspend(State state) {
  current().state = state;
  current().fiber.yield();
}

// The tensor cores ignore the low 13 bits of a TF32 factor. A bf16 register has two, the first in its low
// half.
template <int kEach>
float factor_in(uint32_t bits, int index) {
  if (kEach == 1) return std::bit_cast<float>(bits & 0xffffe000U);
  return std::bit_cast<float>(index == 0 ? bits << 16 : bits & 0xffff0000U);
}

// The fragment layouts of mma.m16n8k8 with .tf32 operands and of m16n8k16 with .bf16, as the PTX manual gives
// them. A register holds kEach factors.
template <int kEach>
void multiply_fragments(const std::unique_ptr<Thread>* lanes) {
  float a[16][8 * kEach];
  float b[8 * kEach][8];
  for (int lane = 0; lane < kWarp; ++lane) {
    const int group = lane >> 2;
    for (int index = 0; index < kEach; ++index) {
      const int low = lane % 4 * kEach + index;
      const int high = low + 4 * kEach;
      for (int i = 0; i < 4; ++i) {
        a[i == 0 || i == 2 ? group : group + 8][i < 2 ? low : high] =
            factor_in<kEach>(lanes[lane]->a[i], index);
      }
      for (int i = 0; i < 2; ++i) b[i == 0 ? low : high][group] = factor_in<kEach>(lanes[lane]->b[i], index);
    }
  }
  float product[16][8] = {};
  for (int row = 0; row < 16; ++row) {
    for (int k = 0; k < 8 * kEach; ++k) {
      for (int column = 0; column < 8; ++column) product[row][column] += a[row][k] * b[k][column];
    }
  }
  for (int lane = 0; lane < kWarp; ++lane) {
    for (int i = 0; i < 4; ++i) {
      lanes[lane]->results[i] += product[i < 2 ? lane >> 2 : (lane >> 2) + 8][lane % 4 * 2 + (i & 1)];
    }
  }
}

// ldmatrix.x4, whose pairs of 16 bits are floats here.
void deal_matrices(const std::unique_ptr<Thread>* lanes) {
  for (int lane = 0; lane < kWarp; ++lane) {
    for (int matrix = 0; matrix < 4; ++matrix) {
      lanes[lane]->results[matrix] = lanes[8 * matrix + lane / 4]->row[lane % 4];
    }
  }
}

bool is_shared(const void* start, int bytes) {
  const auto* place = static_cast<const std::byte*>(start);
  return place >= block.shared && place + bytes <= block.shared + block.shared_bytes;
}

void exchange_values(const std::unique_ptr<Thread>* lanes) {
  std::array<uint32_t, kWarp> values{};
  for (int lane = 0; lane < kWarp; ++lane) values[lane] = lanes[lane]->value;
  for (int lane = 0; lane < kWarp; ++lane) lanes[lane]->value = values.at(lane ^ lanes[lane]->bits);
}

// Runs a warp until all its threads have ended or reached a barrier.
void run_warp(int first) {
  const std::unique_ptr<Thread>* lanes = &block.threads[first];
  while (true) {
    // An odd stride visits every lane.
    const unsigned order = block.random();
    for (unsigned turn = 0; turn < kWarp; ++turn) {
      block.running = first + static_cast<int>(((order >> 8) + turn * (order | 1)) % kWarp);
      if (current().state == State::Ready) current().fiber.resume();
    }
    const auto waiting = [&](State state) {
      return std::count_if(lanes, lanes + kWarp, [&](const auto& lane) { return lane->state == state; });
    };
    if (waiting(State::AtTf32) == kWarp) {
      multiply_fragments<1>(lanes);
    } else if (waiting(State::AtBf16) == kWarp) {
      multiply_fragments<2>(lanes);
    } else if (waiting(State::AtLoad) == kWarp) {
      deal_matrices(lanes);
    } else if (waiting(State::AtShuffle) == kWarp) {
      exchange_values(lanes);
    } else if (waiting(State::AtBarrier) + waiting(State::Done) == kWarp) {
      return;
    } else {
      violation("all 32 lanes must reach a warp-wide call");
    }
    for (int lane = 0; lane < kWarp; ++lane) lanes[lane]->state = State::Ready;
  }
}

}  // namespace

void violation(const char* rule) {
  (void)std::fprintf(stderr, "GPU stand-in: %s\n", rule);
  std::abort();
}

void run_block(const BlockPlace& place, int threads, int shared_bytes, const std::function<void()>& kernel) {
  if (threads % kWarp != 0) violation("blocks here are whole warps");
  // Of the exact size, so that AddressSanitizer sees any overrun.
  std::vector<std::byte> shared(shared_bytes, std::byte{kPoison});
  block.place = place;
  block.shared = shared.data();
  block.shared_bytes = shared_bytes;
  while (std::ssize(block.threads) < threads) block.threads.push_back(std::make_unique<Thread>());

  const std::function<void()> body = [&] {
    kernel();
    if (!current().copies.empty()) violation("a thread must wait for its copies before it ends");
    current().state = State::Done;
  };
  for (int index = 0; index < threads; ++index) {
    block.threads[index]->fiber.start(body);
    block.threads[index]->groups_committed = 0;
  }
  std::vector<int> warps(threads / kWarp);
  std::iota(warps.begin(), warps.end(), 0);
  for (int at_barrier = threads; at_barrier > 0;) {
    if (at_barrier != threads) violation("all of a block's threads must reach a barrier");
    for (int index = 0; index < threads; ++index) block.threads[index]->state = State::Ready;
    std::ranges::shuffle(warps, block.random);
    for (const int warp : warps) run_warp(warp * kWarp);
    at_barrier =
        static_cast<int>(std::count_if(block.threads.begin(), block.threads.begin() + threads,
                                       [](const auto& thread) { return thread->state == State::AtBarrier; }));
  }
}

const BlockPlace& block_place() {
  return block.place;
}

int thread_index() {
  return block.running;
}

void* shared_memory() {
  return block.shared;
}

void barrier() {
  suspend(State::AtBarrier);
}

uint32_t shuffle_xor(uint32_t value, int bits) {
  current().value = value;
  current().bits = bits;
  suspend(State::AtShuffle);
  return current().value;
}

void load_matrices(float* values, const float* row) {
  if (!is_shared(row, 16) || std::bit_cast<uintptr_t>(row) % 16 != 0) {
    violation("a matrix's rows must be in shared memory, and aligned to 16 bytes");
  }
  current().results = values;
  current().row = row;
  suspend(State::AtLoad);
}

void mma(Factors type, float* sums, const uint32_t* a, const uint32_t* b) {
  current().results = sums;
  current().a = a;
  current().b = b;
  suspend(type == Factors::Tf32 ? State::AtTf32 : State::AtBf16);
}

void copy_async(void* target, const void* source, int bytes, int present) {
  if (!is_shared(target, bytes)) {
    violation("a copy's target must be in shared memory");
  }
  if (std::bit_cast<uintptr_t>(target) % bytes != 0 || std::bit_cast<uintptr_t>(source) % bytes != 0) {
    violation("a copy's addresses must be aligned to its size");
  }
  if (source == nullptr || present < 0 || present > bytes) {
    violation("a copy needs a source, and at most its size from it");
  }
  std::memset(target, kPoison, bytes);
  current().copies.push_back({target, source, bytes, present, current().groups_committed});
}

void commit_copies() {
  ++current().groups_committed;
}

void wait_for_copies(int pending_groups) {
  std::erase_if(current().copies, [&](const Copy& copy) {
    if (copy.group >= current().groups_committed - pending_groups) return false;
    std::memset(copy.target, 0, copy.bytes);
    std::memcpy(copy.target, copy.source, copy.present);
    return true;
  });
}

}  // namespace covey::stand_in
