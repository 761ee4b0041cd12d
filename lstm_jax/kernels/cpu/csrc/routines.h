// The vectorised routines, as a table that each instruction set fills in.
//
// Code under simd/ works on raw pointers and instantiates nothing from the standard library: the
// linker could otherwise hand an AVX-512 copy of a shared inline function to an older processor.
#pragma once

#include <cstdint>

namespace lstm_jax {

using Index = int64_t;

// The widest vector of any instruction set, in floats. A routine may read and write up to the
// next multiple of this, unless it says that it is exact.
constexpr Index kPadding = 16;

// Rows of floats. A stride of zero repeats one row for all.
struct Source {
  const float* data;
  Index stride;
};

struct Target {
  float* data;
  Index stride;

  __attribute__((always_inline)) operator Source() const { return {data, stride}; }
};

struct Argument {
  const float* data;
  Index stride;
  bool splat;  // One vector of equal lanes stands for the whole row.
};

struct Elementwise {
  const char* name;
  int arity;
  void (*run)(Target result, const Argument* arguments, Index rows, Index width);
};

// Works on `groups` runs of `size` floats in each row.
struct Groupwise {
  const char* name;
  bool reduces;  // Gives one float per group, rather than `size`.
  void (*run)(Target result, Source source, Index rows, Index groups, Index size);
};

// Rows that will be needed soon. A product fetches them into the L2 cache as it goes, so that
// the wait for memory overlaps with arithmetic.
struct Upcoming {
  const float* data;
  Index stride, rows, width;
  Index fetched;  // Of the first row.
};

// result = addend + left × right, for one panel of columns.
struct Product {
  Target result;
  Source addend;  // May be null, or the result itself.
  const float* left;
  Index left_row_stride, left_depth_stride;
  const float* right;  // `depth` rows of `columns` floats.
  Upcoming* upcoming;
  Index rows, depth, columns;  // `columns` is a multiple of `lanes`.
};

// result = addend + left × right, in every lane apart. Steps and sizes count vectors.
struct LaneProduct {
  float* result;
  const float* addend;  // May be null, or the result itself.
  const float* left;
  Index left_step;
  const float* right;
  Index right_depth_step, right_column_step, depth, columns;
};

struct Routines {
  const char* name;
  // One row alone needs more columns than several, to have enough independent sums under way.
  Index lanes, panel_width, lone_panel_width;
  const Elementwise* elementwise;
  int elementwise_count;
  const Groupwise* groupwise;
  int groupwise_count;

  void (*multiply)(const Product& product);
  // Each row of `result` becomes copies of the first float of that row of `source`.
  void (*fill)(Target result, Source source, Index rows, Index width);
  void (*add_rows)(float* total, Source source, Index rows, Index width);

  // The rest are exact.
  void (*copy)(Target result, Source source, Index rows, Index width);
  void (*transpose)(Target result, Source source, Index source_rows, Index source_width);
  void (*take_rows)(Target result, Source source, const int* which, Index rows, Index width);
  void (*put_rows)(Target result, Source source, const int* which, Index rows, Index width);

  // For `width` vectors whose lanes are rows. Only the `active` lanes of `source` count.
  void (*multiply_lanes)(const LaneProduct& product);
  void (*add_lanes)(float* result, const float* addend, const float* source, const float* active,
                    Index width);
  void (*keep_lanes)(float* result, const float* source, const float* active, Index width);
  void (*take_lanes)(float* result, Source source, const int* which, Index rows, Index width);
  void (*put_lanes)(Target result, const float* source, const int* which, Index rows, Index width);
};

}  // namespace lstm_jax
