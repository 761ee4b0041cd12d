// Reductions and running sums along the features.
#pragma once

#include "functions.h"

namespace lstm_jax::INSTRUCTION_SET {

ALWAYS_INLINE Vec add(Vec a, Vec b) { return a + b; }

// Leaves the combination of all lanes in the first.
template <Vec Combine(Vec, Vec), int Distance = kLanes / 2>
ALWAYS_INLINE Vec fold(Vec value) {
  if constexpr (Distance == 0) {
    return value;
  } else {
    Vec other;
#pragma GCC unroll 16
    for (int lane = 0; lane < kLanes; ++lane) other[lane] = value[lane ^ Distance];
    return fold<Combine, Distance / 2>(Combine(value, other));
  }
}

// The neutral element of `Combine` is `Sign` times infinity, or zero.
template <Vec Combine(Vec, Vec), int Sign>
void reduce(Target result, Source source, Index rows, Index groups, Index size) {
  const Vec neutral = splat(Sign == 0 ? 0 : Sign * kInfinity);
  const Index whole = size / kLanes * kLanes;
  Ints lanes;
  for (int lane = 0; lane < kLanes; ++lane) lanes[lane] = lane;
  const Ints in_tail = lanes < int32_t(size - whole);
  for (Index row = 0; row < rows; ++row) {
    for (Index group = 0; group < groups; ++group) {
      const float* values = source.data + row * source.stride + group * size;
      Vec total = whole < size ? (in_tail ? load(values + whole) : neutral) : neutral;
      for (Index i = 0; i < whole; i += kLanes) total = Combine(total, load(values + i));
      result.data[row * result.stride + group] = fold<Combine>(total)[0];
    }
  }
}

template <bool Reverse>
void cumulative_sum(Target result, Source source, Index rows, Index groups, Index size) {
  for (Index row = 0; row < rows; ++row) {
    for (Index group = 0; group < groups; ++group) {
      const float* values = source.data + row * source.stride + group * size;
      float* sums = result.data + row * result.stride + group * size;
      float total = 0;
      for (Index i = 0; i < size; ++i) {
        const Index at = Reverse ? size - 1 - i : i;
        sums[at] = total += values[at];
      }
    }
  }
}

constexpr Groupwise kGroupwise[] = {
    {"reduce_sum", true, reduce<add, 0>},
    {"reduce_max", true, reduce<maximum, -1>},
    {"reduce_min", true, reduce<minimum, 1>},
    {"cumsum", false, cumulative_sum<false>},
    {"reverse_cumsum", false, cumulative_sum<true>},
};

}  // namespace lstm_jax::INSTRUCTION_SET
