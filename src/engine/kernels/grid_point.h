// What the definition of a grid instruction is given. Each defines
//
//   template <class V, class Subgroup> void compute(const Instruction& op, const GridPoint& at, Subgroup
//   subgroup)
//
// where V is float, or a vector of floats for that many channels, and the op's Refs point at the client's own
// data. Both back ends compile this one source.
#pragma once

#include <cmath>
#include <cstring>
#include <type_traits>

#include "engine/frame.h"
#include "engine/scalar_rules.h"

namespace covey {

struct GridPoint {
  const Frame* frame;
  Slot* slot;
  int image;
  int y;
  int x;
  int channel;
};

// A subgroup of one. In any subgroup, a member takes turns `member`, `member + size`, ... of a loop, all
// members must reach each `sum` and `largest`, and only the one that `leads` writes a result that they share.
struct Solo {
  int member = 0;
  int size = 1;

  COVEY_PORTABLE bool leads() const { return true; }
  COVEY_PORTABLE float largest(float value) const { return value; }

  template <class V>
  COVEY_PORTABLE V sum(V value) const {
    return value;
  }
};

// Folds term(0) to term(count - 1) into a subgroup member's own total. Alone, it keeps several totals, so
// that the loop is vectorised.
template <class Subgroup, class Term, class Join>
COVEY_PORTABLE float fold_terms(int count, Subgroup subgroup, float start, Term term, Join join) {
  int next = subgroup.member;
  float total = start;
  if constexpr (std::is_same_v<Subgroup, Solo>) {
    constexpr int kTotals = 16;
    if (count >= kTotals) {
      float totals[kTotals];
      for (float& each : totals) each = start;
      for (; next + kTotals <= count; next += kTotals) {
        COVEY_KEEP_LOOP
        for (int lane = 0; lane < kTotals; ++lane) totals[lane] = join(totals[lane], term(next + lane));
      }
      for (const float each : totals) total = join(total, each);
    }
  }
  for (; next < count; next += subgroup.size) total = join(total, term(next));
  return total;
}

template <class Subgroup, class Term>
COVEY_PORTABLE float sum_of(int count, Subgroup subgroup, Term term) {
  return subgroup.sum(fold_terms(count, subgroup, 0, term, [](float a, float b) { return a + b; }));
}

template <class Subgroup>
COVEY_PORTABLE float largest_of(const float* values, int count, Subgroup subgroup) {
  return subgroup.largest(fold_terms(
      count, subgroup, -HUGE_VALF, [&](int i) { return values[i]; },
      [](float a, float b) { return larger(a, b); }));
}

template <class V>
constexpr int kLanesOf = sizeof(V) / sizeof(float);

// A GPU's vector is a struct, and aligned. The CPU's is neither.
template <class V>
COVEY_PORTABLE V read(const float* source) {
  if constexpr (std::is_class_v<V> || kLanesOf<V> == 1) {
    return *reinterpret_cast<const V*>(source);
  } else {
    V value;
    memcpy(&value, source, sizeof value);
    return value;
  }
}

template <class V>
COVEY_PORTABLE void write(float* target, V value) {
  if constexpr (std::is_class_v<V> || kLanesOf<V> == 1) {
    *reinterpret_cast<V*>(target) = value;
  } else {
    memcpy(target, &value, sizeof value);
  }
}

template <class V>
COVEY_PORTABLE V read(const Ref& ref, int offset) {
  return read<V>(ref.base + offset);
}

// For an optional array.
template <class V>
COVEY_PORTABLE V read_or(const Ref& ref, int offset, float fallback) {
  return ref.base != nullptr ? read<V>(ref, offset) : V{} + fallback;
}

// These two take lanes that lie `stride` apart.
template <class V>
COVEY_PORTABLE V read_apart(const float* source, int stride) {
  if constexpr (kLanesOf<V> == 1) {
    return *source;
  } else {
    if (stride == 1) return read<V>(source);
    if (stride == 0) return V{} + *source;
    V value{};
    for (int lane = 0; lane < kLanesOf<V>; ++lane) value[lane] = source[lane * stride];
    return value;
  }
}

template <class V>
COVEY_PORTABLE void write_apart(float* target, int stride, V value) {
  if constexpr (kLanesOf<V> == 1) {
    *target = value;
  } else {
    if (stride == 1) return write(target, value);
    for (int lane = 0; lane < kLanesOf<V>; ++lane) target[lane * stride] = value[lane];
  }
}

template <class V>
COVEY_PORTABLE V root_of(V value) {
  if constexpr (kLanesOf<V> == 1) {
    return sqrtf(value);
  } else {
    for (int lane = 0; lane < kLanesOf<V>; ++lane) value[lane] = sqrtf(value[lane]);
    return value;
  }
}

}  // namespace covey
