// One step of a cell, or of its gradient, as a checked list of instructions.
//
// The time loop moves each batch row's values in and out through ports, and the instructions
// compute in between. encode.py writes this format.
#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include "routines.h"

namespace lstm_jax {

inline void require(bool condition, const char* what) {
  if (!condition) throw std::invalid_argument(what);
}

enum Space {
  kScratch,    // A row's `scratch_width` floats, which last for one step.
  kSaved,      // A row's `saved_width` floats, which the step writes and its gradient reads.
  kConstants,  // The weights' vectors, the same for every row.
  kSpaces,
};

struct Place {
  Space space;
  Index offset;
};

struct Port {
  Place place;
  Index width;
};

struct Operand {
  bool present, splat;
  Place place;
};

enum class Kind {
  kMatmul,  // result = operands[1] + operands[0] × matrix `index`, which has `size` rows
  kMatmulByTranspose,
  kFill,     // result = the one float at operands[0]
  kGather,   // result[i] = operands[0][table[index + i]], each below `size`
  kSumRows,  // The vector sums at `index` += operands[0]
  kLogLeft,  // Appends operands[0] to ledger `index`, for an outer product
  kLogRight,
  kGroupwise,  // `width` groups of `size`
  kElementwise,
};

struct Instruction {
  Kind kind;
  Place result;
  Index width, size, index;
  Operand operands[3];
  const Elementwise* elementwise;
  const Groupwise* groupwise;
};

// A weight matrix's gradient: the sum over rows and steps of two ledgers' outer product.
struct OuterProduct {
  Index left, right;
};

struct Ledger {
  Index width;
  bool right;
};

struct MatrixShape {
  Index rows, columns;
};

struct Program {
  Index scratch_width, saved_width, sums_width;
  // In a gradient's program the states and `outputs` carry cotangents.
  std::vector<Port> state_in, state_out, inputs, outputs, input_gradients;
  std::vector<Index> table;
  std::vector<Instruction> instructions;
  std::vector<Ledger> ledgers;
  std::vector<OuterProduct> outer_products;

  // Throws unless every access stays within its space or matrix.
  Program(const int32_t* code, Index length, const Routines& routines, Index vectors_width,
          const std::vector<MatrixShape>& matrices);

  // Roughly the vector operations that one row takes.
  Index cost() const;
  // The floats in the gradient that `outer` sums.
  Index size_of(OuterProduct outer) const;
};

Index total_width(const std::vector<Port>& ports);

// The operations' names in the order of their codes, separated by spaces.
std::string operation_names(const Routines& routines);

}  // namespace lstm_jax
