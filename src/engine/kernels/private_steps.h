#pragma once

#include <cfloat>

#include "engine/kernels/grid_point.h"

namespace covey {

template <class V, class Subgroup>
COVEY_PORTABLE void compute(const OuterSquares& op, const GridPoint& /*at*/, Subgroup subgroup) {
  const auto squares = [&](const float* values, int count) {
    // With the most that squares can have lost by underflow, which the other factor may magnify.
    return sum_of(count, subgroup, [&](int i) { return values[i] * values[i]; }) +
           static_cast<float>(count) * FLT_MIN;
  };
  const float product = squares(op.left.base, op.left_count) * squares(op.right.base, op.right_count);
  if (subgroup.leads()) *op.out.base = product;
}

COVEY_PORTABLE ClientNumbers numbers_at(const Ref& ref) {
  ClientNumbers numbers;
  memcpy(static_cast<void*>(&numbers), ref.base, sizeof numbers);
  return numbers;
}

template <class V, class Subgroup>
COVEY_PORTABLE void compute(const WeighExample& op, const GridPoint& at, Subgroup subgroup) {
  const float norm = sqrtf(sum_of(op.count, subgroup, [&](int part) { return op.parts.base[part]; }));
  if (!subgroup.leads()) return;
  Slot& slot = *at.slot;
  const ClientNumbers numbers = numbers_at(op.numbers);
  const int mark = at.frame->marks[slot.first + slot.seen + op.example.row];
  // The loss is a mean over the step's rows.
  const auto rows = static_cast<float>(slot.rows);
  // An example that is not finite counts as zero. To drop the update would show that it is there.
  if (!(-DBL_MAX <= slot.loss_sum && slot.loss_sum <= DBL_MAX)) slot.loss_sum = 0;
  slot.example_share = (mark & kStandsIn) != 0 || !(norm <= FLT_MAX)
                           ? 0
                           : smaller(numbers.clip / (norm * rows + 1e-6F), 1.0F) * numbers.share * rows;
  slot.is_within_batch = (mark & kEndsBatch) == 0;
  slot.next_rows = mark / kNextRow;
}

template <class V, class Subgroup>
COVEY_PORTABLE void compute(const ScaleExample& op, const GridPoint& at, Subgroup /*subgroup*/) {
  const float share = at.slot->example_share;
  const V scaled = share == 0 ? V{} : read<V>(op.in, at.channel) * (op.only_clears ? 1 : share);
  write(op.out.base + at.channel, op.adds ? read<V>(op.out, at.channel) + scaled : scaled);
}

// Bernstein's ChaCha20, with a counter and a nonce of 64 bits each.
COVEY_PORTABLE void chacha_block(const uint32_t (&key)[8], uint32_t counter, uint32_t nonce,
                                 uint32_t (&words)[16]) {
  const uint32_t start[16] = {0x61707865, 0x3320646e, 0x79622d32, 0x6b206574, key[0],  key[1], key[2], key[3],
                              key[4],     key[5],     key[6],     key[7],     counter, 0,      nonce,  0};
  const auto mix = [&](int a, int b, int d, int bits) {
    words[a] += words[b];
    words[d] ^= words[a];
    words[d] = words[d] << bits | words[d] >> (32 - bits);
  };
  COVEY_WHOLE_LOOP
  for (int i = 0; i < 16; ++i) words[i] = start[i];
  COVEY_WHOLE_LOOP
  for (int turn = 0; turn < 10; ++turn) {
    // Four columns, and then four diagonals.
    COVEY_WHOLE_LOOP
    for (int quarter = 0; quarter < 8; ++quarter) {
      const int a = quarter % 4;
      const int slant = quarter / 4;
      const int b = 4 + (a + slant) % 4;
      const int c = 8 + (a + 2 * slant) % 4;
      const int d = 12 + (a + 3 * slant) % 4;
      mix(a, b, d, 16);
      mix(c, d, b, 12);
      mix(a, b, d, 8);
      mix(c, d, b, 7);
    }
  }
  COVEY_WHOLE_LOOP
  for (int i = 0; i < 16; ++i) words[i] += start[i];
}

// Box and Muller's pair of normal draws. It calls no library, so that a loop over it is vectorised.
COVEY_PORTABLE void normal_pair(uint32_t radius_bits, uint32_t angle_bits, float& first, float& second) {
  const float uniform = (static_cast<float>(static_cast<int32_t>(radius_bits >> 1)) + 0.5F) * 0x1p-31F;
  // It is 2^exponent times a number within a factor of sqrt(2) of 1.
  const int32_t bits = __builtin_bit_cast(int32_t, uniform);
  const int32_t exponent = (bits - 0x3f3504f3) >> 23;
  const float near_one = __builtin_bit_cast(float, bits - exponent * (1 << 23));
  const float s = (near_one - 1) / (near_one + 1);
  const float q = s * s;
  const float logarithm = 0.69314718F * static_cast<float>(exponent) +
                          s * (2 + q * (2.0F / 3 + q * (2.0F / 5 + q * (2.0F / 7 + q * (2.0F / 9)))));
  // The angle is within a half turn, and one more bit picks the side.
  const float radius = sqrtf(fabsf(2 * logarithm)) * ((radius_bits & 1) != 0 ? 1.0F : -1.0F);
  const float x = static_cast<float>(static_cast<int32_t>(angle_bits)) * (0.78539816F * 0x1p-31F);
  const float y = x * x;
  const float half_sine =
      x * (1 - y * (1.0F / 6 - y * (1.0F / 120 - y * (1.0F / 5040 - y * (1.0F / 362880)))));
  const float half_cosine = 1 - y * (0.5F - y * (1.0F / 24 - y * (1.0F / 720 - y * (1.0F / 40320))));
  first = radius * 2 * half_sine * half_cosine;
  second = radius * (1 - 2 * half_sine * half_sine);
}

template <class V, class Subgroup>
COVEY_PORTABLE void compute(const StartTotal& op, const GridPoint& at, Subgroup subgroup) {
  const bool is_first = op.when.per == Extent::Per::Once;
  if (!is_first && at.slot->step + 1 == at.slot->steps) return;
  const ClientNumbers numbers = numbers_at(op.numbers);
  const uint32_t nonce = is_first ? 0 : at.slot->step + 1;
  const int point = at.x;
  float* total = op.total.base + int64_t{point} * StartTotal::kFloats;
  COVEY_KEEP_LOOP
  for (int block = subgroup.member; block < StartTotal::kBlocks; block += subgroup.size) {
    uint32_t words[16];
    chacha_block(numbers.key, point * StartTotal::kBlocks + block, nonce, words);
    COVEY_WHOLE_LOOP
    for (int word = 0; word < 16; word += 2) {
      float first = 0;
      float second = 0;
      normal_pair(words[word], words[word + 1], first, second);
      total[word * StartTotal::kBlocks + block] = first * numbers.deviation;
      total[(word + 1) * StartTotal::kBlocks + block] = second * numbers.deviation;
    }
  }
}

}  // namespace covey
