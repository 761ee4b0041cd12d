// Matrix products, in tiles whose sums stay in registers.
//
// Every tile shape adds in the same order, so a row's result does not depend on the other rows.
#pragma once

#include "vector.h"

namespace lstm_jax::INSTRUCTION_SET {

constexpr int kTileRows = 6, kTileVectors = kRegisters / 8, kLoneVectors = 8;

// A tile fetches one cache line per two steps of depth, and so this many floats in a stretch.
constexpr Index kStretch = 32, kFetched = kStretch / 2 * kPadding;

ALWAYS_INLINE const float* take_stretch(Upcoming& upcoming, const float* otherwise) {
  if (upcoming.rows == 0) return otherwise;
  const float* start = upcoming.data + upcoming.fetched;
  if ((upcoming.fetched += kFetched) >= upcoming.width) {
    upcoming = {upcoming.data + upcoming.stride, upcoming.stride, upcoming.rows - 1, upcoming.width,
                0};
  }
  return start;
}

template <int Rows, int Vectors>
void tile(const Product& product, Index first_row) {
  const Index row_stride = product.left_row_stride, depth_stride = product.left_depth_stride;
  const float* left = product.left + first_row * row_stride;
  const float* right = product.right;
  Vec sums[Rows][Vectors] = {};
  const auto deepen = [&]() __attribute__((always_inline)) {
    Vec weights[Vectors];
#pragma GCC unroll 8
    for (int v = 0; v < Vectors; ++v) weights[v] = load(right + v * kLanes);
#pragma GCC unroll 6
    for (int r = 0; r < Rows; ++r) {
      const Vec value = splat(left[r * row_stride]);
#pragma GCC unroll 8
      for (int v = 0; v < Vectors; ++v) sums[r][v] += value * weights[v];
    }
    left += depth_stride;
    right += Vectors * kLanes;
  };

  Index remaining = product.depth;
  for (; Rows > 2 && remaining >= kStretch; remaining -= kStretch) {
    const float* ahead = take_stretch(*product.upcoming, right);
#pragma GCC unroll 2
    for (Index fetched = 0; fetched < kFetched; fetched += kPadding / 2) {
      __builtin_prefetch(ahead + fetched, 0, 2);
      deepen();
    }
  }
  for (; remaining > 0; --remaining) deepen();

  const Source addend = product.addend;
  const Target result = product.result;
#pragma GCC unroll 6
  for (int r = 0; r < Rows; ++r) {
#pragma GCC unroll 8
    for (int v = 0; v < Vectors; ++v) {
      Vec sum = sums[r][v];
      if (addend.data) sum += load(addend.data + (first_row + r) * addend.stride + v * kLanes);
      store(result.data + (first_row + r) * result.stride + v * kLanes, sum);
    }
  }
}

template <int Vectors = kLoneVectors>
void multiply(const Product& product) {
  if constexpr (Vectors > 1) {
    if (product.columns < Vectors * kLanes) return multiply<Vectors - 1>(product);
  }
  if constexpr (Vectors > kTileVectors) {
    for (Index row = 0; row < product.rows; ++row) tile<1, Vectors>(product, row);
  } else {
    constexpr decltype(&tile<1, 1>) tiles[kTileRows] = {tile<1, Vectors>, tile<2, Vectors>,
                                                        tile<3, Vectors>, tile<4, Vectors>,
                                                        tile<5, Vectors>, tile<6, Vectors>};
    for (Index row = 0; row < product.rows;) {
      // A tile of one or two rows waits on its loads, so the last two tiles share evenly.
      const Index left = product.rows - row;
      const Index rows = left <= kTileRows ? left : left < 2 * kTileRows ? left / 2 : kTileRows;
      tiles[rows - 1](product, row);
      row += rows;
    }
  }
}

}  // namespace lstm_jax::INSTRUCTION_SET
