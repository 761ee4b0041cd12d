// Routines for when each lane of a vector is another row.
#pragma once

#include "vector.h"

namespace lstm_jax::INSTRUCTION_SET {

// Adds in the same order as the tiles, so a row's outputs are the same on either machine.
template <int Columns = 8>
void multiply_lanes(const LaneProduct& product) {
  const Index column_step = product.right_column_step * kLanes;
  Index first = 0;
  for (; first + Columns <= product.columns; first += Columns) {
    const float *left = product.left, *right = product.right + first * column_step;
    Vec sums[Columns] = {};
    for (Index remaining = product.depth; remaining > 0; --remaining) {
      const Vec value = load(left);
#pragma GCC unroll 8
      for (int i = 0; i < Columns; ++i) sums[i] += value * load(right + i * column_step);
      left += product.left_step * kLanes;
      right += product.right_depth_step * kLanes;
    }
#pragma GCC unroll 8
    for (int i = 0; i < Columns; ++i) {
      if (product.addend) sums[i] += load(product.addend + (first + i) * kLanes);
      store(product.result + (first + i) * kLanes, sums[i]);
    }
  }
  if constexpr (Columns > 1) {
    if (first == product.columns) return;
    LaneProduct rest = product;
    rest.result += first * kLanes;
    if (rest.addend) rest.addend += first * kLanes;
    rest.right += first * column_step;
    rest.columns -= first;
    multiply_lanes<Columns / 2>(rest);
  }
}

inline void add_lanes(float* result, const float* addend, const float* source, const float* active,
                      Index width) {
  const Ints counted = load(active) != 0;
  for (Index i = 0; i < width * kLanes; i += kLanes) {
    const Vec value = counted ? load(source + i) : Vec{};
    store(result + i, addend ? load(addend + i) + value : value);
  }
}

inline void keep_lanes(float* result, const float* source, const float* active, Index width) {
  const Ints counted = load(active) != 0;
  for (Index i = 0; i < width * kLanes; i += kLanes) {
    store(result + i, counted ? load(source + i) : load(result + i));
  }
}

inline void take_lanes(float* result, Source source, const int* which, Index rows, Index width) {
  if (rows == kLanes) {
    // Whole vectors, since reading one back from many small stores would stall.
    for (Index i = 0; i < width; ++i) {
      Vec value;
#pragma GCC unroll 16
      for (int lane = 0; lane < kLanes; ++lane) value[lane] = source.data[lane * source.stride + i];
      store(result + i * kLanes, value);
    }
    return;
  }
  for (Index row = 0; row < rows; ++row) {
    const float* from = source.data + which[row] * source.stride;
    for (Index i = 0; i < width; ++i) result[i * kLanes + which[row]] = from[i];
  }
}

inline void put_lanes(Target result, const float* source, const int* which, Index rows,
                      Index width) {
  for (Index i = 0; i < width; ++i) {
    for (Index row = 0; row < rows; ++row) {
      result.data[which[row] * result.stride + i] = source[i * kLanes + which[row]];
    }
  }
}

}  // namespace lstm_jax::INSTRUCTION_SET
