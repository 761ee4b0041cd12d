// One call from XLA: checked programs and buffers.
#pragma once

#include <algorithm>
#include <vector>

#include "program.h"

namespace lstm_jax {

// An odd number of steps keeps the rows of a tape in different cache sets.
constexpr Index tape_length(Index steps) { return steps | 1; }

// Every buffer is (members, rows, ...) unless noted, and its last axis is as wide as its port.
// The members of a sweep have weights of their own; rows share them. A null buffer is absent.
struct Job {
  const Routines& routines;
  const Program& forward;
  const Program* backward;  // Null in the forward pass.
  Index members, rows, steps;
  bool reverse;
  bool last_only;  // The outputs have no time axis.
  // With 0, `tape` holds every step's saved values. Otherwise it holds the state at the start of
  // each run of `chunk` steps, and the backward pass recomputes the rest.
  Index chunk;
  bool narrow;  // The cell fills so little of a vector that rows had better share one.

  const float* vectors;  // (members, vectors_width)
  Index vectors_width;
  std::vector<float*> matrices;  // (members, matrix rows, matrix columns)
  std::vector<MatrixShape> matrix_shapes;
  const bool *mask, *reset;  // (members, rows, steps)
  std::vector<float*> initial, inputs;
  float* tape;
  // The forward pass takes `state_in` to `state_out` and writes `outputs`. The backward pass takes
  // the final state's cotangent to the first state's, and reads the outputs' cotangents.
  std::vector<float*> state_in, state_out, outputs;

  // The backward pass's other results.
  std::vector<float*> initial_gradients, input_gradients;
  float* sums;                           // (members, sums_width)
  std::vector<float*> matrix_gradients;  // One per outer product.

  Index scratch_width() const {
    return std::max(forward.scratch_width, backward ? backward->scratch_width : 0);
  }
};

}  // namespace lstm_jax
